// Defines what <convguard/compat/check.hpp> declares.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <convguard/compat/check.hpp>
#include <convguard/detail/compat/failed_call.hpp>
#include <convguard/detail/gpu/cudnn_status.hpp>
#include <convguard/detail/report/installation.hpp>

namespace convguard::detail {

CONVGUARD_DETAIL_API void check_installation() { preflight(); }

CONVGUARD_DETAIL_API std::uint64_t call_site::failures_so_far() noexcept {
  return reports_of_this_thread().failures;
}

CONVGUARD_DETAIL_API void call_site::fail_with(cudnnStatus_t status, cudaError_t error) const {
  const bool is_diagnosed =
      error == cudaSuccess && failures_so_far() != failures_before_ && last_report() != nullptr;
  report r = is_diagnosed ? *last_report() : report{};
  if (file_ != nullptr) r.label = concat({file_, ":", line_});
  if (is_diagnosed) raise(std::move(r));
  const std::string_view text = text_;
  const std::string name(trimmed(text.substr(0, text.find('('))));
  // cuda_result clears CUDA's last error, which the exception now carries.
  const call_failure failure = error != cudaSuccess ? cuda_result(text_, cudaSuccess, error).failure()
                                                    : cudnn_failure(status, name.c_str());
  raise_for_caller(failure, std::move(r));
}

}  // namespace convguard::detail
