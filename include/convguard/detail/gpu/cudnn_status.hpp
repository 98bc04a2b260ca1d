// cuDNN's statuses as data.
#pragma once

#include <cudnn.h>

#include <array>
#include <utility>

#include <convguard/detail/gpu/cuda_status.hpp>

namespace convguard::detail {

/// Call it at once: cuDNN gives its reason only to the first who asks.
inline call_failure cudnn_failure(cudnnStatus_t status, const char* call) {
  std::array<char, 1024> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size() - 1);
  attempt failed;
  failed.call = call;
  failed.status = static_cast<int>(status);
  failed.status_name = cudnnGetErrorString(status);
  failed.reason = reason.data();
  return {call_failure::library::cudnn, std::move(failed)};
}

[[noreturn]] inline void throw_cudnn_failure(cudnnStatus_t status, const char* call) {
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
