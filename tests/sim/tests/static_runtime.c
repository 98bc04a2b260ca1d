/* Linked with the static CUDA runtime, and like many programs it does not check its calls. */
#include <cuda_runtime_api.h>

int main(void) {
  void* data = 0;
  cudaMalloc(&data, 1);
  return 0;
}
