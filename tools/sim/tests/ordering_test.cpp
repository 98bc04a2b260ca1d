// Streams, events and capture.
#include <catch2/generators/catch_generators.hpp>

#include <thread>

#include "backend.hpp"

namespace sim_test {

TEST_CASE_METHOD(fresh, "work runs only when the host waits for it") {
  float* pinned = nullptr;
  CUDA_OK(cudaMallocHost(&pinned, sizeof(float)));
  *pinned = 0;
  auto* const stream = make_stream();
  float pageable = 7;
  char* const memory = allocate(sizeof(float));
  CUDA_OK(cudaMemcpyAsync(memory, &pageable, sizeof(float), cudaMemcpyDefault, stream));
  pageable = 8;
  CUDA_OK(cudaMemcpyAsync(pinned, memory, sizeof(float), cudaMemcpyDefault, stream));
  CUDA_OK(cudaStreamSynchronize(make_stream()));
  CHECK(*pinned == 0);
  CHECK(cudaStreamQuery(stream) == cudaErrorNotReady);
  CHECK(cudaGetLastError() == cudaSuccess);
  CUDA_OK(cudaStreamQuery(stream));
  CHECK(*pinned == 7);
}

TEST_CASE_METHOD(fresh, "two streams that share memory must be ordered") {
  char* const memory = allocate(64);
  cudaStream_t first = make_stream(), second = make_stream();
  const auto write_twice = [&](auto between) {
    CUDA_OK(cudaMemsetAsync(memory, 1, 64, first));
    between();
    CUDA_OK(cudaMemsetAsync(memory + 32, 2, 32, second));
    CUDA_OK(cudaDeviceSynchronize());
    return faults();
  };
  const auto nothing = [] {};
  CHECK(write_twice(nothing) == kinds{"race"});
  CHECK(write_twice([&] { CUDA_OK(cudaStreamWaitEvent(second, record(first))); }).empty());
  CHECK(write_twice([&] { CUDA_OK(cudaEventSynchronize(record(first))); }).empty());
  first = nullptr;
  CHECK(write_twice(nothing) == kinds{"race"});
  second = make_stream(cudaStreamDefault);
  CHECK(write_twice(nothing).empty());
  first = cudaStreamPerThread;
  CHECK(write_twice(nothing) == kinds{"race"});
  second = cudaStreamLegacy;
  CHECK(write_twice(nothing).empty());
}

TEST_CASE_METHOD(fresh, "the work of a destroyed stream still runs") {
  char* const memory = allocate(4);
  auto* const stream = make_stream(GENERATE(as<unsigned>{}, cudaStreamDefault, cudaStreamNonBlocking));
  CUDA_OK(cudaMemsetAsync(memory, 0, 4, stream));
  CUDA_OK(cudaStreamDestroy(stream));
  CUDA_OK(cudaDeviceSynchronize());
  CHECK(download(memory, 1) == floats{0});
}

TEST_CASE_METHOD(fresh, "pool memory is used and freed in stream order") {
  cudaStream_t owner = make_stream(), other = make_stream();
  void* memory = nullptr;
  CUDA_OK(cudaMallocAsync(&memory, 8, owner));
  const bool waits_to_use = GENERATE(true, false), waits_to_free = GENERATE(true, false);
  if (waits_to_use) CUDA_OK(cudaStreamWaitEvent(other, record(owner)));
  CUDA_OK(cudaMemsetAsync(memory, 0, 8, other));
  CHECK(faults() == kinds(waits_to_use ? 0 : 1, "race"));
  if (waits_to_free) CUDA_OK(cudaStreamWaitEvent(owner, record(other)));
  CUDA_OK(cudaFreeAsync(memory, owner));
  CHECK(faults() == kinds(waits_to_free ? 0 : 1, "race"));
}

TEST_CASE_METHOD(fresh, "a host function runs in its turn, and may not call CUDA") {
  cudaError_t inside = cudaSuccess;
  CUDA_OK(cudaLaunchHostFunc(
      nullptr, [](void* result) { *static_cast<cudaError_t*>(result) = cudaFree(nullptr); }, &inside));
  CHECK(inside == cudaSuccess);
  CUDA_OK(cudaDeviceSynchronize());
  CHECK(inside == cudaErrorNotPermitted);
  CHECK(faults() == kinds{"call-in-host-function"});
}

TEST_CASE_METHOD(fresh, "events read a made-up clock that repeats itself and can be scaled") {
  const prepared conv{layer{}, patterns({})};
  const auto time = [&] {
    auto* const start = record(nullptr);
    CUDNN_OK(conv.execute());
    auto* const stop = record(nullptr);
    float milliseconds = 0;
    CHECK(cudaEventElapsedTime(&milliseconds, start, stop) == cudaErrorNotReady);
    CUDA_OK(cudaEventSynchronize(stop));
    CUDA_OK(cudaEventElapsedTime(&milliseconds, start, stop));
    return milliseconds;
  };
  const float usual = time();
  CHECK(usual > 0);
  const auto engine = gpu.take_launches().at(0).engine;
  gpu.scale_time(sim::match{}.engine(engine + 1), 100);
  CHECK(time() == usual);
  gpu.scale_time(sim::match{}.engine(engine), 100);
  CHECK(time() > 10 * usual);
}

TEST_CASE_METHOD(fresh, "a captured convolution runs at each replay, while its memory lives") {
  const auto data = patterns({});
  const prepared conv{layer{}, data};
  auto* const stream = make_stream(cudaStreamDefault);
  CUDNN_OK(cudnnSetStream(conv.handle, stream));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  CUDA_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CUDNN_OK(conv.execute());
  CUDA_OK(cudaStreamEndCapture(stream, &graph));
  CUDA_OK(cudaGraphInstantiate(&replay, graph, 0));
  CUDA_OK(cudaGraphDestroy(graph));
  CHECK(conv.result() == data[2]);
  CUDA_OK(cudaGraphLaunch(replay, make_stream()));
  CUDA_OK(cudaGraphLaunch(replay, stream));
  CHECK(conv.result() == naive({}, data));

  CUDA_OK(cudaFree(conv.addresses[1]));
  CUDA_OK(cudaGraphLaunch(replay, stream));
  CHECK(faults() == kinds{"dead-memory"});
  CHECK(cudaStreamSynchronize(stream) == cudaErrorIllegalAddress);
}

TEST_CASE_METHOD(fresh, "allocating or waiting spoils a capture, as far as its mode reaches") {
  auto* const stream = make_stream(cudaStreamDefault);
  void* memory = allocate(8);
  const auto survives = [&](cudaStreamCaptureMode mode, auto action) {
    CUDA_OK(cudaStreamBeginCapture(stream, mode));
    action();
    cudaGraph_t graph = nullptr;
    const auto status = cudaStreamEndCapture(stream, &graph);
    CHECK(status == (graph != nullptr ? cudaSuccess : cudaErrorStreamCaptureInvalidated));
    return graph != nullptr;
  };
  const auto allocates = [&] { cudaMalloc(&memory, 8); };
  const auto another_allocates = [&] { std::thread{allocates}.join(); };
  CHECK(survives(cudaStreamCaptureModeGlobal, [] { free_memory(); }));
  CHECK_FALSE(survives(cudaStreamCaptureModeGlobal, [&] { cudaMemset(memory, 0, 8); }));
  CHECK_FALSE(survives(cudaStreamCaptureModeGlobal, another_allocates));
  CHECK(survives(cudaStreamCaptureModeThreadLocal, another_allocates));
  CHECK_FALSE(survives(cudaStreamCaptureModeThreadLocal, allocates));
  CHECK(survives(cudaStreamCaptureModeRelaxed, allocates));
  CHECK_FALSE(survives(cudaStreamCaptureModeRelaxed, [&] { cudaStreamSynchronize(stream); }));
  CHECK_FALSE(survives(cudaStreamCaptureModeRelaxed, [] { cudaDeviceSynchronize(); }));
  CHECK_FALSE(survives(cudaStreamCaptureModeRelaxed, [&] { cudaMallocAsync(&memory, 8, stream); }));
  CHECK(faults() == kinds{"allocation-in-capture"});

  auto mode = cudaStreamCaptureModeRelaxed;
  CUDA_OK(cudaThreadExchangeStreamCaptureMode(&mode));
  CHECK(survives(mode, allocates));
}

TEST_CASE_METHOD(fresh, "a stream that is drawn into a capture must be joined again") {
  cudaStream_t origin = make_stream(), side = make_stream();
  char* const memory = allocate(8);
  CUDA_OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  CUDA_OK(cudaStreamWaitEvent(side, record(origin)));
  auto status = cudaStreamCaptureStatusNone;
  CUDA_OK(cudaStreamIsCapturing(side, &status));
  CHECK(status == cudaStreamCaptureStatusActive);
  CUDA_OK(cudaMemsetAsync(memory, 0, 8, side));
  const bool joined = GENERATE(true, false);
  if (joined) CUDA_OK(cudaStreamWaitEvent(origin, record(side)));
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(origin, &graph) == (joined ? cudaSuccess : cudaErrorStreamCaptureUnjoined));
}

TEST_CASE_METHOD(fresh, "threads on two devices do not disturb each other") {
  become([](auto& setup) { setup.devices = 2; });
  std::array<int, 8> right{};
  std::vector<std::thread> threads;
  threads.reserve(right.size());
  for (int t = 0; t < 8; ++t) {
    threads.emplace_back([t, &count = right[static_cast<std::size_t>(t)]] {
      cudaSetDevice(t % 2);
      for (int i = 0; i < 50; ++i) {
        void* memory = nullptr;
        char seen = -1;
        cudaMallocAsync(&memory, 64, cudaStreamPerThread);
        cudaMemsetAsync(memory, t, 64, cudaStreamPerThread);
        cudaMemcpyAsync(&seen, memory, 1, cudaMemcpyDefault, cudaStreamPerThread);
        cudaFreeAsync(memory, cudaStreamPerThread);
        count += seen == t && cudaGetLastError() == cudaSuccess ? 1 : 0;
      }
    });
  }
  for (auto& thread : threads) thread.join();
  CHECK(std::count(right.begin(), right.end(), 50) == 8);
  CHECK(gpu.live().total() == 0);
}

}  // namespace sim_test
