// Defines what <convguard/resources.hpp> declares.
#pragma once

#include <utility>

#include <convguard/detail/execution/settings.hpp>
#include <convguard/detail/execution/start.hpp>
#include <convguard/resources.hpp>

namespace convguard {
namespace detail {

/// Runs `work` without harm to a capture on another stream.
template <class Work>
auto beside_captures(Work work) {
  return diagnosed([&] {
    const relaxed_capture_scope relaxed;
    return work();
  });
}

/// The caller's stream, unless using it would invalidate a capture. Throws `usage_error` and `call_failure`.
inline cudaStream_t usable_stream(cudaStream_t given, bool will_wait) {
  cudaStream_t stream = explicit_stream(callers_stream(given));
  if ((will_wait || !can_capture(stream)) && is_capturing(stream)) {
    refuse(cause::capture_unprepared, {"this call would invalidate a capture that is in progress"},
           {"make it before or after the capture, or capture on a non-blocking stream that this call does "
            "not use"});
  }
  return stream;
}

}  // namespace detail

CONVGUARD_DETAIL_API handle::handle(const options& settings)
    : owner_(detail::diagnosed([&] {
        return detail::start_cudnn({settings, detail::log_from_environment()}, settings.device);
      })) {}

CONVGUARD_DETAIL_API stream::stream(unsigned flags) {
  cudaStream_t raw = nullptr;
  detail::beside_captures([&] { CONVGUARD_DETAIL_CUDA(cudaStreamCreateWithFlags(&raw, flags)).check(); });
  owner_ = detail::stream_owner(raw);
}

CONVGUARD_DETAIL_API void stream::synchronize() const {
  detail::beside_captures(
      [&] { CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(detail::usable_stream(get(), true))).check(); });
}

CONVGUARD_DETAIL_API event::event(unsigned flags)
    : owner_(detail::beside_captures([flags] { return detail::make_event(flags); })) {}

CONVGUARD_DETAIL_API void event::record(cudaStream_t stream) {
  detail::beside_captures(
      [&] { CONVGUARD_DETAIL_CUDA(cudaEventRecord(get(), detail::usable_stream(stream, false))).check(); });
}

CONVGUARD_DETAIL_API void event::synchronize() const {
  detail::beside_captures([&] { CONVGUARD_DETAIL_CUDA(cudaEventSynchronize(get())).check(); });
}

CONVGUARD_DETAIL_API float event::milliseconds_since(const event& start) const {
  synchronize();
  float elapsed = 0;
  detail::beside_captures(
      [&] { CONVGUARD_DETAIL_CUDA(cudaEventElapsedTime(&elapsed, start.get(), get())).check(); });
  return elapsed;
}

CONVGUARD_DETAIL_API device_buffer::device_buffer(std::size_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  const detail::relaxed_capture_scope relaxed;
  void* raw = nullptr;
  try {
    CONVGUARD_DETAIL_CUDA(cudaMalloc(&raw, bytes)).check();
  } catch (const std::exception&) {
    report r;
    r.memory.needed_bytes = bytes;
    detail::rethrow_as_error(r);
  }
  owner_ = detail::memory_owner(raw);
}

CONVGUARD_DETAIL_API void device_buffer::copy(void* to, const void* from, std::size_t count,
                                              cudaMemcpyKind kind) const {
  if (count > bytes()) {
    detail::refuse(cause::invalid_usage, {"cannot upload ", count, " bytes into a buffer of ", bytes()},
                   {"make the buffer larger"});
  }
  if (count == 0) return;
  detail::beside_captures([&] {
    cudaStream_t stream = detail::usable_stream(nullptr, true);
    CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(to, from, count, kind, stream)).check();
    CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(stream)).check();
  });
}

}  // namespace convguard
