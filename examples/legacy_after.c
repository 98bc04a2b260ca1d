/* A cuDNN program in C with a common flaw: it sizes its workspace for the first batch, and a larger one
 * follows. legacy_before.c stops there and legacy_after.c finishes; `diff` shows all that it took. */
#include <convguard/compat.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
  channels = 16,
  side = 32,
  most = 8,
  inputs = channels * side * side,
  weights = channels * channels * 9
};

static void fail(const char* why) {
  fprintf(stderr, "%s\n", why);
  exit(1);
}

static void check_cuda(cudaError_t error) {
  if (error != cudaSuccess) fail(cudaGetErrorString(error));
}

static void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) fail(cudnnGetErrorString(status));
}

static float* ones_on_device(size_t count) {
  static float ones[most * inputs];
  void* data = NULL;
  for (size_t i = 0; i < count; ++i) ones[i] = 1;
  check_cuda(cudaMalloc(&data, count * sizeof(float)));
  check_cuda(cudaMemcpy(data, ones, count * sizeof(float), cudaMemcpyHostToDevice));
  return data;
}

int main(void) {
  const cudnnConvolutionFwdAlgo_t algo = CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING;
  const float one = 1, zero = 0;
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t io; /* input and output have one shape */
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t conv;
  check(convguardCreate(&handle));
  check(cudnnCreateTensorDescriptor(&io));
  check(cudnnCreateFilterDescriptor(&filter));
  check(cudnnCreateConvolutionDescriptor(&conv));
  check(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, channels, channels, 3, 3));
  check(cudnnSetConvolution2dDescriptor(conv, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));

  float* x = ones_on_device((size_t)most * inputs);
  float* y = ones_on_device((size_t)most * inputs);
  float* w = ones_on_device(weights);
  void* work = NULL;
  size_t size = 0;
  for (int batch = 1; batch <= most; batch *= most) {
    check(cudnnSetTensor4dDescriptor(io, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, batch, channels, side, side));
    if (batch == 1) {
      check(cudnnGetConvolutionForwardWorkspaceSize(handle, io, filter, conv, io, algo, &size));
      check_cuda(cudaMalloc(&work, size));
    }
    check(convguardConvolutionForward(handle, &one, io, x, filter, w, conv, algo, work, size, &zero, io, y));

    float corner = 0; /* of the last image: it sees four positions in each channel */
    check_cuda(cudaMemcpy(&corner, y + (size_t)batch * inputs - 1, sizeof corner, cudaMemcpyDeviceToHost));
    printf("batch %d: the last output is %g\n", batch, corner);
    if (corner < 4 * channels - 0.1 || corner > 4 * channels + 0.1) fail("that is wrong");
  }

  check_cuda(cudaFree(work));
  check_cuda(cudaFree(w));
  check_cuda(cudaFree(y));
  check_cuda(cudaFree(x));
  check(cudnnDestroyConvolutionDescriptor(conv));
  check(cudnnDestroyFilterDescriptor(filter));
  check(cudnnDestroyTensorDescriptor(io));
  check(convguardDestroy(handle));
  return 0;
}
