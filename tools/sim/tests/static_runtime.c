/* Linked with the static CUDA runtime, and like many programs it does not check its calls. */
#include <cuda_runtime_api.h>
#include <stdio.h>

int main(void) {
  void* data = 0;
  unsigned char byte = 0;
  struct cudaDeviceProp properties = {0};
  cudaMalloc(&data, 1);
  cudaMemset(data, 42, 1);
  cudaMemcpy(&byte, data, 1, cudaMemcpyDeviceToHost);
  cudaGetDeviceProperties(&properties, 0);
  printf("%d from compute capability %d.%d\n", byte, properties.major, properties.minor);
  return 0;
}
