// The cuBLASLt that cuDNN calls for its FFT, non-fused Winograd and matrix-product engines.
#pragma once

#include <cstddef>
#include <optional>

#include <convguard/detail/report/installation.hpp>

namespace convguard::detail {

/// Null if cuDNN uses none. Before cuDNN 9.19 this may have to load it, which takes 70 ms.
inline void* cublaslt_library() {
  for (const facts::library& library : this_installation().known.cudnn.libraries) {
    if (contains(library.name, "cublasLt") && library.state == facts::library_state::ok)
      return os::load_library(library.path).handle;
  }
  return nullptr;
}

/// Such as 130601 for 13.6.1.
inline std::optional<std::size_t> cublas_version() {
  void* const library = cublaslt_library();
  const int version = library != nullptr ? ask_version(library, "cublasLtGetVersion") : 0;
  return version > 0 ? std::optional(static_cast<std::size_t>(version)) : std::nullopt;
}

/// Whether cuBLASLt is there but does not start, as when the process has no GPU. cuDNN then leaves the
/// engines that need it out of every ranking, and does not say so.
inline bool cublaslt_engines_are_missing() {
  void* const library = cublaslt_library();
  void* handle = nullptr;
  if (call_by_name(library, "cublasLtCreate", &handle) != 0) return library != nullptr;
  call_by_name(library, "cublasLtDestroy", handle);
  return false;
}

}  // namespace convguard::detail
