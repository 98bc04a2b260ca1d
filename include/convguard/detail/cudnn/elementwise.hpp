// The small steps around a convolution: copies, conversions, bias and ReLU.
//
// As graphs these have no precompiled engine, so they use cuDNN's legacy calls. Those refuse some types on
// some cards, and an installation may lack them. The CPU then does the step: slow, but it finishes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <convguard/detail/cuda/strided_copy.hpp>
#include <convguard/detail/cudnn/descriptor.hpp>
#include <convguard/detail/util/canonical.hpp>

namespace convguard::detail {

struct elementwise_op {
  enum class kind {
    blend,        ///< to = alpha * from + beta * to, in any strides and types; `from` may broadcast
    channel_sum,  ///< the same, with `from` summed over all but its channels
    scale,        ///< to = beta * to
    relu,         ///< to = max(to, 0)
  };
  kind what = kind::blend;
  tensor_desc from;
  tensor_desc to;
  double alpha = 1;
  double beta = 0;

  [[nodiscard]] bool reads_from() const { return what == kind::blend || what == kind::channel_sum; }
  [[nodiscard]] bool only_clears() const { return what == kind::scale && beta == 0; }
};

/// Legacy descriptors count in 32 bits.
inline bool fits_legacy(const tensor_desc& t) {
  constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();
  return t.span_bytes() / size_of(t.type) <= largest && t.shape.product() <= largest;
}

inline void destroy_tensor_descriptor(cudnnTensorDescriptor_t raw) noexcept {
  cudnnDestroyTensorDescriptor(raw);
}
inline void destroy_activation_descriptor(cudnnActivationDescriptor_t raw) noexcept {
  cudnnDestroyActivationDescriptor(raw);
}
using tensor_owner = owner<cudnnTensorDescriptor_t, destroy_tensor_descriptor, process_origin>;
using activation_owner = owner<cudnnActivationDescriptor_t, destroy_activation_descriptor, process_origin>;

/// Computes in f64 and rounds once, to nearest. It waits for the stream.
CONVGUARD_COLD inline void run_on_cpu(const elementwise_op& op, void* from_at, void* to_at,
                                      cudaStream_t stream) {
  using kind = elementwise_op::kind;
  cpu_copy from = op.reads_from() ? cpu_copy(op.from) : cpu_copy();
  cpu_copy to(op.to);
  from.fetch(from_at, stream);
  if (op.beta != 0 || op.what == kind::relu) to.fetch(to_at, stream);
  std::vector<double> sums;
  if (op.what == kind::channel_sum) {
    sums.resize(static_cast<std::size_t>(op.to.shape[1]));
    for_each_position(op.from.shape,
                      [&](const dims& at) { sums[static_cast<std::size_t>(at[1])] += from.get(at); });
  }
  for_each_position(op.to.shape, [&](const dims& at) {
    const double old = to.get(at);
    if (op.what == kind::relu) return to.set(at, is_nan(old) || old >= 0 ? old : 0);
    if (op.what == kind::scale) return to.set(at, op.beta * old);
    const double source = sums.empty() ? from.get(at) : sums[static_cast<std::size_t>(at[1])];
    to.set(at, op.alpha * source + op.beta * old);
  });
  to.send(to_at, stream);
}

/// An `elementwise_op` that is ready to launch.
class elementwise {
 public:
  CONVGUARD_COLD elementwise(const elementwise_op& op, int capability, bool force_cpu)
      : op_(op), capability_(capability) {
    if (op.only_clears()) return;
    on_cpu_ =
        force_cpu || capability < std::max(row_of(op.to.type).capability, row_of(op.from.type).capability);
    if (on_cpu_ || is_split()) return;
    try {
      const layout order = evident_layout(op.to).value_or(
          op.reads_from() ? evident_layout(op.from).value_or(layout::nchw) : layout::nchw);
      to_ = describe_legacy(op.to, order);
      if (op.reads_from()) from_ = describe_legacy(op.from, order);
      if (op.what == kind::relu) relu_ = describe_relu();
    } catch (const call_failure&) {
      on_cpu_ = true;
    }
  }

  /// Such a step waits for the stream, so it cannot be captured.
  [[nodiscard]] bool on_cpu() const { return on_cpu_; }

  /// Such a step is too large for cuDNN's legacy descriptors, and runs in parts.
  [[nodiscard]] bool is_split() const { return !fits_legacy(op_.to) || !fits_legacy(op_.from); }

  CONVGUARD_COLD void launch(cudnnHandle_t handle, cudaStream_t stream, void* from, void* to) {
    if (op_.only_clears()) return rectangles(op_.to).clear(to, stream);
    if (is_split()) return launch_halves(handle, stream, from, to);
    try {
      if (!on_cpu_) return launch_on_device(handle, from, to);
    } catch (const call_failure& failure) {
      // A refusal wrote nothing, so the CPU can take over in the middle of a plan.
      if (!is_refusal(failure.cudnn_status()) || is_capturing(stream)) throw;
      on_cpu_ = true;
    }
    run_on_cpu(op_, from, to, stream);
  }

