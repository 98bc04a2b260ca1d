// Device memory under the guard, and starting cuDNN after the program has taken the card.
#include <dlfcn.h>

#include "exec/support.hpp"

namespace sim_test {
namespace {

std::size_t truly_free() { return sim::control().status().devices[0].free_bytes; }

/// Takes a pool as TensorFlow does, through a module of that name: a tenth less after each refusal.
std::size_t take_pool(std::size_t bytes, std::size_t least = 0) {
  void* const module = dlopen(TENSORFLOW_STAND_IN, RTLD_LAZY);
  REQUIRE(module != nullptr);
  const auto allocate_pool = reinterpret_cast<int (*)(std::size_t)>(dlsym(module, "allocate_pool"));
  for (; bytes >= least; bytes = bytes / 10 * 9) {
    if (allocate_pool(bytes) == 0) return bytes;
  }
  return 0;
}

}  // namespace

TEST_CASE_METHOD(fresh, "all free memory is the program's, at the first time of asking", "[memory]") {
  const bool is_integrated = GENERATE(false, true);
  become([=](sim::machine& setup) {
    setup.gpu = is_integrated ? "agx-orin" : "t4";
    setup.free_bytes = gib;
    setup.page_cache_bytes = is_integrated ? gib : 0;
  });
  allocate(2 * mib);
  CHECK(free_memory() == truly_free());
  const std::size_t all = free_memory() + (is_integrated ? gib : 0);
  void* block = nullptr;
  std::size_t pitch = 0;
  const int way = GENERATE(0, 1, 2);
  CUDA_OK(way == 0   ? cudaMalloc(&block, all)
          : way == 1 ? cudaMallocAsync(&block, all, nullptr)
                     : cudaMallocPitch(&block, &pitch, mib, all / mib));
  CHECK(gpu.live().allocations == 2);
  CHECK(gpu.live().handles == 0);
}

TEST_CASE_METHOD(fresh, "TensorFlow's pool is refused only if cuDNN could not start beside it",
                 "[tensorflow]") {
  const std::size_t handle_bytes = GENERATE(16 * mib, 300 * mib);
  become([=](sim::machine& setup) {
    setup.free_bytes = gib;
    setup.handle_bytes = handle_bytes;
  });
  const std::size_t wanted = free_memory() - 32 * mib;
  std::size_t taken = 0;
  const std::string said = said_during([&] { taken = take_pool(wanted); });
  CHECK((taken == wanted) == (handle_bytes < 32 * mib));
  CHECK(said.empty() == (taken == wanted));
  CHECK(gpu.live().handles == 0);
  CHECK(truly_free() >= handle_bytes);
  if (taken < wanted) CHECK(truly_free() < handle_bytes + taken / 9 + 2 * mib);
}

TEST_CASE_METHOD(fresh, "a pool that TensorFlow cannot do without is granted", "[tensorflow]") {
  gpu.set_free(gib);
  const std::size_t wanted = free_memory() - 2 * mib;
  said_during([&] { CHECK(take_pool(wanted, wanted) == 0); });
  CHECK(take_pool(wanted, wanted) == wanted);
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
  CHECK(truly_free() < gpu.status().setup.handle_bytes);
  CHECK_THAT(said_during(make_handle), ContainsSubstring("unused memory was released"));
}

}  // namespace sim_test
