// Hand-written backend calls for a convolution, and a naive version of it to compare with.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <optional>
#include <type_traits>

#include "support.hpp"

namespace sim_test {

using descriptor = std::shared_ptr<void>;

/// Sets attributes one after another, then finalizes.
struct builder {
  descriptor made;

  explicit builder(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t raw = nullptr;
    CUDNN_OK(cudnnBackendCreateDescriptor(type, &raw));
    made = descriptor{raw, cudnnBackendDestroyDescriptor};
  }
  template <class T>
  builder& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
               const std::vector<T>& all) {
    CUDNN_OK(
        cudnnBackendSetAttribute(made.get(), name, type, static_cast<std::int64_t>(all.size()), all.data()));
    return *this;
  }
  template <class T>
  builder& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& one) {
    CUDNN_OK(cudnnBackendSetAttribute(made.get(), name, type, 1, &one));
    return *this;
  }
  builder& set(cudnnBackendAttributeName_t name, const descriptor& part) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }
  builder& set(cudnnBackendAttributeName_t name, const sizes& all) {
    return set(name, CUDNN_TYPE_INT64, all);
  }
  descriptor done() {
    CUDNN_OK(cudnnBackendFinalize(made.get()));
    return made;
  }
};

inline std::int64_t number(const descriptor& of, cudnnBackendAttributeName_t name) {
  std::int64_t value = 0, count = 0;
  CUDNN_OK(cudnnBackendGetAttribute(of.get(), name, CUDNN_TYPE_INT64, 1, &count, &value));
  return value;
}

inline std::string text(const descriptor& of, cudnnBackendAttributeName_t name) {
  std::int64_t count = 0;
  CUDNN_OK(cudnnBackendGetAttribute(of.get(), name, CUDNN_TYPE_CHAR, 0, &count, nullptr));
  std::string all(static_cast<std::size_t>(count), '\0');
  CUDNN_OK(cudnnBackendGetAttribute(of.get(), name, CUDNN_TYPE_CHAR, count, &count, all.data()));
  return all;
}

/// A 2-D convolution.
struct layer {
  sizes x{2, 8, 6, 5}, w{8, 8, 3, 3};
  sim::direction pass = sim::direction::forward;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  bool channels_last = false, flip = false;
  sizes pad_begin{1, 1}, pad_end{1, 1}, stride{1, 1}, dilation{1, 1};
  double alpha = 1, beta = 0;
  bool fused = false;  ///< Then activation(convolution + z_scale * z + bias).
  float z_scale = 2;
  cudnnPointwiseMode_t activation = CUDNN_POINTWISE_RELU_FWD;
  std::optional<std::pair<cudnnBackendAttributeName_t, double>> parameter =
      std::nullopt;                                       ///< Of the activation.
  cudnnPointwiseMode_t first_step = CUDNN_POINTWISE_ADD;  ///< With MUL, z is a scale for each channel.

  [[nodiscard]] sizes y() const {
    const auto along = [&](std::size_t a) {
      return (x[a + 2] + pad_begin[a] + pad_end[a] - (w[a + 2] - 1) * dilation[a] - 1) / stride[a] + 1;
    };
    return {x[0], w[0], along(0), along(1)};
  }
  [[nodiscard]] sizes strides(const sizes& d) const {
    const auto sample = d[1] * d[2] * d[3];
    return channels_last ? sizes{sample, 1, d[3] * d[1], d[1]} : sizes{sample, d[2] * d[3], d[3], 1};
  }
  [[nodiscard]] std::size_t at(const sizes& d, std::int64_t n, std::int64_t c, std::int64_t h,
                               std::int64_t v) const {
    return static_cast<std::size_t>(channels_last ? ((n * d[2] + h) * d[3] + v) * d[1] + c
                                                  : ((n * d[1] + c) * d[2] + h) * d[3] + v);
  }
  /// The index of the output among x, w and y.
  [[nodiscard]] std::size_t output() const {
    return pass == sim::direction::forward ? 2 : (pass == sim::direction::backward_data ? 0 : 1);
  }
};

inline std::size_t count(const sizes& d) { return static_cast<std::size_t>(d[0] * d[1] * d[2] * d[3]); }

using operands = std::array<floats, 3>;

inline operands patterns(const layer& l) {
  return {pattern(count(l.x), 1), pattern(count(l.w), 2), pattern(count(l.y()), 3)};
}

