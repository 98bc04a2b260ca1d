// NVTX ranges around convolutions, for Nsight Systems: `options.tracer = nvtx_ranges()`. Needs
// <nvtx3/nvToolsExt.h>, which comes with the CUDA toolkit; no other header includes this one.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <nvtx3/nvToolsExt.h>

#include <convguard/options.hpp>

namespace convguard {

/// For `options.tracer`. Each convolution, with any planning and recovery that it needs, becomes a range that
/// is named by its label, or without one by its direction.
inline const tracer* nvtx_ranges() {
  static constexpr tracer ranges{[](const char* name) noexcept { nvtxRangePushA(name); },
                                 []() noexcept { nvtxRangePop(); }};
  return &ranges;
}

}  // namespace convguard
#endif
