// cudaGetDeviceProperties, whose result has another layout in each major version of CUDA.
#include "cuda/properties.hpp"

#include <algorithm>
#include <cstdio>
#include <type_traits>

#include "core/unsimulated.hpp"
#include "cuda/entry.hpp"
#include "loader/libraries.hpp"

namespace sim {

namespace {

template <class Properties>
cudaError_t tell_properties(void* result, int ordinal) {
  return cuda_call(call::cudaGetDeviceProperties, [&](world& w) {
    require(result != nullptr);
    auto status = w.describe_ordinal(ordinal);
    auto& known = status.attributes;
    const auto size = [&](int attribute) { return static_cast<std::size_t>(known[attribute]); };
    auto& p = *static_cast<Properties*>(result) = {};
    std::snprintf(p.name, sizeof p.name, "%s", status.name.c_str());
    p.uuid = uuid_bytes(status.uuid);
    p.totalGlobalMem = status.total_bytes;
    p.totalConstMem = size(cudaDevAttrTotalConstantMemory);
    p.major = known[cudaDevAttrComputeCapabilityMajor];
    p.minor = known[cudaDevAttrComputeCapabilityMinor];
    p.multiProcessorCount = known[cudaDevAttrMultiProcessorCount];
    p.warpSize = known[cudaDevAttrWarpSize];
    p.regsPerBlock = known[cudaDevAttrMaxRegistersPerBlock];
    p.regsPerMultiprocessor = known[cudaDevAttrMaxRegistersPerMultiprocessor];
    p.maxThreadsPerBlock = known[cudaDevAttrMaxThreadsPerBlock];
    p.maxThreadsPerMultiProcessor = known[cudaDevAttrMaxThreadsPerMultiProcessor];
    for (int axis = 0; axis < 3; ++axis) {
      p.maxThreadsDim[axis] = known[cudaDevAttrMaxBlockDimX + axis];
      p.maxGridSize[axis] = known[cudaDevAttrMaxGridDimX + axis];
    }
    p.sharedMemPerBlock = size(cudaDevAttrMaxSharedMemoryPerBlock);
    p.sharedMemPerBlockOptin = size(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    p.sharedMemPerMultiprocessor = size(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    p.memPitch = size(cudaDevAttrMaxPitch);
    p.memoryBusWidth = known[cudaDevAttrGlobalMemoryBusWidth];
    p.l2CacheSize = known[cudaDevAttrL2CacheSize];
    p.integrated = known[cudaDevAttrIntegrated];
    p.pciBusID = known[cudaDevAttrPciBusId];
    p.cooperativeLaunch = known[cudaDevAttrCooperativeLaunch];
    p.unifiedAddressing = p.managedMemory = p.concurrentManagedAccess = 1;
    p.canMapHostMemory = p.concurrentKernels = 1;
    if constexpr (!std::is_same_v<Properties, cuda10_properties>) {
      p.maxBlocksPerMultiProcessor = known[cudaDevAttrMaxBlocksPerMultiprocessor];
      p.reservedSharedMemPerBlock = size(cudaDevAttrReservedSharedMemoryPerBlock);
      if constexpr (!std::is_same_v<Properties, cuda11_properties>)
        p.memoryPoolsSupported = known[cudaDevAttrMemoryPoolsSupported];
    }
    if constexpr (std::is_base_of_v<common_properties, Properties>) {
      p.clockRate = known[cudaDevAttrClockRate];
      p.memoryClockRate = known[cudaDevAttrMemoryClockRate];
      p.computeMode = known[cudaDevAttrComputeMode];
    }
  });
}

}  // namespace

cudaUUID_t uuid_bytes(const std::string& text) {
  auto digits = text.substr(4);
  digits.erase(std::remove(digits.begin(), digits.end(), '-'), digits.end());
  cudaUUID_t uuid{};
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    uuid.bytes[i] = static_cast<char>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
  }
  return uuid;
}

// The symbols are named by label, because CUDA 12's header turns the one name into the other.
SIM_EXPORT cudaError_t properties_v2(void* result, int ordinal) __asm__("cudaGetDeviceProperties_v2");
SIM_EXPORT cudaError_t properties(void* result, int ordinal) __asm__("cudaGetDeviceProperties");

cudaError_t properties_v2(void* result, int ordinal) {
  return tell_properties<cuda12_properties>(result, ordinal);
}

// CUDA 13 took the bare name back from CUDA 11.
cudaError_t properties(void* result, int ordinal) {
  const int major = runtime_major();
  if (major == 10) return tell_properties<cuda10_properties>(result, ordinal);
  if (major == 11 || major == 12) return tell_properties<cuda11_properties>(result, ordinal);
  if (major != CUDART_VERSION / 1000)
    end_unsimulated("cudaGetDeviceProperties of CUDA " + std::to_string(major) + " is not simulated");
  return tell_properties<cudaDeviceProp>(result, ordinal);
}

}  // namespace sim
