// Which argument cuDNN refused when it was asked to set a descriptor, and what would do.
#pragma once

#include <array>
#include <string_view>

#include <convguard/detail/base/lines.hpp>
#include <convguard/detail/report/failure.hpp>

namespace convguard::detail {

struct refused_argument {
  const char* call;    ///< A part of the function's name.
  const char* reason;  ///< A part of the condition that cuDNN quotes. If null, the status is NOT_SUPPORTED.
  const char* name;
  const char* remedy;
};

// clang-format off
inline constexpr std::array<refused_argument, 16> refused_arguments{{
    {"", "dataType != CUDNN_DATA_INT32", "the compute type, computeType",
     "pass CUDNN_DATA_FLOAT, also for f16 and bf16 tensors; or CUDNN_DATA_INT32 for int8, CUDNN_DATA_DOUBLE for f64"},
    {"Set", "padA", "the padding", "make it 0 or more on each axis"},
    {"SetConvolution", "strideA", "the stride", "make it 1 or more on each axis"},
    {"Set", "dilationA", "the dilation", "make it 1 or more on each axis; 1 means no dilation"},
    {"Set", "CUDNN_CROSS_CORRELATION", "the mode", "pass CUDNN_CROSS_CORRELATION or CUDNN_CONVOLUTION"},
    {"Set", "groupCount", "groupCount", "make it 1 or more; 1 means no groups"},
    {"Set", "mathType", "mathType", "pass CUDNN_DEFAULT_MATH, or another value of cudnnMathType_t"},
    {"SetConvolutionNd", nullptr, "arrayLength", "pass the number of spatial axes, which is 2 for an image"},
    {"SetFilter", "nbDims", "nbDims", "count K and C too, so that a 2-D filter has 4"},
    {"Set", "<= 0", "a size of 0 or less", "make each size 1 or more, and skip the call for an empty tensor"},
    {"Set", "datatype", "dataType", "pass CUDNN_DATA_FLOAT, or another type that cuDNN has for tensors"},
    {"Set", "c % ", "the number of channels, c", "make it a multiple of the vector's length, 4 or 32"},
    {"Set", "format", "the format", "pass CUDNN_TENSOR_NCHW or CUDNN_TENSOR_NHWC"},
    {"SetActivation", "mode", "the mode", "pass CUDNN_ACTIVATION_RELU, or another value of cudnnActivationMode_t"},
    {"Set", "Desc", "a null descriptor", "create it first, and check that creating it succeeded"},
    {"SetTensor", nullptr, "the tensor's size", "keep it below 2^31 elements, as by splitting the batch, and to 8 dimensions"},
    }};
// clang-format on

/// Null if it is not known.
inline const refused_argument* find_refused_argument(std::string_view call, int status,
                                                     std::string_view reason) {
  if (!is_refusal(status)) return nullptr;
  for (const refused_argument& row : refused_arguments) {
    if (contains(call, row.call) &&
        (row.reason != nullptr ? contains(reason, row.reason) : !is_bad_param(status)))
      return &row;
  }
  return nullptr;
}

}  // namespace convguard::detail
