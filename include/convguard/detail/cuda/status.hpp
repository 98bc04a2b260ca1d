// Calling the CUDA runtime so that a failure is data, and none of ours stays behind as CUDA's last error.
#pragma once

#include <cuda_runtime_api.h>

#include <exception>
#include <string_view>
#include <utility>

#include <convguard/core/attempt.hpp>
#include <convguard/core/config.hpp>

namespace convguard::detail {

/// A failure that is seen this often in one call is taken to persist.
inline constexpr int most_tries = 3;

/// A failed CUDA or cuDNN call, on its way to the code that recovers or diagnoses. Users never see one.
struct call_failure : std::exception {
  enum class library { cuda, cudnn };

  call_failure(library from, attempt failed) : source(from), what_failed(std::move(failed)) {}
  [[nodiscard]] const char* what() const noexcept override { return what_failed.call.c_str(); }

  [[nodiscard]] int cuda_error() const { return source == library::cuda ? what_failed.status : 0; }
  [[nodiscard]] int cudnn_status() const { return source == library::cudnn ? what_failed.status : 0; }

  library source;
  attempt what_failed;
};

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

  [[nodiscard]] CONVGUARD_COLD call_failure failure() const {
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
  [[noreturn]] CONVGUARD_COLD void throw_failure() const { throw failure(); }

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
