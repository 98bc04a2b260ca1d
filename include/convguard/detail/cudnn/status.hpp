// cuDNN's statuses as data.
#pragma once

#include <cudnn.h>

#include <array>
#include <utility>

#include <convguard/detail/cuda/status.hpp>

static_assert(CUDNN_MAJOR >= 9, "convguard needs cuDNN 9.0 or later");
static_assert(CUDART_VERSION >= 12000, "convguard needs CUDA 12 or later");

namespace convguard::detail {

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

/// Call it at once: cuDNN gives its reason only to the first who asks.
CONVGUARD_COLD inline call_failure cudnn_failure(cudnnStatus_t status, const char* call) {
  std::array<char, 1024> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size() - 1);
  attempt failed;
  failed.call = call;
  failed.status = static_cast<int>(status);
  failed.status_name = cudnnGetErrorString(status);
  failed.reason = reason.data();
  return {call_failure::library::cudnn, std::move(failed)};
}

[[noreturn]] CONVGUARD_COLD inline void throw_cudnn_failure(cudnnStatus_t status, const char* call) {
  throw cudnn_failure(status, call);
}

inline void check_cudnn(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) throw_cudnn_failure(status, call);
}

/// As CONVGUARD_DETAIL_RETRIED, for a call of cuDNN's.
template <class Call>
void retried(const char* name, Call call) {
  for (int tries = 1; tries < most_tries; ++tries) {
    if (call() == CUDNN_STATUS_SUCCESS) return;
  }
  check_cudnn(call(), name);
}

}  // namespace convguard::detail
