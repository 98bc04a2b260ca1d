// cudaDeviceProp as CUDA 10, 11 and 12 lay it out, for programs that were built with those.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string>

namespace sim {

/// The fields that the simulator leaves 0 are grouped.
struct common_properties {
  char name[256];
  cudaUUID_t uuid;
  char luid[12];
  std::size_t totalGlobalMem, sharedMemPerBlock;
  int regsPerBlock, warpSize;
  std::size_t memPitch;
  int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
  std::size_t totalConstMem;
  int major, minor;
  std::size_t texture_alignments[2];
  int deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated, canMapHostMemory, computeMode;
  int texture_and_surface_limits[40];
  std::size_t surfaceAlignment;
  int concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver, asyncEngineCount;
  int unifiedAddressing, memoryClockRate, memoryBusWidth;
};

struct cuda10_properties : common_properties {
  int l2CacheSize, maxThreadsPerMultiProcessor, streamPrioritiesSupported, l1_caches_supported[2];
  std::size_t sharedMemPerMultiprocessor;
  int regsPerMultiprocessor, managedMemory, board_and_host_features[5], concurrentManagedAccess;
  int preemption_and_pointer_features[2], cooperativeLaunch, cooperativeMultiDeviceLaunch;
  std::size_t sharedMemPerBlockOptin;
  int host_access_features[2];
};

struct cuda11_properties : common_properties {
  int l2CacheSize, persistingL2CacheMaxSize;
  int maxThreadsPerMultiProcessor, streamPrioritiesSupported, l1_caches_supported[2];
  std::size_t sharedMemPerMultiprocessor;
  int regsPerMultiprocessor, managedMemory, board_and_host_features[5], concurrentManagedAccess;
  int preemption_and_pointer_features[2], cooperativeLaunch, cooperativeMultiDeviceLaunch;
  std::size_t sharedMemPerBlockOptin;
  int host_access_features[2], maxBlocksPerMultiProcessor, accessPolicyMaxWindowSize;
  std::size_t reservedSharedMemPerBlock;
};

struct cuda12_properties : cuda11_properties {
  int interop_features[4], memoryPoolsSupported, later_features[71];
};

static_assert(sizeof(cuda10_properties) == 712 && sizeof(cuda11_properties) == 728 &&
              sizeof(cuda12_properties) == 1032);

/// The 16 bytes behind a text such as "GPU-51000000-0000-...".
cudaUUID_t uuid_bytes(const std::string& text);

}  // namespace sim
