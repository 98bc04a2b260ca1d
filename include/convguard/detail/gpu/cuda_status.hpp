// Calling the CUDA runtime so that a failure is data, and none of ours stays behind as CUDA's last error.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>
#include <utility>

#include <convguard/detail/report/failure.hpp>

namespace convguard::detail {

/// The result of one runtime call; made by CONVGUARD_DETAIL_CUDA.
class cuda_result {
 public:
  cuda_result(const char* call, cudaError_t pending, cudaError_t error) noexcept
      : call_(call), error_(error) {
    // An error that was pending is the caller's, who must still find one.
    if (error != cudaSuccess && pending == cudaSuccess) static_cast<void>(cudaGetLastError());
  }

  [[nodiscard]] bool ok() const noexcept { return error_ == cudaSuccess; }
  [[nodiscard]] cudaError_t error() const noexcept { return error_; }

  [[nodiscard]] call_failure failure() const {
    const std::string_view text = call_;
    attempt failed;
    failed.call = text.substr(0, text.find('('));
    failed.status = static_cast<int>(error_);
    failed.status_name = cudaGetErrorName(error_);
    failed.reason = cudaGetErrorString(error_);
    return {call_failure::library::cuda, std::move(failed)};
  }

  void check() const {
    if (!ok()) throw_failure();
  }

  /// For CONVGUARD_DETAIL_RETRIED.
  [[nodiscard]] bool should_retry(int tries) const {
    if (!ok() && tries == most_tries) throw_failure();
    return !ok();
  }

 private:
  [[noreturn]] void throw_failure() const { throw failure(); }

  const char* call_;
  cudaError_t error_;
};

}  // namespace convguard::detail

// The braces fix the order: the last error is read before the call is made.
#define CONVGUARD_DETAIL_CUDA(call) (::convguard::detail::cuda_result{#call, cudaPeekAtLastError(), (call)})

// For a call that can safely be repeated, so that one passing fault does not end a convolution. Throws
// `call_failure`.
#define CONVGUARD_DETAIL_RETRIED(call) \
  for (int convguard_tries = 1; CONVGUARD_DETAIL_CUDA(call).should_retry(convguard_tries);) ++convguard_tries
