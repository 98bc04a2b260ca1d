// Owning CUDA's streams, events and memory.
#pragma once

#include <convguard/detail/gpu/owner.hpp>

namespace convguard::detail {

inline void destroy_stream(cudaStream_t raw) noexcept {
  static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaStreamDestroy(raw)));
}
inline void destroy_event(cudaEvent_t raw) noexcept {
  static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaEventDestroy(raw)));
}
inline void free_memory(void* raw) noexcept { static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaFree(raw))); }
inline void free_pinned(void* raw) noexcept { static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaFreeHost(raw))); }

using stream_owner = owner<cudaStream_t, destroy_stream, device_origin>;
using event_owner = owner<cudaEvent_t, destroy_event, device_origin>;
using memory_owner = owner<void*, free_memory, device_origin>;
using pinned_owner = owner<void*, free_pinned, device_origin>;

// These throw `call_failure`.

inline stream_owner make_stream(unsigned flags) {
  cudaStream_t raw = nullptr;
  CONVGUARD_DETAIL_CUDA(cudaStreamCreateWithFlags(&raw, flags)).check();
  return stream_owner(raw);
}

/// CPU memory that kernels reach at the same address, since addressing is unified.
inline pinned_owner make_pinned(std::size_t bytes) {
  void* raw = nullptr;
  CONVGUARD_DETAIL_CUDA(cudaMallocHost(&raw, bytes)).check();
  return pinned_owner(raw);
}

inline event_owner make_event(unsigned flags = cudaEventDefault) {
  cudaEvent_t raw = nullptr;
  CONVGUARD_DETAIL_CUDA(cudaEventCreateWithFlags(&raw, flags)).check();
  return event_owner(raw);
}

}  // namespace convguard::detail
