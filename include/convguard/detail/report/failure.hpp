// A failed call of CUDA or cuDNN as data, and what its status says.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <exception>
#include <utility>

#include <convguard/core/attempt.hpp>
#include <convguard/detail/base/text.hpp>

namespace convguard::detail {

static_assert(CUDNN_MAJOR >= 9, "convguard needs cuDNN 9.0 or later");
static_assert(CUDART_VERSION >= 12000, "convguard needs CUDA 12 or later");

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

constexpr bool is_bad_param(int status) { return status / 1000 * 1000 == CUDNN_STATUS_BAD_PARAM; }

/// BAD_PARAM or NOT_SUPPORTED of any kind: cuDNN declined before it launched anything.
constexpr bool is_refusal(int status) {
  return is_bad_param(status) || status / 1000 * 1000 == CUDNN_STATUS_NOT_SUPPORTED;
}

/// A refusal that names the card, the driver or the installation as its reason.
constexpr bool blames_machine(int status) {
  return status == CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH ||
         status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER ||
         status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART ||
         status == CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING ||
         status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
}

/// The status itself says that the device refused memory.
inline bool is_allocation_failure(const call_failure& failure) {
  return failure.cuda_error() == cudaErrorMemoryAllocation ||
         failure.cudnn_status() == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

/// A step of convguard's own, for a report's attempts.
inline attempt own_step(const char* name, pieces reason) {
  attempt step;
  step.call = name;
  step.reason = concat(reason);
  return step;
}

}  // namespace convguard::detail
