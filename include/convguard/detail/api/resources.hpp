// Defines what <convguard/resources.hpp> declares.
#pragma once

#include <utility>

#include <convguard/detail/execution/settings.hpp>
#include <convguard/detail/execution/start.hpp>
#include <convguard/resources.hpp>

namespace convguard {

CONVGUARD_DETAIL_API handle::handle(const options& wishes)
    : owner_(detail::diagnosed([&] {
        return detail::start_cudnn({wishes, detail::log_from_environment()}, wishes.device);
      })) {}

CONVGUARD_DETAIL_API stream::stream(unsigned flags) {
  cudaStream_t raw = nullptr;
  detail::require(CONVGUARD_DETAIL_CUDA(cudaStreamCreateWithFlags(&raw, flags)));
  owner_ = detail::stream_owner(raw);
}

CONVGUARD_DETAIL_API void stream::wait_for(cudaStream_t raw) {
  detail::require(CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(detail::explicit_stream(raw))));
}

CONVGUARD_DETAIL_API event::event(unsigned flags)
    : owner_(detail::diagnosed([flags] { return detail::make_event(flags); })) {}

CONVGUARD_DETAIL_API void event::record_on(cudaStream_t on) {
  detail::require(CONVGUARD_DETAIL_CUDA(cudaEventRecord(get(), detail::explicit_stream(on))));
}

CONVGUARD_DETAIL_API void event::synchronize() const {
  detail::require(CONVGUARD_DETAIL_CUDA(cudaEventSynchronize(get())));
}

CONVGUARD_DETAIL_API float event::milliseconds_since(const event& start) const {
  synchronize();
  float elapsed = 0;
  detail::require(CONVGUARD_DETAIL_CUDA(cudaEventElapsedTime(&elapsed, start.get(), get())));
  return elapsed;
}

CONVGUARD_DETAIL_API device_buffer::device_buffer(std::size_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  void* raw = nullptr;
  const detail::cuda_result made = CONVGUARD_DETAIL_CUDA(cudaMalloc(&raw, bytes));
  if (!made.ok()) {
    report r;
    r.memory.needed_bytes = bytes;
    detail::raise_failure(made.failure(), std::move(r));
  }
  owner_ = detail::memory_owner(raw);
}

CONVGUARD_DETAIL_API void device_buffer::copy(void* to, const void* from, std::size_t count,
                                              cudaMemcpyKind kind, detail::null_stream null) const {
  if (count > bytes()) {
    detail::refuse(cause::invalid_usage, {"cannot upload ", count, " bytes into a buffer of ", bytes()},
                   {"make the buffer larger"});
  }
  if (count == 0) return;
  cudaStream_t on = detail::explicit_stream(null.resolve(nullptr));
  detail::require(CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(to, from, count, kind, on)));
  detail::require(CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(on)));
}

}  // namespace convguard
