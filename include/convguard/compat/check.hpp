// CONVGUARD_CHECK: any cuDNN or CUDA runtime call, with a diagnosed exception in place of its status.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <cudnn.h>

#include <cstdint>

#include <convguard/compat/last_report.hpp>
#include <convguard/core/errors.hpp>

namespace convguard::detail {

/// Throws `environment_error` if a first call into cuDNN would abort or cannot work.
void check_installation();

/// Made before the call, so that it can tell a report which the call leaves from an older one.
class call_site {
 public:
  call_site(const char* text, const char* file, int line) noexcept : text_(text), file_(file), line_(line) {}

  void check(cudnnStatus_t status) const {
    if (status != CUDNN_STATUS_SUCCESS) fail_with(status, cudaSuccess);
  }
  void check(cudaError_t error) const {
    if (error != cudaSuccess) fail_with(CUDNN_STATUS_SUCCESS, error);
  }

 private:
  static std::uint64_t failures_so_far() noexcept;
  [[noreturn]] void fail_with(cudnnStatus_t status, cudaError_t error) const;

  const char* text_;
  const char* file_;
  int line_;
  std::uint64_t failures_before_ = failures_so_far();
};

}  // namespace convguard::detail

/// Evaluates a call once. Throws a `convguard::error` labelled with this file and line unless it returns
/// success. Around a drop-in, the exception carries that call's own report.
#define CONVGUARD_CHECK(...) \
  (::convguard::detail::call_site(#__VA_ARGS__, __FILE__, __LINE__).check((__VA_ARGS__)))

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/check.hpp>
#endif
#endif
