// Owners of CUDA and cuDNN resources, for programs that have none of their own.
//
// Each is move-only, and either makes its resource or, with `borrow`, refers to yours. Their destructors
// never throw, and are safe at exit, after a device reset and in a forked child.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <cstddef>
#include <vector>

#include <convguard/core/borrow.hpp>
#include <convguard/detail/gpu/handle.hpp>
#include <convguard/detail/gpu/resources.hpp>
#include <convguard/options.hpp>

namespace convguard {

/// A cuDNN handle.
class handle {
 public:
  /// Makes one on the current device, with the checks and retries of a context. Throws `environment_error` or
  /// `handle_error`.
  explicit handle(const options& settings = {});
  /// Refers to yours.
  handle(borrow_t /*unused*/, cudnnHandle_t raw) noexcept : owner_(borrow, raw) {}

  /// For cuDNN's own functions.
  [[nodiscard]] cudnnHandle_t get() const noexcept { return owner_.get(); }

 private:
  detail::handle_owner owner_;
};

/// A CUDA stream.
class stream {
 public:
  /// Makes one on the current device. Throws `error`.
  explicit stream(unsigned flags = cudaStreamDefault);
  /// Refers to yours.
  stream(borrow_t /*unused*/, cudaStream_t raw) noexcept : owner_(borrow, raw) {}

  /// For CUDA's own functions.
  [[nodiscard]] cudaStream_t get() const noexcept { return owner_.get(); }
  /// Waits for its work. Throws `execution_error`, and `usage_error` if that would invalidate a capture.
  void synchronize() const;

 private:
  detail::stream_owner owner_;
};

/// A CUDA event.
class event {
 public:
  /// Makes one on the current device. Throws `error`.
  explicit event(unsigned flags = cudaEventDefault);
  /// Refers to yours.
  event(borrow_t /*unused*/, cudaEvent_t raw) noexcept : owner_(borrow, raw) {}

  /// For CUDA's own functions.
  [[nodiscard]] cudaEvent_t get() const noexcept { return owner_.get(); }
  /// Marks the present end of a stream's queue. Throws what `stream::synchronize` does.
  void record(cudaStream_t stream);
  /// Waits for the work before that mark. Throws `execution_error`.
  void synchronize() const;
  /// Waits for this event, and returns the time between the two. Throws `execution_error`.
  [[nodiscard]] float milliseconds_since(const event& start) const;

 private:
  detail::event_owner owner_;
};

/// Memory on the current device. Its copies go through the default stream, and are complete when they return.
/// A copy that would invalidate a capture throws `usage_error`.
class device_buffer {
 public:
  /// An empty one.
  device_buffer() = default;
  /// Allocates, without setting the contents. Throws `memory_error`, or `environment_error` if CUDA cannot
  /// start.
  explicit device_buffer(std::size_t bytes);
  /// Allocates, and uploads `values`. Throws the same.
  template <class T>
  explicit device_buffer(const std::vector<T>& values) : device_buffer(values.size() * sizeof(T)) {
    upload(values);
  }
  /// Refers to your memory.
  device_buffer(borrow_t /*unused*/, void* raw, std::size_t bytes) noexcept
      : owner_(borrow, raw), bytes_(bytes) {}

  /// Its address, which is null if it is empty.
  template <class T = void>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(owner_.get());
  }
  /// Its size.
  [[nodiscard]] std::size_t bytes() const noexcept { return data() != nullptr ? bytes_ : 0; }

  /// Copies `values` to its start. Throws `usage_error` if they do not fit, and `execution_error`.
  template <class T>
  void upload(const std::vector<T>& values) {
    copy(data(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  }

  /// Copies all of it to the CPU. Throws `execution_error`.
  template <class T>
  [[nodiscard]] std::vector<T> download() const {
    std::vector<T> values(bytes() / sizeof(T));
    copy(values.data(), data(), values.size() * sizeof(T), cudaMemcpyDeviceToHost);
    return values;
  }

 private:
  void copy(void* to, const void* from, std::size_t count, cudaMemcpyKind kind) const;

  detail::memory_owner owner_;
  std::size_t bytes_ = 0;
};

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/resources.hpp>
#endif
#endif
