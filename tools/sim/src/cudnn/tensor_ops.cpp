// The legacy calls that work element by element, and the bias gradient.
#include <algorithm>
#include <cmath>
#include <utility>

#include "cudnn/kernel.hpp"
#include "cudnn/legacy.hpp"

namespace sim {

namespace {

void expect_alike(const tensor& a, const tensor& b) {
  expect(a.dims == b.dims && a.type == b.type, CUDNN_STATUS_BAD_PARAM, "the tensors differ in shape or type");
}

// output = alpha * formula(element i of each input) + beta * output
template <class Formula>
kernel elementwise(std::vector<kernel_input> inputs, const void* alpha, const void* beta,
                   const tensor& output, Formula formula) {
  kernel job;
  job.inputs = std::move(inputs);
  job.output = output;
  job.beta = read_scale(beta, output);
  job.compute = [scale = read_scale(alpha, output), formula](std::vector<values>& in) {
    for (std::size_t i = 0; i < in[0].size(); ++i) in[0][i] = scale * formula(in, i);
    return std::move(in[0]);
  };
  return job;
}

double first_input(const std::vector<values>& in, std::size_t i) { return in[0][i]; }

activation standalone_activation(cudnnActivationDescriptor_t descriptor) {
  const auto read = read_activation(descriptor);
  expect(read.mode != CUDNN_ACTIVATION_IDENTITY, CUDNN_STATUS_BAD_PARAM,
         "identity serves only the fused call");
  expect(read.mode != CUDNN_ACTIVATION_SWISH, CUDNN_STATUS_NOT_SUPPORTED, "the simulator cannot run swish");
  return read;
}

double activate(const activation& f, double x) {
  switch (f.mode) {
    case CUDNN_ACTIVATION_SIGMOID: return 1 / (1 + std::exp(-x));
    case CUDNN_ACTIVATION_TANH: return std::tanh(x);
    case CUDNN_ACTIVATION_ELU: return x > 0 ? x : f.coefficient * std::expm1(x);
    default:
      if (std::isnan(x)) return f.nans == CUDNN_PROPAGATE_NAN ? x : 0;
      return std::min(std::max(x, 0.0), f.mode == CUDNN_ACTIVATION_CLIPPED_RELU ? f.coefficient : INFINITY);
  }
}

double activation_gradient(const activation& f, double x, double y, double dy) {
  switch (f.mode) {
    case CUDNN_ACTIVATION_SIGMOID: return dy * y * (1 - y);
    case CUDNN_ACTIVATION_TANH: return dy * (1 - y * y);
    case CUDNN_ACTIVATION_ELU: return x > 0 ? dy : dy * (y + f.coefficient);
    case CUDNN_ACTIVATION_CLIPPED_RELU: return x > 0 && x < f.coefficient ? dy : 0;
    default: return x > 0 ? dy : 0;
  }
}

void expect_at_most_5d(const tensor& t) {
  expect(t.dims.size() <= 5, CUDNN_STATUS_NOT_SUPPORTED, "the tensor has more than 5 dimensions");
}

}  // namespace

SIM_EXPORT cudnnStatus_t cudnnTransformTensor(cudnnHandle_t handle, const void* alpha,
                                              cudnnTensorDescriptor_t x_layout, const void* x,
                                              const void* beta, cudnnTensorDescriptor_t y_layout, void* y) {
  return cudnn_call(call::cudnnTransformTensor, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    const auto from = read_tensor(state.w(), x_layout, x);
    const auto to = read_tensor(state.w(), y_layout, y);
    expect(from.dims == to.dims, CUDNN_STATUS_BAD_PARAM, "the tensors differ in shape");
    expect(from.type == to.type || from.element_bytes() + to.element_bytes() == 6, CUDNN_STATUS_NOT_SUPPORTED,
           "only f32 converts, and only to and from f16 and bf16");
    launch(state, on, elementwise({{"x", from}}, alpha, beta, to, first_input));
  });
}

SIM_EXPORT cudnnStatus_t cudnnAddTensor(cudnnHandle_t handle, const void* alpha,
                                        cudnnTensorDescriptor_t a_layout, const void* a, const void* beta,
                                        cudnnTensorDescriptor_t c_layout, void* c) {
  return cudnn_call(call::cudnnAddTensor, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    const auto sum = read_tensor(state.w(), c_layout, c);
    const auto addend = broadcast(read_tensor(state.w(), a_layout, a), sum);
    expect_alike(addend, sum);
    expect_at_most_5d(sum);
    launch(state, on, elementwise({{"A", addend, true}}, alpha, beta, sum, first_input));
  });
}

