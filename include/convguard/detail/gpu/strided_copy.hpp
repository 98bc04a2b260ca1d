// Copying strided tensors with the runtime alone. The gaps between elements are never touched,
// since they may belong to another tensor that another stream is writing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <convguard/core/null_stream.hpp>
#include <convguard/detail/gpu/cuda_status.hpp>
#include <convguard/detail/problem/element.hpp>
#include <convguard/detail/problem/overlap.hpp>

namespace convguard::detail {

/// The same tensor without gaps, its axes in the same order in memory.
inline tensor_desc compacted(tensor_desc t) {
  std::int64_t next = 1;
  for (const std::int64_t axis : axes_by_stride(t)) {
    t.strides[static_cast<std::size_t>(axis)] = next;
    next *= t.shape[static_cast<std::size_t>(axis)];
  }
  return t;
}

/// A strided tensor as equal rectangles of bytes, which is what the runtime's 2-D calls move.
class rectangles {
 public:
  CONVGUARD_COLD explicit rectangles(const tensor_desc& t)
      : width_(size_of(t.type)), pitch_(width_), starts_(t) {
    constexpr std::size_t largest_pitch = 0x7fffffff;
    for (const std::int64_t sorted : axes_by_stride(t)) {
      const auto axis = static_cast<std::size_t>(sorted);
      const std::size_t step = static_cast<std::size_t>(t.strides[axis]) * size_of(t.type);
      const auto extent = static_cast<std::size_t>(t.shape[axis]);
      if (height_ == 1 && step == width_) {
        pitch_ = width_ *= extent;
      } else if (height_ == 1 && step > width_ && step <= largest_pitch) {
        pitch_ = step;
        height_ = extent;
      } else if (height_ > 1 && step == pitch_ * height_) {
        height_ *= extent;
      } else {
        break;
      }
      starts_.shape[axis] = 1;
    }
    compact_starts_ = compacted(t);
  }

  enum class way { gather, scatter };

  /// Between the tensor at `strided` and its `compacted` form at `compact`, which may be CPU memory.
  void copy(way to, void* strided, void* compact, cudaStream_t stream) const {
    for_each_position(starts_.shape, [&](const dims& position) {
      void* const there = at(strided, starts_, position);
      void* const here = at(compact, compact_starts_, position);
      const bool in = to == way::gather;
      if (height_ == 1) {
        CONVGUARD_DETAIL_RETRIED(cudaMemcpyAsync(in ? here : there, in ? there : here, width_,
                                                 cudaMemcpyDefault, explicit_stream(stream)));
      } else {
        CONVGUARD_DETAIL_RETRIED(cudaMemcpy2DAsync(in ? here : there, in ? width_ : pitch_, in ? there : here,
                                                   in ? pitch_ : width_, width_, height_, cudaMemcpyDefault,
                                                   explicit_stream(stream)));
      }
    });
  }

 private:
  static void* at(void* base, const tensor_desc& t, const dims& position) {
    return static_cast<char*>(base) + static_cast<std::size_t>(offset_of(t, position)) * size_of(t.type);
  }

  std::size_t width_;
  std::size_t pitch_;
  std::size_t height_ = 1;
  tensor_desc starts_;  // the axes that are left over: one rectangle begins at each position
  tensor_desc compact_starts_;
};

/// A compact copy of a device tensor in CPU memory. Both directions wait for the stream.
class cpu_copy {
 public:
  cpu_copy() = default;
  /// Zeros, until it is fetched.
  CONVGUARD_COLD explicit cpu_copy(const tensor_desc& on_device)
      : on_device_(on_device), desc_(compacted(on_device)), bytes_(desc_.span_bytes()) {}

  void fetch(void* device, cudaStream_t stream) { copy(rectangles::way::gather, device, stream); }
  void send(void* device, cudaStream_t stream) { copy(rectangles::way::scatter, device, stream); }

  [[nodiscard]] const tensor_desc& desc() const { return desc_; }
  [[nodiscard]] void* data() { return bytes_.data(); }

 private:
  void copy(rectangles::way to, void* device, cudaStream_t stream) {
    if (bytes_.empty()) return;
    rectangles(on_device_).copy(to, device, data(), stream);
    CONVGUARD_DETAIL_RETRIED(cudaStreamSynchronize(explicit_stream(stream)));
  }

  tensor_desc on_device_;
  tensor_desc desc_;
  std::vector<char> bytes_;
};

}  // namespace convguard::detail
