// A legacy convolution call, timed.
#pragma once

#include <convguard/compat.hpp>

#include "host/rig.hpp"

namespace bench {

/// Through a pointer that the optimiser cannot follow, as from a C file that sees only the declaration.
inline void measure_legacy_call(benchmark::State& state, decltype(&cudnnConvolutionForward) function) {
  static const cg::handle handle;
  static const operands memory;
  const cg::tensor_descriptor image;
  const cg::filter_descriptor filter;
  const cg::convolution_descriptor window;
  cudnnSetTensor4dDescriptor(image, CUDNN_TENSOR_NHWC, CUDNN_DATA_HALF, 32, 64, 56, 56);
  cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_HALF, CUDNN_TENSOR_NHWC, 64, 64, 3, 3);
  cudnnSetConvolution2dDescriptor(window, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  const float one = 1, zero = 0;
  const cg::buffers at = memory.at();
  const volatile auto convolve = function;
  bool succeeded = true;
  measure(state, 1, [&](std::size_t) {
    succeeded &= convolve(handle.get(), &one, image, at.x, filter, at.w, window,
                          CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, nullptr, 0, &zero, image,
                          at.y) == CUDNN_STATUS_SUCCESS;
  });
  if (!succeeded) state.SkipWithError("a call failed");
}

}  // namespace bench
