// Devices, errors and memory.
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/generators/catch_generators.hpp>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <thread>

#include "support.hpp"

namespace sim_test {

TEST_CASE_METHOD(fresh, "the host cannot read device memory") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  // The kernel reports the bad address where a read by this process would crash.
  CHECK(write(ends[1], allocate(16), 16) == -1);
  CHECK(errno == EFAULT);
  close(ends[0]);
  close(ends[1]);
}

TEST_CASE_METHOD(fresh, "fresh memory is garbage, and a copy changes only its own rows") {
  char* const memory = allocate(6 * sizeof(float));
  CHECK(all_nan(download(memory, 6)));
  const floats rows{1, 2, 3, 4};
  CUDA_OK(cudaMemcpy2D(memory, 12, rows.data(), 8, 8, 2, cudaMemcpyDefault));
  CHECK(gpu.unwritten_bytes(memory, 24) == 8);
  CUDA_OK(cudaMemset2DAsync(memory + 8, 12, 0, 4, 2));
  CHECK(download(memory, 6) == floats{1, 2, 0, 3, 4, 0});
}

TEST_CASE_METHOD(fresh, "copies and frees are checked") {
  char* const memory = allocate(16);
  std::array<char, 32> host{};
  CHECK(cudaMemcpy(memory + 1, host.data(), 16, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  CHECK(cudaMemcpy(memory, host.data(), 16, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  CHECK(cudaMemset(host.data(), 0, 16) == cudaErrorInvalidValue);
  CHECK(cudaFree(memory + 1) == cudaErrorInvalidValue);
  CHECK(cudaFreeHost(memory) == cudaErrorInvalidValue);
  CUDA_OK(cudaFree(memory));
  CHECK(cudaFree(memory) == cudaErrorInvalidValue);
  CHECK(cudaMemset(memory, 0, 1) == cudaErrorInvalidValue);
  CHECK(faults() == kinds{"out-of-bounds", "wrong-direction", "host-pointer", "bad-free", "bad-free",
                          "bad-free", "dead-memory"});
}

TEST_CASE_METHOD(fresh, "pointers tell their kind") {
  void *pinned = nullptr, *managed = nullptr;
  CUDA_OK(cudaMallocHost(&pinned, 8));
  CUDA_OK(cudaMallocManaged(&managed, 8));
  const auto type_of = [](const void* address) {
    cudaPointerAttributes found{};
    CUDA_OK(cudaPointerGetAttributes(&found, address));
    CHECK(found.devicePointer == (found.type == cudaMemoryTypeUnregistered ? nullptr : address));
    return found.type;
  };
  CHECK(type_of(allocate(8) + 7) == cudaMemoryTypeDevice);
  CHECK(type_of(pinned) == cudaMemoryTypeHost);
  CHECK(type_of(managed) == cudaMemoryTypeManaged);
  CHECK(type_of(&pinned) == cudaMemoryTypeUnregistered);
}

TEST_CASE_METHOD(fresh, "memory runs out where the holders leave off, and the error is this thread's") {
  become([](auto& setup) {
    setup.gpu = "gtx1660ti";
    setup.holders = {{2211, "python3", 5011 * mib}};
  });
  CHECK(free_memory() == 613 * mib);
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, 614 * mib) == cudaErrorMemoryAllocation);
  CUDA_OK(cudaMalloc(&memory, 612 * mib));
  cudaError_t elsewhere = cudaErrorUnknown;
  std::thread{[&] { elsewhere = cudaGetLastError(); }}.join();
  CHECK(elsewhere == cudaSuccess);
  CHECK(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaSuccess);
  gpu.set_holders({});
  CHECK(free_memory() == 5012 * mib);
}

TEST_CASE_METHOD(fresh, "a sticky error never clears, but objects can still be released") {
  char* const memory = allocate(8);
  gpu.raise_sticky(cudaErrorAssert);
  CHECK(cudaGetLastError() == cudaErrorAssert);
  CHECK(cudaMemset(memory, 0, 8) == cudaErrorAssert);
  CHECK(cudaFree(memory) == cudaErrorAssert);
  CHECK(gpu.live().total() == 0);
  CUDA_OK(cudaDeviceReset());
  CHECK(cudaDeviceSynchronize() == cudaErrorAssert);
}

TEST_CASE_METHOD(fresh, "each broken installation gives CUDA's own error") {
  const auto error_with = [&](auto change) {
    become(change);
    return cudaFree(nullptr);
  };
  CHECK(error_with([](auto& m) { m.driver = sim::driver_state::none; }) == cudaErrorInsufficientDriver);
  CHECK(error_with([](auto& m) { m.driver = sim::driver_state::stub; }) == cudaErrorStubLibrary);
  CHECK(error_with([](auto& m) { m.driver = sim::driver_state::mismatch; }) == cudaErrorSystemDriverMismatch);
  CHECK(error_with([](auto& m) { m.driver_cuda = 10010; }) == cudaErrorInsufficientDriver);
  CHECK(error_with([](auto& m) { m.devices = 0; }) == cudaErrorNoDevice);
  CHECK(error_with([](auto& m) { m.busy = true; }) == cudaErrorDevicesUnavailable);
  CHECK_THROWS_AS(become([](auto& m) { m.gpu = "no such card"; }), std::invalid_argument);
}

TEST_CASE_METHOD(fresh, "CUDA_VISIBLE_DEVICES counts up to its first bad entry") {
  const auto [list, expected] = GENERATE(table<std::string, std::vector<int>>(
      {{"2,0", {2, 0}}, {"1,7,0", {1}}, {"", {}}, {"-1", {}}, {"first", {}}, {"GPU-51000002", {2}}}));
  setenv("CUDA_VISIBLE_DEVICES", list.c_str(), 1);
  become([](auto& setup) { setup.devices = 3; });
  int devices = -1;
  CHECK(cudaGetDeviceCount(&devices) == (expected.empty() ? cudaErrorNoDevice : cudaSuccess));
  CHECK(static_cast<std::size_t>(devices) == expected.size());
  CHECK(gpu.status().visible == expected);
  unsetenv("CUDA_VISIBLE_DEVICES");
}

#if CUDART_VERSION >= 12050
TEST_CASE_METHOD(fresh, "a device reset takes the context and all in it, but leaves pools") {
  const auto entry = [](const char* name) {
    void* function = nullptr;
    CUDA_OK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
    return function;
  };
  const auto get_current = reinterpret_cast<int (*)(void**)>(entry("cuCtxGetCurrent"));
  const auto get_id = reinterpret_cast<int (*)(void*, unsigned long long*)>(entry("cuCtxGetId"));
  const auto before = free_memory();
  auto* const stream = make_stream();
  auto* const event = record(stream);
  auto* const handle = make_handle();
  void *memory = allocate(8), *pooled = nullptr, *context = nullptr;
  CUDA_OK(cudaMallocAsync(&pooled, 8, stream));
  unsigned long long first = 0, second = 0;
  REQUIRE(get_current(&context) == 0);
  REQUIRE(get_id(context, &first) == 0);

  CUDA_OK(cudaDeviceReset());
  CHECK(get_id(context, &second) == cudaErrorContextIsDestroyed);
  CUDA_OK(cudaFreeAsync(pooled, nullptr));
  CUDA_OK(cudaDeviceSynchronize());
  CHECK(free_memory() == before);
  CHECK(get_id(context, &second) == 0);
  CHECK(second != first);

  CHECK(cudaStreamSynchronize(stream) != cudaSuccess);
  CHECK(cudaEventDestroy(event) != cudaSuccess);
  CHECK(cudnnDestroy(handle) != CUDNN_STATUS_SUCCESS);
  CHECK(cudaFree(memory) != cudaSuccess);
  CHECK(faults() == kinds{"dead-object", "dead-object", "dead-object", "bad-free"});
}
#endif

TEST_CASE_METHOD(fresh, "what outlives a reset of the simulator may be destroyed but not used") {
  auto* const stream = make_stream();
  char* const memory = allocate(8);
  CHECK(gpu.live().total() == 2);
  gpu.reset();
  CHECK(gpu.live().total() == 0);
  CHECK(cudaStreamQuery(stream) == cudaErrorInvalidResourceHandle);
  CUDA_OK(cudaStreamDestroy(stream));
  CUDA_OK(cudaFree(memory));
  CHECK(faults() == kinds{"dead-object"});
}

TEST_CASE_METHOD(fresh, "a forked child can use CUDA only if its parent has not") {
  const auto holds_in_child = [](auto test) {
    const pid_t child = fork();
    if (child == 0) _exit(test() ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  };
  CHECK(holds_in_child([] { return cudaDeviceSynchronize() == cudaSuccess; }));
  auto* const stream = make_stream();
  CHECK(holds_in_child(
      [&] { return cudaDeviceSynchronize() == cudaErrorInitializationError && faults().empty(); }));
  CHECK(holds_in_child(
      [&] { return cudaStreamDestroy(stream) != cudaSuccess && faults() == kinds{"inherited"}; }));
}

TEST_CASE_METHOD(fresh, "a pool grows in chunks, uses freed memory again, and shrinks only after a wait") {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t pool = nullptr;
  CUDA_OK(cudaMemPoolCreate(&pool, &properties));
  const auto figure = [&](cudaMemPoolAttr which) {
    std::uint64_t bytes = 0;
    CUDA_OK(cudaMemPoolGetAttribute(pool, which, &bytes));
    return bytes / mib;
  };
  std::uint64_t threshold = 32 * mib;
  CUDA_OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  const auto before = free_memory();
  auto* const stream = make_stream();
  for (int i = 0; i < 3; ++i) {
    void* memory = nullptr;
    CUDA_OK(cudaMallocFromPoolAsync(&memory, 40 * mib, pool, stream));
    CUDA_OK(cudaFreeAsync(memory, stream));
  }
  CUDA_OK(cudaMemPoolTrimTo(pool, 0));
  CHECK(before - free_memory() == 64 * mib);
  CHECK(figure(cudaMemPoolAttrUsedMemCurrent) == 0);
  CHECK(figure(cudaMemPoolAttrUsedMemHigh) == 40);
  CUDA_OK(cudaStreamSynchronize(stream));
  CHECK(figure(cudaMemPoolAttrReservedMemCurrent) == 32);
  CUDA_OK(cudaMemPoolTrimTo(pool, 0));
  CHECK(free_memory() == before);
  CHECK(figure(cudaMemPoolAttrReservedMemHigh) == 64);

  become([](auto& setup) { setup.memory_pools = false; });
  CHECK(cudaMemPoolCreate(&pool, &properties) == cudaErrorNotSupported);
}

}  // namespace sim_test
