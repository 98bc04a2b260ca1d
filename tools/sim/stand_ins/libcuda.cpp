// Stands in for libcuda.so.1. It has every name of the real driver, and passes each call to the preloaded
// simulator. Without the simulator it behaves as NVIDIA's stub does.
#include <cuda_runtime_api.h>

#include <cstdint>

// The driver's arguments are pointers and integers, each in a register or stack slot of its own, so one
// signature passes on any of them. cuTensorMapEncodeIm2colWide has the most.
using word = std::uintptr_t;
#define SIM_PARAMETERS                                                                                    \
  word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m, \
      word n, word o, word p

#define SIM_DRIVER_CALL(name)                                                    \
  extern "C" __attribute__((weak)) int convguard_sim_##name(SIM_PARAMETERS);     \
  extern "C" int name(SIM_PARAMETERS) {                                          \
    if (convguard_sim_##name == nullptr) return cudaErrorStubLibrary;            \
    return convguard_sim_##name(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p); \
  }
#include "driver_calls.inc"