SIM_EXPORT cudnnStatus_t cudnnScaleTensor(cudnnHandle_t handle, cudnnTensorDescriptor_t layout, void* y,
                                          const void* alpha) {
  return cudnn_call(call::cudnnScaleTensor, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    const auto scaled = read_tensor(state.w(), layout, y);
    const double zero = 0;  // Also zero when read as a float.
    launch(state, on, elementwise({{"y", scaled, true}}, alpha, &zero, scaled, first_input));
  });
}

SIM_EXPORT cudnnStatus_t cudnnSetTensor(cudnnHandle_t handle, cudnnTensorDescriptor_t layout, void* y,
                                        const void* value) {
  return cudnn_call(call::cudnnSetTensor, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    expect(value != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the value is null");
    kernel job;
    job.output = read_tensor(state.w(), layout, y);
    const double number = load({job.output.type, {1}, {1}}, static_cast<const std::byte*>(value))[0];
    job.compute = [number, count = static_cast<std::size_t>(job.output.elements())](auto&) {
      return values(count, number);
    };
    launch(state, on, std::move(job));
  });
}

SIM_EXPORT cudnnStatus_t cudnnActivationForward(cudnnHandle_t handle, cudnnActivationDescriptor_t function,
                                                const void* alpha, cudnnTensorDescriptor_t x_layout,
                                                const void* x, const void* beta,
                                                cudnnTensorDescriptor_t y_layout, void* y) {
  return cudnn_call(call::cudnnActivationForward, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    const auto from = read_tensor(state.w(), x_layout, x);
    const auto to = read_tensor(state.w(), y_layout, y);
    expect_alike(from, to);
    expect_at_most_5d(to);
    expect(x != y || from.strides == to.strides, CUDNN_STATUS_BAD_PARAM,
           "in place, the strides must be equal");
    const auto formula = [f = standalone_activation(function)](const auto& in, std::size_t i) {
      return activate(f, in[0][i]);
    };
    launch(state, on, elementwise({{"x", from, true}}, alpha, beta, to, formula));
  });
}

SIM_EXPORT cudnnStatus_t cudnnActivationBackward(cudnnHandle_t handle, cudnnActivationDescriptor_t function,
                                                 const void* alpha, cudnnTensorDescriptor_t y_layout,
                                                 const void* y, cudnnTensorDescriptor_t dy_layout,
                                                 const void* dy, cudnnTensorDescriptor_t x_layout,
                                                 const void* x, const void* beta,
                                                 cudnnTensorDescriptor_t dx_layout, void* dx) {
  return cudnn_call(call::cudnnActivationBackward, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    const auto& w = state.w();
    const auto output = read_tensor(w, dx_layout, dx);
    const std::vector<kernel_input> inputs{{"x", read_tensor(w, x_layout, x), true},
                                           {"y", read_tensor(w, y_layout, y), true},
                                           {"dy", read_tensor(w, dy_layout, dy), true}};
    for (const auto& input : inputs) expect_alike(input.layout, output);
    expect_at_most_5d(output);
    expect(inputs[0].layout.strides == output.strides && inputs[1].layout.strides == inputs[2].layout.strides,
           CUDNN_STATUS_NOT_SUPPORTED, "a tensor and its gradient differ in strides");
    const auto formula = [f = standalone_activation(function)](const auto& in, std::size_t i) {
      return activation_gradient(f, in[0][i], in[1][i], in[2][i]);
    };
    launch(state, on, elementwise(inputs, alpha, beta, output, formula));
  });
}

SIM_EXPORT cudnnStatus_t cudnnConvolutionBackwardBias(cudnnHandle_t handle, const void* alpha,
                                                      cudnnTensorDescriptor_t dy_layout, const void* dy,
                                                      const void* beta, cudnnTensorDescriptor_t db_layout,
                                                      void* db) {
  return cudnn_call(call::cudnnConvolutionBackwardBias, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    const auto gradient = read_tensor(state.w(), dy_layout, dy);
    expect(gradient.type != CUDNN_DATA_BFLOAT16, CUDNN_STATUS_NOT_SUPPORTED,
           "there is no bias gradient in bf16");
    kernel job;
    job.inputs = {{"dy", gradient}};
    job.output = read_tensor(state.w(), db_layout, db);
    expect_alike(broadcast(job.output, gradient), gradient);
    expect(job.output.dims[1] == gradient.dims[1] && job.output.elements() == gradient.dims[1],
           CUDNN_STATUS_BAD_PARAM, "db must have one element for each channel");
    job.beta = read_scale(beta, job.output);
    const auto channels = static_cast<std::size_t>(gradient.dims[1]);
    const auto plane = static_cast<std::size_t>(gradient.elements() / gradient.dims[0]) / channels;
    job.compute = [scale = read_scale(alpha, job.output), channels, plane](std::vector<values>& in) {
      values sums(channels);
      for (std::size_t i = 0; i < in[0].size(); ++i) sums[i / plane % channels] += scale * in[0][i];
      return sums;
    };
    launch(state, on, std::move(job));
  });
}

}  // namespace sim
