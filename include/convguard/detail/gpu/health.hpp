// Asking the device, after a failure, whether it still works and has memory.
#pragma once

#include <convguard/detail/diagnosis/symptom.hpp>
#include <convguard/detail/gpu/cudnn_status.hpp>
#include <convguard/detail/gpu/device.hpp>

namespace convguard::detail {

struct device_health {
  cudaError_t sticky = cudaSuccess;
  bool memory_is_tight = false;      ///< So little is free that cuDNN itself may have been refused some.
  bool has_unreported_room = false;  ///< It only looks so.

  /// Whether lack of memory explains a failure. It has surfaced under many statuses.
  [[nodiscard]] bool explains(const call_failure& failure) const {
    return is_allocation_failure(failure) || (memory_is_tight && !is_refusal(failure.cudnn_status()));
  }
};

/// It needs the relaxed capture mode. Unlike the last error, this sees a fault that no runtime call has met
/// yet.
inline device_health check_device() {
  device_memory now;
  const cuda_result asked = CONVGUARD_DETAIL_CUDA(cudaMemGetInfo(&now.free, &now.total));
  const bool looks_tight = asked.ok() && now.free < room_to_launch;
  const bool has_room = looks_tight && has_unreported_room(room_to_launch);
  return {is_sticky(asked.error()) ? asked.error() : cudaSuccess, looks_tight && !has_room, has_room};
}

}  // namespace convguard::detail
