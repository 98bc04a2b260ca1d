// Reading the real library's legacy descriptors.
#pragma once

#include <array>

#include "cudnn/entry.hpp"

namespace sim {

inline void expect_floating(cudnnDataType_t type) {
  expect(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16 ||
             type == CUDNN_DATA_DOUBLE,
         CUDNN_STATUS_NOT_SUPPORTED, "the simulator computes only in f16, bf16, f32 and f64");
}

inline void expect_on_card(const world& w, cudnnDataType_t type) {
  expect(type != CUDNN_DATA_BFLOAT16 || w.gpu.compute_capability >= 80,
         CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH, "bf16 needs compute capability 8.0");
}

inline tensor read_tensor(const world& w, cudnnTensorDescriptor_t descriptor, const void* address) {
  expect(descriptor != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a tensor descriptor is null");
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, CUDNN_DIM_MAX> dims{}, strides{};
  pass_on(SIM_REAL(cudnnGetTensorNdDescriptor)(descriptor, CUDNN_DIM_MAX, &type, &rank, dims.data(),
                                               strides.data()));
  expect(rank >= 3, CUDNN_STATUS_BAD_PARAM, "a tensor descriptor is not set, or has under 3 dimensions");
  expect_floating(type);
  expect_on_card(w, type);
  return {type, {dims.begin(), dims.begin() + rank}, {strides.begin(), strides.begin() + rank}, 0, address};
}

/// An alpha or beta, which is a double for f64 tensors and otherwise a float.
inline double read_scale(const void* scale, const tensor& of) {
  expect(scale != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a scaling factor is null");
  return of.type == CUDNN_DATA_DOUBLE ? *static_cast<const double*>(scale)
                                      : double{*static_cast<const float*>(scale)};
}

struct activation {
  cudnnActivationMode_t mode{};
  cudnnNanPropagation_t nans{};
  double coefficient = 0;
};

inline activation read_activation(cudnnActivationDescriptor_t descriptor) {
  expect(descriptor != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the activation descriptor is null");
  activation read;
  pass_on(SIM_REAL(cudnnGetActivationDescriptor)(descriptor, &read.mode, &read.nans, &read.coefficient));
  return read;
}

}  // namespace sim
