// One small convolution, described to a cuDNN 9 that is reached through a library handle and not by linking.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <convguard/detail/diagnosis/cudnn_abi.hpp>
#include <convguard/detail/os/system.hpp>

namespace convguard::detail {

/// f32, channels first, 3x3 with padding 1. The first failure is kept, and later calls do nothing.
class trial_graph {
 public:
  using shape = std::array<std::int64_t, 4>;
  static constexpr shape image{2, 8, 8, 8};  ///< Of both input and output.
  static constexpr shape filter{8, 8, 3, 3};
  static constexpr std::array<std::int64_t, 3> ids{1, 2, 3};  ///< Input, filter and output.

  explicit trial_graph(void* library)
      : create_(os::symbol<cudnn_abi::create_descriptor>(library, "cudnnBackendCreateDescriptor")),
        destroy_(os::symbol<cudnn_abi::destroy_descriptor>(library, "cudnnBackendDestroyDescriptor")),
        set_(os::symbol<cudnn_abi::set_attribute>(library, "cudnnBackendSetAttribute")),
        get_(os::symbol<cudnn_abi::get_attribute>(library, "cudnnBackendGetAttribute")),
        finalize_(os::symbol<cudnn_abi::finalize>(library, "cudnnBackendFinalize")) {
    if (!(create_ && destroy_ && set_ && get_ && finalize_)) status_ = cudnn_abi::status_not_supported;
  }
  trial_graph(const trial_graph&) = delete;
  trial_graph& operator=(const trial_graph&) = delete;
  ~trial_graph() {
    while (count_ > 0) destroy_(made_[--count_]);
  }

  [[nodiscard]] cudnn_abi::status status() const { return status_; }
  void forget_failure() { status_ = cudnn_abi::status_success; }

  /// Starts a descriptor, which `set` and `finish` then work on.
  void* begin(cudnn_abi::descriptor_type type) {
    if (count_ == made_.size()) status_ = cudnn_abi::status_internal_error;
    if (ok()) status_ = create_(type, &current_);
    if (ok()) made_[count_++] = current_;
    return current_;
  }

  void set(cudnn_abi::attribute_name name, cudnn_abi::attribute_type type, const void* values,
           std::int64_t count = 1) {
    if (ok()) status_ = set_(current_, name, type, count, values);
  }

  void refer(cudnn_abi::attribute_name name, void* other) {
    set(name, cudnn_abi::type_backend_descriptor, &other);
  }

  void* finish() {
    if (ok()) status_ = finalize_(current_);
    return current_;
  }

  /// Returns how many values there were.
  std::int64_t get(void* descriptor, cudnn_abi::attribute_name name, cudnn_abi::attribute_type type,
                   void* values, std::int64_t room = 1) {
    std::int64_t count = 0;
    if (ok()) status_ = get_(descriptor, name, type, room, &count, values);
    return std::min(count, room);
  }

  void* tensor(const shape& dims, std::int64_t id) {
    const shape strides{dims[1] * dims[2] * dims[3], dims[2] * dims[3], dims[3], 1};
    const std::int64_t alignment = 16;
    begin(cudnn_abi::backend_tensor_descriptor);
    set(cudnn_abi::attr_tensor_data_type, cudnn_abi::type_data_type, &f32);
    set(cudnn_abi::attr_tensor_dimensions, cudnn_abi::type_int64, dims.data(), 4);
    set(cudnn_abi::attr_tensor_strides, cudnn_abi::type_int64, strides.data(), 4);
    set(cudnn_abi::attr_tensor_unique_id, cudnn_abi::type_int64, &id);
    set(cudnn_abi::attr_tensor_byte_alignment, cudnn_abi::type_int64, &alignment);
    return finish();
  }

  /// The operation graph. From cuDNN 9.8 on, `handle` may be null.
  CONVGUARD_COLD void* graph(void* handle) {
    void* const x = tensor(image, ids[0]);
    void* const w = tensor(filter, ids[1]);
    void* const y = tensor(image, ids[2]);

    const int mode = cudnn_abi::cross_correlation;
    const std::int64_t rank = 2;
    const std::array<std::int64_t, 2> ones{1, 1};
    begin(cudnn_abi::backend_convolution_descriptor);
    set(cudnn_abi::attr_convolution_comp_type, cudnn_abi::type_data_type, &f32);
    set(cudnn_abi::attr_convolution_conv_mode, cudnn_abi::type_convolution_mode, &mode);
    set(cudnn_abi::attr_convolution_spatial_dims, cudnn_abi::type_int64, &rank);
    for (const auto name :
         {cudnn_abi::attr_convolution_pre_paddings, cudnn_abi::attr_convolution_post_paddings,
          cudnn_abi::attr_convolution_dilations, cudnn_abi::attr_convolution_filter_strides})
      set(name, cudnn_abi::type_int64, ones.data(), rank);
    void* const convolution = finish();

    const float alpha = 1, beta = 0;
    begin(cudnn_abi::backend_operation_convolution_forward_descriptor);
    refer(cudnn_abi::attr_operation_convolution_forward_x, x);
    refer(cudnn_abi::attr_operation_convolution_forward_w, w);
    refer(cudnn_abi::attr_operation_convolution_forward_y, y);
    refer(cudnn_abi::attr_operation_convolution_forward_conv_desc, convolution);
    set(cudnn_abi::attr_operation_convolution_forward_alpha, cudnn_abi::type_float, &alpha);
    set(cudnn_abi::attr_operation_convolution_forward_beta, cudnn_abi::type_float, &beta);
    void* const operation = finish();

    begin(cudnn_abi::backend_operationgraph_descriptor);
    refer(cudnn_abi::attr_operationgraph_ops, operation);
    if (handle != nullptr) set(cudnn_abi::attr_operationgraph_handle, cudnn_abi::type_handle, &handle);
    return finish();
  }

 private:
  [[nodiscard]] bool ok() const { return status_ == cudnn_abi::status_success; }

  static constexpr int f32 = cudnn_abi::data_float;
  cudnn_abi::create_descriptor* create_;
  cudnn_abi::destroy_descriptor* destroy_;
  cudnn_abi::set_attribute* set_;
  cudnn_abi::get_attribute* get_;
  cudnn_abi::finalize* finalize_;
  cudnn_abi::status status_ = cudnn_abi::status_success;
  std::array<void*, 48> made_{};
  std::size_t count_ = 0;
  void* current_ = nullptr;
};

}  // namespace convguard::detail