/// Every product x * w belongs to one y, and each pass sums two of the three into the third.
inline floats naive(const layer& l, const operands& data) {
  const auto y = l.y();
  const std::size_t out = l.output();
  floats sums(data[out].size());
  const auto taps = l.w[2] * l.w[3];
  const auto filters_in_group = l.w[0] / (l.x[1] / l.w[1]);
  for (std::int64_t i = 0; i < y[0] * y[1] * y[2] * y[3]; ++i) {
    const auto n = i / (y[1] * y[2] * y[3]), k = i / (y[2] * y[3]) % y[1], p = i / y[3] % y[2], q = i % y[3];
    for (std::int64_t j = 0; j < l.w[1] * taps; ++j) {
      const auto c = j / taps, r = j % taps / l.w[3], s = j % l.w[3];
      const auto h = p * l.stride[0] + r * l.dilation[0] - l.pad_begin[0];
      const auto v = q * l.stride[1] + s * l.dilation[1] - l.pad_begin[1];
      if (h < 0 || h >= l.x[2] || v < 0 || v >= l.x[3]) continue;
      const std::array index{l.at(l.x, n, k / filters_in_group * l.w[1] + c, h, v),
                             l.at(l.w, k, c, l.flip ? l.w[2] - 1 - r : r, l.flip ? l.w[3] - 1 - s : s),
                             l.at(y, n, k, p, q)};
      const std::size_t a = (out + 1) % 3, b = (out + 2) % 3;
      sums[index[out]] += data[a][index[a]] * data[b][index[b]];
    }
  }
  for (std::size_t i = 0; i < sums.size(); ++i)
    sums[i] = static_cast<float>(l.alpha * sums[i] + l.beta * data[out][i]);
  return sums;
}

template <class Visit>
auto with_type(cudnnDataType_t type, Visit visit) {
  if (type == CUDNN_DATA_HALF) return visit(__half{});
  if (type == CUDNN_DATA_BFLOAT16) return visit(__nv_bfloat16{});
  return type == CUDNN_DATA_DOUBLE ? visit(double{}) : visit(float{});
}

inline void* upload_as(cudnnDataType_t type, const floats& data) {
  return with_type(type, [&](auto zero) -> void* {
    return upload(std::vector<decltype(zero)>(data.begin(), data.end()));
  });
}

inline floats download_as(cudnnDataType_t type, const void* address, std::size_t elements) {
  return with_type(type, [&](auto zero) {
    const auto data = download<decltype(zero)>(address, elements);
    return floats(data.begin(), data.end());
  });
}

/// Tensors 1, 2 and 3 are x, w and y; 4 and 5 are the z and bias of a fused layer; the rest are virtual.
inline descriptor make_tensor(const layer& l, std::int64_t uid, const sizes& dims) {
  return builder{CUDNN_BACKEND_TENSOR_DESCRIPTOR}
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, uid > 5 ? CUDNN_DATA_FLOAT : l.type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, dims)
      .set(CUDNN_ATTR_TENSOR_STRIDES, l.strides(dims))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, sizes{uid})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, sizes{16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, uid > 5)
      .done();
}

inline descriptor make_operation(const layer& l, std::int64_t y_uid) {
  const bool wide = l.type == CUDNN_DATA_DOUBLE;
  const auto geometry =
      builder{CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR}
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, wide ? l.type : CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               l.flip ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, sizes{2})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, l.pad_begin)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, l.pad_end)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, l.stride)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, l.dilation)
          .done();
#define SIM_TEST_NAMES(pass, x, w, y)                                                                       \
  std::array {                                                                                              \
    CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##x, CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##w,           \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##y, CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_CONV_DESC, \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_BETA     \
  }
  const auto names = std::array{SIM_TEST_NAMES(BWD_DATA, DX, W, DY), SIM_TEST_NAMES(BWD_FILTER, X, DW, DY),
                                SIM_TEST_NAMES(FORWARD, X, W, Y)}[l.output()];
  builder operation{std::array{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                               CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                               CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR}[l.output()]};
  operation.set(names[0], make_tensor(l, 1, l.x)).set(names[1], make_tensor(l, 2, l.w));
  operation.set(names[2], make_tensor(l, y_uid, l.y())).set(names[3], geometry);
  for (const auto& [name, scale] : {std::pair{names[4], l.alpha}, std::pair{names[5], l.beta}}) {
    wide ? operation.set(name, CUDNN_TYPE_DOUBLE, scale)
         : operation.set(name, CUDNN_TYPE_FLOAT, static_cast<float>(scale));
  }
  return operation.done();
}

