// Starting cuDNN after the program has taken the card.
#include <thread>

#include "exec/support.hpp"

namespace sim_test {

TEST_CASE_METHOD(fresh, "cuDNN starts after the program has taken all that it was told is free", "[cache]") {
  const std::size_t taken = free_memory();
  allocate(taken - taken % (2 * mib));
  CHECK(free_memory() > 128 * mib);  // for libraries whose allocations the guard does not see
  CHECK(said_during(make_handle).empty());
  CHECK(gpu.live().allocations == 1);
  CHECK(gpu.live().handles == 1);
}

TEST_CASE_METHOD(fresh, "a program that allocates until it fails loses only what cuDNN needs",
                 "[all-memory]") {
  become([](sim::machine& setup) { setup.gpu = "t4"; });
  std::size_t taken = 0;
  for (const std::size_t step : {gib, 32 * mib, 2 * mib}) {
    for (void* block = nullptr; cudaMalloc(&block, step) == cudaSuccess; taken += step)
      CUDA_OK(cudaGetLastError());
    CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  }
  const sim::machine_status now = gpu.status();
  CHECK(now.devices[0].total_bytes - taken < now.setup.context_bytes + now.setup.handle_bytes + 2 * mib);
  cudnnHandle_t handle = nullptr;
  std::thread([&] { cudnnCreate(&handle); }).join();  // which has no CUDA context
  CHECK(handle != nullptr);
  CHECK(gpu.live().handles == 1);
  CHECK_THAT(said_during([&] { cudnnCreate(&handle); }), ContainsSubstring("empty_cache"));
}

TEST_CASE_METHOD(fresh, "a program that needs what is set aside gets it", "[needed]") {
  gpu.set_free(2 * gib);
  free_memory();
  const std::size_t all = gpu.status().devices[0].free_bytes + 256 * mib;
  void* block = nullptr;
  CUDA_OK(cudaMallocAsync(&block, all - 128 * mib, nullptr));
  CUDA_OK(cudaGetLastError());
  CHECK(cudaMalloc(&block, 120 * mib) == cudaErrorMemoryAllocation);  // cuDNN's handle is in the way
  CUDA_OK(cudaMalloc(&block, 120 * mib));
  CHECK(gpu.live().handles == 0);
}

TEST_CASE_METHOD(fresh, "cuDNN starts after the pool of cudaMallocAsync has taken the card", "[pool]") {
  become([](sim::machine& setup) { setup.gpu = "t4"; });
  cudaMemPool_t pool = nullptr;
  std::uint64_t keep_all = UINT64_MAX;
  CUDA_OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CUDA_OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
  std::vector<void*> blocks;
  for (void* block = nullptr; cudaMallocAsync(&block, 32 * mib, nullptr) == cudaSuccess;)
    blocks.push_back(block);
  for (void* block : blocks) CUDA_OK(cudaFreeAsync(block, nullptr));
  CHECK(gpu.status().devices[0].free_bytes < gpu.status().setup.handle_bytes);
  make_handle();
}

}  // namespace sim_test
