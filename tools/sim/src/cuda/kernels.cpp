#include "cuda/kernels.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <utility>

#include "core/queue.hpp"
#include "cuda/entry.hpp"
#include "cuda/fat_binaries.hpp"

namespace sim {

namespace {

// What <<<...>>> gives. A kernel's arguments may launch kernels in turn, so these nest.
struct launch_configuration {
  std::array<unsigned, 3> grid, block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::array<launch_configuration, 16> configurations;
thread_local std::size_t configuration_count = 0;

bool fits(const world& w, dim3 size, int first_limit) {
  const auto within = [&](unsigned count, int axis) {
    return count != 0 && count <= static_cast<unsigned>(w.gpu.attributes.at(first_limit + axis));
  };
  return within(size.x, 0) && within(size.y, 1) && within(size.z, 2);
}

void announce_empty_kernels() {
  static bool announced = false;
  if (std::exchange(announced, true)) return;
  std::fputs(
      "convguard-sim: the program's own GPU kernels do not run, so whatever they compute is wrong "
      "(in a framework: biases, activations, sums, matrix products, changes of type or layout). "
      "Only copies and cuDNN's calls are computed.\n",
      stderr);
}

cudaError_t tell_occupancy(int* blocks, int threads) {
  return cuda_call(call::cudaOccupancyMaxActiveBlocksPerMultiprocessor, [&](world& w) {
    require(blocks != nullptr && threads > 0);
    // An empty kernel is limited by its threads alone.
    *blocks = std::min(w.gpu.attributes.at(cudaDevAttrMaxThreadsPerMultiProcessor) / threads,
                       w.gpu.attributes.at(cudaDevAttrMaxBlocksPerMultiprocessor));
  });
}

}  // namespace

cudaError_t launch_empty_kernel(const void* kernel, dim3 grid, dim3 block, cudaStream_t stream) {
  // Outside the world's lock, since it takes the loader's.
  const int capability = locked_world {
    } -> gpu.compute_capability;
  const bool has_code = has_code_for(kernel, capability);
  return cuda_call(call::cudaLaunchKernel, [&](world& w) {
    require(has_code, cudaErrorNoKernelImageForDevice);
    const auto most_threads = static_cast<unsigned>(w.gpu.attributes.at(cudaDevAttrMaxThreadsPerBlock));
    require(fits(w, grid, cudaDevAttrMaxGridDimX) && fits(w, block, cudaDevAttrMaxBlockDimX) &&
                block.x * block.y * block.z <= most_threads,
            cudaErrorInvalidConfiguration);
    submit(w, find_stream(w, stream), {w.current_call, {}, [] {}, 0.002});
    announce_empty_kernels();
  });
}

void* code_token() {
  static char never_read = 0;
  return &never_read;
}

SIM_EXPORT cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, std::size_t,
                                        cudaStream_t stream) {
  return launch_empty_kernel(kernel, grid, block, stream);
}

SIM_EXPORT cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void**,
                                                   std::size_t, cudaStream_t stream) {
  return launch_empty_kernel(kernel, grid, block, stream);
}

SIM_EXPORT cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* kernel, void**) {
  return how != nullptr ? launch_empty_kernel(kernel, how->gridDim, how->blockDim, how->stream)
                        : cudaErrorInvalidValue;
}

// The next five are what nvcc makes of <<<...>>>.
SIM_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes,
                                                cudaStream_t stream) {
  if (configuration_count == configurations.size()) return cudaErrorInvalidConfiguration;
  configurations[configuration_count++] = {
      {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes, stream};
  return cudaSuccess;
}

SIM_EXPORT cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes,
                                                  cudaStream_t* stream) {
  if (configuration_count == 0) return cudaErrorMissingConfiguration;
  const auto& top = configurations[--configuration_count];
  *grid = {top.grid[0], top.grid[1], top.grid[2]};
  *block = {top.block[0], top.block[1], top.block[2]};
  *shared_bytes = top.shared_bytes;
  *stream = top.stream;
  return cudaSuccess;
}

SIM_EXPORT cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return cudaSuccess;
}

SIM_EXPORT cudaError_t __cudaLaunchKernel(void* kernel, dim3 grid, dim3 block, void**, std::size_t,
                                          cudaStream_t stream) {
  return launch_empty_kernel(kernel, grid, block, stream);
}

SIM_EXPORT cudaError_t __cudaLaunchKernel_ptsz(void* kernel, dim3 grid, dim3 block, void**, std::size_t,
                                               cudaStream_t stream) {
  return launch_empty_kernel(kernel, grid, block, stream != nullptr ? stream : cudaStreamPerThread);
}

SIM_EXPORT cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void*) {
  if (function == nullptr) return cudaErrorInvalidValue;
  *function = static_cast<cudaFunction_t>(code_token());
  return cudaSuccess;
}

SIM_EXPORT cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  return cuda_call(call::cudaFuncGetAttributes, [&](world& w) {
    require(attributes != nullptr);
    // CUDA 11's structure ends here.
    std::memset(attributes, 0, offsetof(cudaFuncAttributes, clusterDimMustBeSet));
    attributes->maxThreadsPerBlock = w.gpu.attributes.at(cudaDevAttrMaxThreadsPerBlock);
    attributes->maxDynamicSharedSizeBytes = w.gpu.attributes.at(cudaDevAttrMaxSharedMemoryPerBlock);
    attributes->ptxVersion = attributes->binaryVersion = w.gpu.compute_capability;
  });
}

SIM_EXPORT cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) {
  return cuda_call(call::cudaFuncSetAttribute, [](world&) {});
}

SIM_EXPORT cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int threads,
                                                                     std::size_t) {
  return tell_occupancy(blocks, threads);
}

SIM_EXPORT cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*,
                                                                              int threads, std::size_t,
                                                                              unsigned) {
  return tell_occupancy(blocks, threads);
}

}  // namespace sim
