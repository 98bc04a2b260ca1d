/* A program that knows only cuDNN, and makes a mistake on request. It checks its result by the definition.
 *
 *   plain none|workspace|algorithm|shape BETA        exits with 1 if a call fails, 3 if a number is wrong
 */
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { batch = 2, channels = 8, side = 12, out = side - 2 };

static float x[batch][channels][side][side], w[channels][channels][3][3];
static float before[batch][channels][out][out], after[batch][channels][out][out];

#define MUST(call) must((int)(call), #call)

static void must(int status, const char* call) {
  if (status == 0) return;
  printf("%s gave %d\n", call, status);
  exit(1);
}

/* Small integers, whose sums are exact in any order. */
static void* filled_on_device(float* host, size_t bytes) {
  static unsigned state = 1;
  void* device = NULL;
  for (size_t i = 0; i < bytes / sizeof(float); ++i) {
    state = state * 1664525 + 1013904223;
    host[i] = (float)(state >> 29) - 3;
  }
  MUST(cudaMalloc(&device, bytes));
  MUST(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice));
  return device;
}

static int count_wrong(float beta) {
  int wrong = 0;
  for (int i = 0; i < batch * channels * out * out; ++i) {
    const int column = i % out, row = i / out % out, k = i / (out * out) % channels,
              n = i / (out * out * channels);
    float error = beta * before[n][k][row][column] - after[n][k][row][column];
    for (int tap = 0; tap < channels * 9; ++tap) {
      const int s = tap % 3, r = tap / 3 % 3, c = tap / 9;
      error += x[n][c][row + r][column + s] * w[k][c][r][s];
    }
    wrong += !(error > -0.25F && error < 0.25F);
  }
  return wrong;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const char* mistake = argv[1];
  const float alpha = 1, beta = strtof(argv[2], NULL);
  const int rows = strcmp(mistake, "shape") == 0 ? out - 1 : out;
  cudnnConvolutionFwdAlgo_t algo = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  if (strcmp(mistake, "workspace") == 0) algo = CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING;
  if (strcmp(mistake, "algorithm") == 0) algo = CUDNN_CONVOLUTION_FWD_ALGO_DIRECT; /* never implemented */

  cudnnHandle_t handle;
  cudnnTensorDescriptor_t x_desc, y_desc;
  cudnnFilterDescriptor_t w_desc;
  cudnnConvolutionDescriptor_t conv;
  MUST(cudnnCreate(&handle));
  MUST(cudnnCreateTensorDescriptor(&x_desc));
  MUST(cudnnCreateTensorDescriptor(&y_desc));
  MUST(cudnnCreateFilterDescriptor(&w_desc));
  MUST(cudnnCreateConvolutionDescriptor(&conv));
  MUST(cudnnSetTensor4dDescriptor(x_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, batch, channels, side, side));
  MUST(cudnnSetTensor4dDescriptor(y_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, batch, channels, rows, out));
  MUST(cudnnSetFilter4dDescriptor(w_desc, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, channels, channels, 3, 3));
  MUST(cudnnSetConvolution2dDescriptor(conv, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));

  void* d_x = filled_on_device((float*)x, sizeof x);
  void* d_w = filled_on_device((float*)w, sizeof w);
  void* work = NULL;
  MUST(cudaMalloc(&work, 256));
  int status = 0;
  for (int round = 0; round < 3; ++round) { /* a first failure, and then a known one */
    void* d_y = filled_on_device((float*)before, sizeof before);
    status |= (int)cudnnConvolutionForward(handle, &alpha, x_desc, d_x, w_desc, d_w, conv, algo, work, 256,
                                           &beta, y_desc, d_y);
    MUST(cudaMemcpy(after, d_y, sizeof after, cudaMemcpyDeviceToHost));
    MUST(cudaFree(d_y));
    if (status == 0 && count_wrong(beta) != 0) return 3;
  }
  must(status, "cudnnConvolutionForward");
  MUST(cudaGetLastError());
  MUST(cudnnDestroy(handle));
  puts("right");
  return 0;
}
