/* A convolution whose algorithm is refused, from C. */
#include <convguard/compat.h>

int main(void) {
  const float one = 1, zero = 0, values[] = {1, 2, 10, 1};
  float result = 0, *memory = NULL;
  cudnnHandle_t handle = NULL;
  cudnnTensorDescriptor_t x = NULL, y = NULL;
  cudnnFilterDescriptor_t w = NULL;
  cudnnConvolutionDescriptor_t window = NULL;
  if (convguardCreate(&handle) || cudaMalloc((void**)&memory, 5 * sizeof(float)) ||
      cudaMemcpy(memory, values, sizeof values, cudaMemcpyHostToDevice) || cudnnCreateTensorDescriptor(&x) ||
      cudnnCreateTensorDescriptor(&y) || cudnnCreateFilterDescriptor(&w) ||
      cudnnCreateConvolutionDescriptor(&window) ||
      cudnnSetTensor4dDescriptor(x, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, 2) ||
      cudnnSetTensor4dDescriptor(y, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, 1) ||
      cudnnSetFilter4dDescriptor(w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 1, 2) ||
      cudnnSetConvolution2dDescriptor(window, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT))
    return 2;
  if (convguardConvolutionForward(handle, &one, x, memory, w, memory + 2, window,
                                  CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, NULL, 0, &zero, y, memory + 4) ||
      cudaMemcpy(&result, memory + 4, sizeof result, cudaMemcpyDeviceToHost) || convguardDestroy(handle))
    return 3;
  return result > 11.99F && result < 12.01F ? 0 : 1;
}
