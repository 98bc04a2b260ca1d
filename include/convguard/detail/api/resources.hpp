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
  detail::diagnosed([&] { CONVGUARD_DETAIL_CUDA(cudaStreamCreateWithFlags(&raw, flags)).check(); });
  owner_ = detail::stream_owner(raw);
}

CONVGUARD_DETAIL_API void stream::wait_for(cudaStream_t raw) {
  detail::diagnosed(
      [&] { CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(detail::explicit_stream(raw))).check(); });
}

CONVGUARD_DETAIL_API event::event(unsigned flags)
    : owner_(detail::diagnosed([flags] { return detail::make_event(flags); })) {}

CONVGUARD_DETAIL_API void event::record_on(cudaStream_t on) {
  detail::diagnosed(
      [&] { CONVGUARD_DETAIL_CUDA(cudaEventRecord(get(), detail::explicit_stream(on))).check(); });
}

CONVGUARD_DETAIL_API void event::synchronize() const {
  detail::diagnosed([&] { CONVGUARD_DETAIL_CUDA(cudaEventSynchronize(get())).check(); });
}

CONVGUARD_DETAIL_API float event::milliseconds_since(const event& start) const {
  synchronize();
  float elapsed = 0;
  detail::diagnosed(
      [&] { CONVGUARD_DETAIL_CUDA(cudaEventElapsedTime(&elapsed, start.get(), get())).check(); });
  return elapsed;
}

CONVGUARD_DETAIL_API device_buffer::device_buffer(std::size_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  void* raw = nullptr;
  const detail::cuda_result made = CONVGUARD_DETAIL_CUDA(cudaMalloc(&raw, bytes));
  if (!made.ok()) {
    report r;
    r.memory.needed_bytes = bytes;
    detail::symptom s;
    r.attempts.push_back(made.failure().what_failed);
    detail::describe_failure(r, s, made.failure());
    detail::fail(std::move(r), s);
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
  detail::diagnosed([&] { CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(to, from, count, kind, on)).check(); });
  detail::diagnosed([&] { CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(on)).check(); });
}

}  // namespace convguard
