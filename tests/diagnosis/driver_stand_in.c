// Plays a driver that is installed and does not start, and its NVML, under the real CUDA runtime and cuDNN.
// Every call of the driver gives STAND_IN_STATUS. NVML counts one GPU, which STAND_IN_GPU=mig puts in MIG
// mode without an instance, and STAND_IN_GPU=lost takes off the bus. STAND_IN_GPU=unloaded leaves NVML
// without a kernel module.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void (*function)(void);

static int fails(void) {
  const char* status = getenv("STAND_IN_STATUS");
  return status != NULL ? atoi(status) : 999;
}

static int gpu_is(const char* state) {
  const char* wanted = getenv("STAND_IN_GPU");
  return wanted != NULL && strcmp(wanted, state) == 0;
}

int cuInit(unsigned flags) { return flags == 0 ? fails() : 1; }
int cuDriverGetVersion(int* version) { return *version = STAND_IN_CUDA_VERSION, 0; }

int cuGetProcAddress_v2(const char* name, function* found, int version, unsigned long long flags,
                        int* outcome) {
  (void)version, (void)flags;
  *found = strcmp(name, "cuDriverGetVersion") == 0 ? (function)cuDriverGetVersion
           : strcmp(name, "cuGetProcAddress") == 0 ? (function)cuGetProcAddress_v2
                                                   : (function)fails;
  if (outcome != NULL) *outcome = 0;
  return 0;
}

static char the_gpu;

int nvmlInit_v2(void) { return gpu_is("unloaded") ? 9 : 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 1, 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return snprintf(text, size, "580.65.06"), 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** gpu) {
  *gpu = &the_gpu;
  return index != 0 ? 2 : gpu_is("lost") ? 15 : 0;
}

int nvmlDeviceGetMigMode(void* gpu, unsigned* mode, unsigned* pending) {
  *mode = *pending = gpu_is("mig") ? 1 : 0;
  return gpu == &the_gpu ? 0 : 2;
}