 private:
  using kind = elementwise_op::kind;

  /// Each part spans a gigabyte or more, so describing it at launch costs nothing to speak of.
  CONVGUARD_COLD void launch_halves(cudnnHandle_t handle, cudaStream_t stream, void* from, void* to) {
    const tensor_desc& large = fits_legacy(op_.to) ? op_.from : op_.to;
    const dims axes = axes_by_stride(large);
    const auto axis = static_cast<std::size_t>(axes[axes.size() - 1]);
    const std::int64_t middle = large.shape[axis] / 2;
    for (const std::int64_t first : {std::int64_t{0}, middle}) {
      const auto narrow = [&](tensor_desc& t, void* at) -> void* {
        if (t.shape[axis] == 1) return at;
        t.shape[axis] = first == 0 ? middle : t.shape[axis] - middle;
        return static_cast<char*>(at) + static_cast<std::size_t>(first * t.strides[axis]) * size_of(t.type);
      };
      elementwise_op op = op_;
      if (first > 0 && op.to.shape[axis] == 1) op.beta = 1;  // it sums over this axis
      void* const from_part = narrow(op.from, from);
      void* const to_part = narrow(op.to, to);
      elementwise half(op, capability_, on_cpu_);
      half.launch(handle, stream, from_part, to_part);
      on_cpu_ = half.on_cpu_;
    }
  }

  CONVGUARD_COLD void launch_on_device(cudnnHandle_t handle, void* from, void* to) const {
    const std::array<double, 2> wide{op_.alpha, op_.beta};
    const std::array<float, 2> narrow{static_cast<float>(op_.alpha), static_cast<float>(op_.beta)};
    const bool f64 = row_of(op_.to.type).compute == dtype::f64;
    const void* alpha = f64 ? static_cast<const void*>(wide.data()) : narrow.data();
    const void* beta = f64 ? static_cast<const void*>(&wide[1]) : &narrow[1];
    if (op_.what == kind::relu) {
      check_cudnn(cudnnActivationForward(handle, relu_.get(), alpha, to_.get(), to, beta, to_.get(), to),
                  "cudnnActivationForward");
    } else if (op_.what == kind::scale) {
      check_cudnn(cudnnScaleTensor(handle, to_.get(), to, beta), "cudnnScaleTensor");
    } else if (op_.what == kind::channel_sum) {
      check_cudnn(cudnnConvolutionBackwardBias(handle, alpha, from_.get(), from, beta, to_.get(), to),
                  "cudnnConvolutionBackwardBias");
    } else if (op_.from.shape != op_.to.shape) {
      check_cudnn(cudnnAddTensor(handle, alpha, from_.get(), from, beta, to_.get(), to), "cudnnAddTensor");
    } else {
      check_cudnn(cudnnTransformTensor(handle, alpha, from_.get(), from, beta, to_.get(), to),
                  "cudnnTransformTensor");
    }
  }

  CONVGUARD_COLD static tensor_owner describe_legacy(tensor_desc t, layout order) {
    settle_unit_strides(t, order);
    std::array<int, dims::capacity> shape{};
    std::array<int, dims::capacity> strides{};
    // Only an axis with one position can have a stride beyond the span, and there any stride will do.
    const auto span = static_cast<std::int64_t>(t.span_bytes() / size_of(t.type));
    for (std::size_t axis = 0; axis < t.shape.size(); ++axis) {
      shape[axis] = static_cast<int>(t.shape[axis]);
      strides[axis] = static_cast<int>(std::min(t.strides[axis], span));
    }
    cudnnTensorDescriptor_t raw = nullptr;
    check_cudnn(cudnnCreateTensorDescriptor(&raw), "cudnnCreateTensorDescriptor");
    tensor_owner result(raw);
    check_cudnn(cudnnSetTensorNdDescriptor(raw, to_cudnn(t.type), static_cast<int>(t.shape.size()),
                                           shape.data(), strides.data()),
                "cudnnSetTensorNdDescriptor");
    return result;
  }

  CONVGUARD_COLD static activation_owner describe_relu() {
    cudnnActivationDescriptor_t raw = nullptr;
    check_cudnn(cudnnCreateActivationDescriptor(&raw), "cudnnCreateActivationDescriptor");
    activation_owner result(raw);
    check_cudnn(cudnnSetActivationDescriptor(raw, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0),
                "cudnnSetActivationDescriptor");
    return result;
  }

  elementwise_op op_;
  int capability_;
  bool on_cpu_ = false;
  tensor_owner from_;
  tensor_owner to_;
  activation_owner relu_;
};

}  // namespace convguard::detail
