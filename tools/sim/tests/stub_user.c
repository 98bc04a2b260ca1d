/* Linked with cudnn_stub.c, and with nothing of NVIDIA's. */
#include <stdio.h>

int cudnnCreate(void** handle);

int main(void) {
  void* handle = 0;
  printf("cudnnCreate gives %d\n", cudnnCreate(&handle));
  return 0;
}
