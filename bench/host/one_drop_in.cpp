// One drop-in call, checked: a file whose compilation is timed.
#include <convguard/compat.hpp>

void one_drop_in(cudnnHandle_t handle, const float* x, const float* w, float* y, int n, int c, int side) {
  const convguard::tensor_descriptor image;
  const convguard::filter_descriptor filter;
  const convguard::convolution_descriptor window;
  CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(image, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, n, c, side, side));
  CONVGUARD_CHECK(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, c, c, 3, 3));
  CONVGUARD_CHECK(
      cudnnSetConvolution2dDescriptor(window, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  const float one = 1, zero = 0;
  CONVGUARD_CHECK(convguardConvolutionForward(handle, &one, image, x, filter, w, window,
                                              CUDNN_CONVOLUTION_FWD_ALGO_GEMM, nullptr, 0, &zero, image, y));
}
