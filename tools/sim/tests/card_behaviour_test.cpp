// Where the simulator follows what is known of real cards.
#include <catch2/generators/catch_generators.hpp>

#include <thread>

#include "backend.hpp"

extern "C" cudaError_t cudaMemsetAsync_ptsz(void*, int, std::size_t, cudaStream_t);
extern "C" cudaError_t cudaMemcpy_ptds(void*, const void*, std::size_t, cudaMemcpyKind);
extern "C" cudaError_t cudaStreamGetId_ptsz(cudaStream_t, unsigned long long*);

namespace sim_test {

TEST_CASE_METHOD(fresh, "Winograd and FFT engines are ranked, and round as such engines do") {
  become([](auto& setup) { setup.gpu = "gtx1660ti"; });
  const auto [method, taps, least_error, most_error] = GENERATE(table<sim::method, int, float, float>({
      {sim::method::winograd, 3, 1e-6F, 1e-3F},
      {sim::method::winograd, 5, 1e-3F, 0.5F},
      {sim::method::fft, 3, 1e-7F, 1e-3F},
  }));
  layer l{{2, 4, 35, 19}, {6, 4, taps, taps}};
  l.pass = GENERATE(sim::direction::forward, sim::direction::backward_data, sim::direction::backward_filter);
  l.flip = GENERATE(false, true);
  CAPTURE(method, taps, l.pass, l.flip);
  gpu.remove_engines(sim::match{}.when([wanted = method](const auto& c) { return c.method != wanted; }));

  // A direct sum of these whole numbers is exact.
  const auto data = patterns(l);
  const floats got = prepared{l, data}.run(), exact = naive(l, data);
  float worst = 0;
  for (std::size_t i = 0; i < got.size(); ++i) worst = std::max(worst, std::fabs(got[i] - exact[i]));
  CHECK(gpu.counts().winograd_or_fft_launches == 1);
  CHECK(worst > least_error);
  CHECK(worst < most_error);
}

TEST_CASE_METHOD(fresh, "a pointer has no device address until the thread has a context") {
  char* const memory = allocate(8);
  cudaPointerAttributes before{}, after{};
  std::thread([&] {
    cudaPointerGetAttributes(&before, memory);
    cudaFree(nullptr);
    cudaPointerGetAttributes(&after, memory);
  }).join();
  CHECK(before.type == cudaMemoryTypeDevice);
  CHECK(before.devicePointer == nullptr);
  CHECK(after.devicePointer == memory);
}

TEST_CASE_METHOD(fresh, "an integrated GPU can allocate its page cache, and does not report it as free") {
  become([](auto& setup) {
    setup.gpu = "agx-orin";
    setup.free_bytes = 10 * mib;
    setup.page_cache_bytes = gib;
  });
  int integrated = 0;
  CUDA_OK(cudaDeviceGetAttribute(&integrated, cudaDevAttrIntegrated, 0));
  CHECK(integrated == 1);
  CHECK(free_memory() == 10 * mib);
  allocate(gib);
  void* more = nullptr;
  CHECK(cudaMalloc(&more, 12 * mib) == cudaErrorMemoryAllocation);
}

TEST_CASE_METHOD(fresh, "at a per-thread entry point, the null stream is the thread's own") {
  unsigned long long null_here = 0, own = 0, legacy = 0, null_afterwards = 0;
  CUDA_OK(cudaStreamGetId_ptsz(nullptr, &null_here));
  CUDA_OK(cudaStreamGetId(cudaStreamPerThread, &own));
  CUDA_OK(cudaStreamGetId_ptsz(cudaStreamLegacy, &legacy));
  CUDA_OK(cudaStreamGetId(nullptr, &null_afterwards));
  CHECK(null_here == own);
  CHECK(null_afterwards == legacy);
  CHECK(own != legacy);

  char* const memory = allocate(1);
  char seen = 0;
  CUDA_OK(cudaMemsetAsync_ptsz(memory, 7, 1, nullptr));
  CUDA_OK(cudaMemcpy_ptds(&seen, memory, 1, cudaMemcpyDeviceToHost));
  CHECK(seen == 7);
}

}  // namespace sim_test
