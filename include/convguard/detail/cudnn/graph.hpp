// A problem as a cuDNN operation graph.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <convguard/core/problem.hpp>
#include <convguard/detail/cudnn/target.hpp>

namespace convguard::detail {

constexpr std::int64_t uid_of(role r) { return static_cast<std::int64_t>(index(r)) + 1; }

/// A canonical problem. With a bias it is the one fused pattern that has precompiled engines:
/// convolution, optional residual, bias, optional ReLU.
class graph {
 public:
  CONVGUARD_COLD graph(const problem& p, const target& device) : compute_type_(row_of(p.x.type).compute) {
    parts_.reserve(most_parts);  // the parts refer to each other by address
    std::int64_t stages_left = (p.residual ? 1 : 0) + (p.bias ? 1 : 0) + (p.relu ? 1 : 0);
    const auto next_y = [&]() -> const descriptor& {
      const std::int64_t left = stages_left--;
      return left == 0 ? add_tensor(p.y, uid_of(role::y)) : add_virtual(p.y, uid_of(role::scratch) + left);
    };
    const descriptor* y = &next_y();
    add_convolution(p, *y);
    const auto chain = [&](cudnnPointwiseMode_t mode, role operand, double scale) {
      const tensor_desc* second = find_tensor(p, operand);
      const descriptor& result = next_y();
      add_pointwise(mode, *y, second != nullptr ? &add_tensor(*second, uid_of(operand)) : nullptr, scale,
                    result);
      y = &result;
    };
    if (p.residual) chain(CUDNN_POINTWISE_ADD, role::residual, p.residual_scale);
    if (p.bias) chain(CUDNN_POINTWISE_ADD, role::bias, 1);
    if (p.relu) chain(CUDNN_POINTWISE_RELU_FWD, role::scratch, 1);

    graph_.set_raw(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations_.size(),
                   operations_.data());
    device.attach(graph_, target::stage::graph).finalize();
  }

  [[nodiscard]] const descriptor& get() const { return graph_; }

 private:
  static constexpr std::size_t most_parts = 16;

  CONVGUARD_COLD descriptor& add(cudnnBackendDescriptorType_t type) { return parts_.emplace_back(type); }

  CONVGUARD_COLD const descriptor& add_tensor(const tensor_desc& t, std::int64_t uid,
                                              bool is_virtual = false) {
    descriptor& d = add(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    d.set(CUDNN_ATTR_TENSOR_DATA_TYPE, to_cudnn(t.type)).set(CUDNN_ATTR_TENSOR_UNIQUE_ID, uid);
    d.set(CUDNN_ATTR_TENSOR_DIMENSIONS, t.shape).set(CUDNN_ATTR_TENSOR_STRIDES, t.strides);
    d.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, std::int64_t{t.alignment});
    if (is_virtual) d.set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, true);
    d.finalize();
    return d;
  }

  const descriptor& add_virtual(const tensor_desc& like, std::int64_t uid) {
    return add_tensor({compute_type_, full_alignment, like.shape, like.strides}, uid, true);
  }

  CONVGUARD_COLD void set_scale(descriptor& operation, descriptor::attribute name, double scale) const {
    compute_type_ == dtype::f64 ? operation.set(name, scale) : operation.set(name, static_cast<float>(scale));
  }

  CONVGUARD_COLD void add_convolution(const problem& p, const descriptor& y) {
    struct names {
      cudnnBackendDescriptorType_t type;
      descriptor::attribute x, w, y, convolution, alpha, beta;
    };
    static constexpr std::array<names, 3> by_direction{
        {{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
         {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
         {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}}};
    const names& name = by_direction[static_cast<std::size_t>(p.direction)];

    const geometry& g = p.geometry;  // cuDNN infers the groups from the filter's channels
    descriptor& convolution = add(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    convolution.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, to_cudnn(compute_type_))
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE,
             g.mode == filter_mode::convolution ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<std::int64_t>(g.strides.size()))
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, g.pad_begin)
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, g.pad_end)
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, g.dilations)
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, g.strides)
        .finalize();

    descriptor& operation = add(name.type);
    operation.set(name.x, add_tensor(p.x, uid_of(role::x))).set(name.w, add_tensor(p.w, uid_of(role::w)));
    operation.set(name.y, y).set(name.convolution, convolution);
    set_scale(operation, name.alpha, p.alpha);
    set_scale(operation, name.beta, p.beta);
    operation.finalize();
    operations_.push_back(operation.get());
  }

  CONVGUARD_COLD void add_pointwise(cudnnPointwiseMode_t mode, const descriptor& first,
                                    const descriptor* second, double second_scale, const descriptor& result) {
    descriptor& function = add(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, to_cudnn(compute_type_));
    if (mode == CUDNN_POINTWISE_RELU_FWD) {
      // As cudnn-frontend does: a NaN must not be hidden as zero.
      const cudnnNanPropagation_t propagate = CUDNN_PROPAGATE_NAN;
      function.set_raw(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, 1, &propagate);
    }
    function.finalize();
    descriptor& operation = add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, first)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
    if (second != nullptr) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *second);
    set_scale(operation, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1);
    set_scale(operation, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, second_scale);
    operation.finalize();
    operations_.push_back(operation.get());
  }

  dtype compute_type_;
  std::vector<descriptor> parts_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

}  // namespace convguard::detail
