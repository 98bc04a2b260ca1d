// What the simulator's own tests share. They use raw CUDA and cuDNN, and nothing of the library.
#pragma once

#include <cuda_runtime.h>
#include <cudnn.h>

#include <catch2/catch_test_macros.hpp>
#include <convguard_sim/control.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#define CUDA_OK(call) REQUIRE((call) == cudaSuccess)
#define CUDNN_OK(call) REQUIRE((call) == CUDNN_STATUS_SUCCESS)

namespace sim_test {

using sizes = std::vector<std::int64_t>;
using floats = std::vector<float>;
using kinds = std::vector<std::string>;
using sim::gib;
using sim::mib;

/// A fresh machine for each test. Starting afresh is also what frees its device objects.
struct fresh {
  sim::simulator& gpu = sim::control();

  fresh() { gpu.reset(); }
  fresh(const fresh&) = delete;
  fresh& operator=(const fresh&) = delete;
  ~fresh() { CHECK(faults().empty()); }

  [[nodiscard]] kinds faults() const {
    kinds found;
    for (const auto& fault : gpu.take_faults()) found.push_back(fault.kind);
    return found;
  }
  template <class Change>
  void become(Change change) const {
    sim::machine setup;
    change(setup);
    gpu.reset(setup);
  }
};

inline char* allocate(std::size_t bytes) {
  char* address = nullptr;
  CUDA_OK(cudaMalloc(&address, bytes));
  return address;
}

template <class T>
T* upload(const std::vector<T>& data) {
  void* const address = allocate(data.size() * sizeof(T));
  CUDA_OK(cudaMemcpy(address, data.data(), data.size() * sizeof(T), cudaMemcpyHostToDevice));
  CUDA_OK(cudaDeviceSynchronize());
  return static_cast<T*>(address);
}

template <class T = float>
std::vector<T> download(const void* address, std::size_t count) {
  std::vector<T> data(count);
  CUDA_OK(cudaMemcpy(data.data(), address, count * sizeof(T), cudaMemcpyDeviceToHost));
  return data;
}

inline cudaStream_t make_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  CUDA_OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t record(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  CUDA_OK(cudaEventCreate(&event));
  CUDA_OK(cudaEventRecord(event, stream));
  return event;
}

inline cudnnHandle_t make_handle() {
  cudnnHandle_t handle = nullptr;
  CUDNN_OK(cudnnCreate(&handle));
  return handle;
}

inline std::size_t free_memory() {
  std::size_t free = 0, total = 0;
  CUDA_OK(cudaMemGetInfo(&free, &total));
  return free;
}

/// Small whole numbers, whose products and sums every type holds exactly.
inline floats pattern(std::size_t count, std::size_t seed) {
  floats data(count);
  for (std::size_t i = 0; i < count; ++i)
    data[i] = static_cast<float>((i * i + 3 * i * seed + seed) % 7 % 3) - 1;
  return data;
}

inline bool all_nan(const floats& data) {
  return std::all_of(data.begin(), data.end(), [](float value) { return std::isnan(value); });
}

}  // namespace sim_test
