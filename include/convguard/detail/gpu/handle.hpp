// Owning a cuDNN handle, and using one that is the caller's.
#pragma once

#include <convguard/detail/gpu/cudnn_status.hpp>
#include <convguard/detail/gpu/owner.hpp>

namespace convguard::detail {

inline void destroy_handle(cudnnHandle_t raw) noexcept { cudnnDestroy(raw); }
using handle_owner = owner<cudnnHandle_t, destroy_handle, device_origin>;

inline cudaStream_t stream_of(cudnnHandle_t handle) {
  cudaStream_t stream = nullptr;
  retried("cudnnGetStream", [&] { return cudnnGetStream(handle, &stream); });
  return stream;
}

inline void set_stream(cudnnHandle_t handle, cudaStream_t stream) {
  retried("cudnnSetStream", [&] { return cudnnSetStream(handle, stream); });
}

/// Points a handle at a stream, and back at the caller's afterwards. A null handle is left alone.
class stream_scope {
 public:
  stream_scope(cudnnHandle_t handle, cudaStream_t stream) {
    if (handle == nullptr) return;
    previous_ = stream_of(handle);
    if (explicit_stream(previous_) == explicit_stream(stream)) return;
    set_stream(handle, stream);
    changed_ = handle;
  }
  stream_scope(const stream_scope&) = delete;
  stream_scope& operator=(const stream_scope&) = delete;
  ~stream_scope() {
    if (changed_ != nullptr) cudnnSetStream(changed_, previous_);
  }

 private:
  cudnnHandle_t changed_ = nullptr;
  cudaStream_t previous_ = nullptr;
};

}  // namespace convguard::detail