inline descriptor make_pointwise(cudnnPointwiseMode_t mode, const descriptor& in, const descriptor& addend,
                                 float scale, const descriptor& out,
                                 const decltype(layer::parameter)& parameter = {}) {
  builder described{CUDNN_BACKEND_POINTWISE_DESCRIPTOR};
  described.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  if (parameter) described.set(parameter->first, CUDNN_TYPE_DOUBLE, parameter->second);
  const descriptor function = described.done();
  builder operation{CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR};
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, in).set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, out);
  if (addend) {
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, addend);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, scale);
  }
  return operation.done();
}

inline descriptor make_graph(cudnnHandle_t handle, const layer& l) {
  std::vector<descriptor> steps{make_operation(l, l.fused ? 6 : 3)};
  if (l.fused) {
    const auto like_y = [&](std::int64_t uid) { return make_tensor(l, uid, l.y()); };
    const auto z = l.first_step == CUDNN_POINTWISE_MUL ? make_tensor(l, 4, {1, l.w[0], 1, 1}) : like_y(4);
    steps.push_back(make_pointwise(l.first_step, like_y(6), z, l.z_scale, like_y(7)));
    steps.push_back(
        make_pointwise(CUDNN_POINTWISE_ADD, like_y(7), make_tensor(l, 5, {1, l.w[0], 1, 1}), 1, like_y(8)));
    steps.push_back(make_pointwise(l.activation, like_y(8), nullptr, 1, like_y(3), l.parameter));
  }
  std::vector<void*> raw(steps.size());
  std::transform(steps.begin(), steps.end(), raw.begin(), [](const descriptor& step) { return step.get(); });
  return builder{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR}
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .done();
}

inline std::vector<descriptor> rank_engines(const descriptor& graph, std::size_t wanted,
                                            cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A) {
  const auto heuristics = builder{CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR}
                              .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                              .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                              .done();
  std::vector<descriptor> configs;
  std::vector<void*> raw;
  while (raw.size() < wanted)
    raw.push_back(configs.emplace_back(builder{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR}.made).get());
  std::int64_t found = 0;
  CUDNN_OK(cudnnBackendGetAttribute(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                    CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<std::int64_t>(wanted), &found,
                                    raw.data()));
  configs.resize(std::min(wanted, static_cast<std::size_t>(found)));
  return configs;
}

/// Null if cuDNN refuses it.
inline descriptor make_plan(cudnnHandle_t handle, const descriptor& config) {
  builder plan{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  return cudnnBackendFinalize(plan.made.get()) == CUDNN_STATUS_SUCCESS ? plan.made : nullptr;
}

/// A layer on its first engine that builds, with memory for everything.
struct prepared {
  layer shape;
  cudnnHandle_t handle = make_handle();
  descriptor graph, plan;
  std::size_t workspace_bytes = 0;
  std::vector<void*> addresses;
  char* workspace = nullptr;

  explicit prepared(layer l, cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A)
      : shape{std::move(l)}, graph{make_graph(handle, shape)} {
    for (const auto& config : rank_engines(graph, 8, mode)) {
      if (!plan) plan = make_plan(handle, config);
    }
    REQUIRE(plan);
    workspace_bytes = static_cast<std::size_t>(number(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
    workspace = allocate(workspace_bytes);
  }
  prepared(const layer& l, const operands& data, cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A)
      : prepared{l, mode} {
    for (const auto& each : data) addresses.push_back(upload_as(l.type, each));
  }

  [[nodiscard]] descriptor pack() const {
    sizes uids{1, 2, 3, 4, 5};
    uids.resize(addresses.size());
    return builder{CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR}
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
        .done();
  }
  [[nodiscard]] cudnnStatus_t execute() const {
    return cudnnBackendExecute(handle, plan.get(), pack().get());
  }
  [[nodiscard]] floats result() const {
    const std::size_t out = shape.output();
    return download_as(shape.type, addresses[out], count(std::array{shape.x, shape.w, shape.y()}[out]));
  }
  [[nodiscard]] floats run() const {
    CUDNN_OK(execute());
    return result();
  }
};

}  // namespace sim_test
