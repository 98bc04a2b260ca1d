// One small convolution, described to a cuDNN 9 that is reached through a library handle and not by linking.
#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>

#include <convguard/detail/os/system.hpp>

namespace convguard::detail {

/// f32, channels first, 3x3 with padding 1. The first failure is kept, and later calls do nothing.
class trial_graph {
 public:
  using shape = std::array<std::int64_t, 4>;
  static constexpr shape image{2, 8, 8, 8};  ///< Of both input and output.
  static constexpr shape filter{8, 8, 3, 3};
  static constexpr std::array<std::int64_t, 3> ids{1, 2, 3};  ///< Input, filter and output.

  CONVGUARD_COLD explicit trial_graph(void* library)
      : create_(os::symbol<decltype(cudnnBackendCreateDescriptor)>(library, "cudnnBackendCreateDescriptor")),
        destroy_(
            os::symbol<decltype(cudnnBackendDestroyDescriptor)>(library, "cudnnBackendDestroyDescriptor")),
        set_(os::symbol<decltype(cudnnBackendSetAttribute)>(library, "cudnnBackendSetAttribute")),
        get_(os::symbol<decltype(cudnnBackendGetAttribute)>(library, "cudnnBackendGetAttribute")),
        finalize_(os::symbol<decltype(cudnnBackendFinalize)>(library, "cudnnBackendFinalize")) {
    if (!(create_ && destroy_ && set_ && get_ && finalize_)) status_ = CUDNN_STATUS_NOT_SUPPORTED;
  }
  trial_graph(const trial_graph&) = delete;
  trial_graph& operator=(const trial_graph&) = delete;
  ~trial_graph() {
    while (count_ > 0) destroy_(made_[--count_]);
  }

  [[nodiscard]] cudnnStatus_t status() const { return status_; }
  void forget_failure() { status_ = CUDNN_STATUS_SUCCESS; }

  /// Starts a descriptor, which `set` and `finish` then work on.
  CONVGUARD_COLD void* begin(cudnnBackendDescriptorType_t type) {
    if (count_ == made_.size()) status_ = CUDNN_STATUS_INTERNAL_ERROR;
    if (ok()) status_ = create_(type, &current_);
    if (ok()) made_[count_++] = current_;
    return current_;
  }

  CONVGUARD_COLD void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          const void* values, std::int64_t count = 1) {
    if (ok()) status_ = set_(current_, name, type, count, values);
  }

  void refer(cudnnBackendAttributeName_t name, void* other) {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &other);
  }

  CONVGUARD_COLD void* finish() {
    if (ok()) status_ = finalize_(current_);
    return current_;
  }

  /// Returns how many values there were.
  CONVGUARD_COLD std::int64_t get(void* descriptor, cudnnBackendAttributeName_t name,
                                  cudnnBackendAttributeType_t type, void* values, std::int64_t room = 1) {
    std::int64_t count = 0;
    if (ok()) status_ = get_(descriptor, name, type, room, &count, values);
    return std::min(count, room);
  }

  CONVGUARD_COLD void* tensor(const shape& dims, std::int64_t id) {
    const shape strides{dims[1] * dims[2] * dims[3], dims[2] * dims[3], dims[3], 1};
    const std::int64_t alignment = 16;
    begin(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &f32);
    set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, dims.data(), 4);
    set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides.data(), 4);
    set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id);
    set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment);
    return finish();
  }

  /// The operation graph. From cuDNN 9.8 on, `handle` may be null.
  CONVGUARD_COLD void* graph(cudnnHandle_t handle) {
    void* const x = tensor(image, ids[0]);
    void* const w = tensor(filter, ids[1]);
    void* const y = tensor(image, ids[2]);

    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const std::int64_t rank = 2;
    const std::array<std::int64_t, 2> ones{1, 1};
    begin(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &f32);
    set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode);
    set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, &rank);
    for (const auto name : {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS,
                            CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES})
      set(name, CUDNN_TYPE_INT64, ones.data(), rank);
    void* const convolution = finish();

    const float alpha = 1, beta = 0;
    begin(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x);
    refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w);
    refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y);
    refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution);
    set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, &alpha);
    set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, &beta);
    void* const operation = finish();

    begin(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    if (handle != nullptr) set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle);
    return finish();
  }

 private:
  [[nodiscard]] bool ok() const { return status_ == CUDNN_STATUS_SUCCESS; }

  static constexpr cudnnDataType_t f32 = CUDNN_DATA_FLOAT;
  decltype(&cudnnBackendCreateDescriptor) create_;
  decltype(&cudnnBackendDestroyDescriptor) destroy_;
  decltype(&cudnnBackendSetAttribute) set_;
  decltype(&cudnnBackendGetAttribute) get_;
  decltype(&cudnnBackendFinalize) finalize_;
  cudnnStatus_t status_ = CUDNN_STATUS_SUCCESS;
  std::array<void*, 48> made_{};
  std::size_t count_ = 0;
  void* current_ = nullptr;
};

}  // namespace convguard::detail
