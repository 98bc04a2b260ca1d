// The driver's API, which shares its state with the runtime.
#include <catch2/generators/catch_generators.hpp>

#include <thread>

#include "programs.hpp"

namespace sim_test {

namespace {

template <class... Arguments>
int call_at(void* function, Arguments... arguments) {
  REQUIRE(function != nullptr);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

void* primary_context(int device) {
  void* context = nullptr;
  REQUIRE(driver("cuInit", 0U) == 0);
  REQUIRE(driver("cuDevicePrimaryCtxRetain", &context, device) == 0);
  return context;
}

void* driver_function(const char* name, int version) {
  void* function = nullptr;
  int result = -1;
  REQUIRE(driver("cuGetProcAddress_v2", name, &function, version, std::uint64_t{0}, &result) == 0);
  CHECK(result == (function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound));
  return function;
}

}  // namespace

TEST_CASE_METHOD(fresh, "the driver allocates only after cuInit, and with a current context") {
  void* address = nullptr;
  CHECK(driver("cuMemAlloc_v2", &address, mib) == cudaErrorInitializationError);
  void* const context = primary_context(0);
  CHECK(driver("cuMemAlloc_v2", &address, mib) == cudaErrorDeviceUninitialized);
  REQUIRE(driver("cuCtxSetCurrent", context) == 0);
  CHECK(driver("cuMemAlloc_v2", &address, mib) == 0);
  CHECK(driver("cuMemAlloc_v2", &address, 1024 * gib) == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE_METHOD(fresh, "the driver's current context is the runtime's current device") {
  become([](auto& setup) { setup.devices = 2; });
  CUDA_OK(cudaSetDevice(0));
  REQUIRE(driver("cuCtxPushCurrent_v2", primary_context(1)) == 0);
  int device = -1;
  CUDA_OK(cudaGetDevice(&device));
  CHECK(device == 1);

  void* context = nullptr;
  REQUIRE(driver("cuCtxPopCurrent_v2", &context) == 0);
  CHECK(context == primary_context(1));
  REQUIRE(driver("cuCtxGetCurrent", &context) == 0);
  CHECK(context == primary_context(0));
  std::thread{[&] { driver("cuCtxGetCurrent", &context); }}.join();
  CHECK(context == nullptr);
}

TEST_CASE_METHOD(fresh, "the driver and the runtime share memory and streams") {
  auto* const stream = make_stream();
  float* const from = upload(floats{1, 2, 3});
  float* to = nullptr;
  REQUIRE(driver("cuMemAlloc_v2", &to, 4 * sizeof(float)) == 0);
  constexpr unsigned minus_two = 0xC000'0000;
  CHECK(driver("cuMemsetD32Async", to, minus_two, std::size_t{4}, stream) == 0);
  CHECK(driver("cuMemcpyDtoDAsync_v2", to, from, 3 * sizeof(float), stream) == 0);
  CHECK(driver("cuStreamSynchronize", stream) == 0);
  CHECK(download(to, 4) == floats{1, 2, 3, -2});
  CUDA_OK(cudaFree(to));
}

TEST_CASE_METHOD(fresh, "misuse of the driver is a fault too") {
  char* const address = allocate(8);
  CHECK(driver("cuMemsetD8_v2", address, 0, std::size_t{9}) != 0);
  CHECK(driver("cuMemFree_v2", address + 1) != 0);
  CHECK(faults() == kinds{"out-of-bounds", "bad-free"});

  for (int i = 0; i < 2; ++i)
    CHECK(driver("cuMemsetD8Async", address, i, std::size_t{8}, make_stream()) == 0);
  CHECK(faults() == kinds{"race"});
}

TEST_CASE_METHOD(fresh, "the driver's host function runs without being waited for") {
  bool ran = false;
  const cudaHostFn_t note = [](void* flag) { *static_cast<bool*>(flag) = true; };
  CHECK(driver("cuLaunchHostFunc", make_stream(), note, &ran) == 0);
  CHECK(ran);
}

TEST_CASE_METHOD(fresh, "physical memory is held until it is both released and unmapped") {
  const std::size_t before = free_memory(), bytes = 4 * mib, none = 0;
  const struct {
    int type, handle_types;
    cudaMemLocation location;
  } properties{1, 0, {cudaMemLocationTypeDevice, 0}};
  void* address = nullptr;
  void* physical = nullptr;
  REQUIRE(driver("cuMemAddressReserve", &address, gib, none, nullptr, none) == 0);
  CHECK(driver("cuMemCreate", &physical, bytes + 1, &properties, none) == cudaErrorInvalidValue);
  REQUIRE(driver("cuMemCreate", &physical, bytes, &properties, none) == 0);
  REQUIRE(driver("cuMemMap", address, bytes, none, physical, none) == 0);
  CHECK(driver("cuMemRelease", physical) == 0);
  CHECK(free_memory() == before - bytes);
  CUDA_OK(cudaMemset(address, 0, bytes));
  CHECK(download(address, 1) == floats{0});
  CHECK(driver("cuMemUnmap", address, bytes) == 0);
  CHECK(free_memory() == before);
  CHECK(driver("cuMemAddressFree", address, gib) == 0);
}

TEST_CASE_METHOD(fresh, "cuGetProcAddress gives the function that a version of CUDA means by a name") {
  void* const context = primary_context(0);
  std::size_t total = 0;
  CHECK(call_at(driver_function("cuDeviceTotalMem", 12000), &total, 0) == 0);
  CHECK(total == gpu.status().devices[0].total_bytes);

  // From CUDA 13 on it takes a context, and so needs no current one.
  int device = -1;
  CHECK(call_at(driver_function("cuCtxGetDevice", 12000), &device, context) == cudaErrorDeviceUninitialized);
  CHECK(call_at(driver_function("cuCtxGetDevice", 13000), &device, context) == 0);

  CHECK(driver_function("cuArrayCreate", 12000) != nullptr);
  const char* const unknown = GENERATE("cuNoSuchCall", "cudaMalloc", "control");
  CHECK(driver_function(unknown, 12000) == nullptr);
  void* function = nullptr;
  CHECK(driver("cuGetProcAddress", unknown, &function, 11030, std::uint64_t{0}) == cudaErrorSymbolNotFound);
}

#if CUDART_VERSION >= 12050
TEST_CASE_METHOD(fresh, "the runtime gives the driver's functions too") {
  void* function = nullptr;
  CUDA_OK(cudaGetDriverEntryPointByVersion("cuMemAlloc", &function, 12000, cudaEnableDefault, nullptr));
  CHECK(function != nullptr);
  CHECK(function == driver_function("cuMemAlloc", 12000));
}
#endif

}  // namespace sim_test
