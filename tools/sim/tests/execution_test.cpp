// Plans of the real cuDNN, run by the simulator.
#include <catch2/generators/catch_generators.hpp>

#include <atomic>
#include <thread>

#include "backend.hpp"

namespace sim_test {

TEST_CASE_METHOD(fresh, "every pass and type matches a naive convolution") {
  layer l;
  l.pass = GENERATE(sim::direction::forward, sim::direction::backward_data, sim::direction::backward_filter);
  l.type = GENERATE(CUDNN_DATA_FLOAT, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16, CUDNN_DATA_DOUBLE);
  l.channels_last = l.type == CUDNN_DATA_HALF;
  if (GENERATE(false, true)) {
    l.x = {3, 6, 9, 8};
    l.w = {10, 3, 3, 2};
    l.pad_begin = {2, 0};
    l.stride = {2, 1};
    l.dilation = {1, 2};
    l.flip = true;
    l.alpha = 0.5;
    l.beta = -2;
  }
  CAPTURE(l.pass, l.type, l.x);
  const auto data = patterns(l);
  CHECK(prepared{l, data, CUDNN_HEUR_MODE_FALLBACK}.run() == naive(l, data));
}

TEST_CASE_METHOD(fresh, "outputs of many tiles match too") {
  layer l{{1, 2, 23, 19}, {5, 2, 3, 3}};
  l.pass = GENERATE(sim::direction::forward, sim::direction::backward_data, sim::direction::backward_filter);
  const auto data = patterns(l);
  CHECK(prepared{l, data}.run() == naive(l, data));
}

TEST_CASE_METHOD(fresh, "with beta 0 the output is not read, and with beta 1 garbage shows") {
  layer l;
  l.beta = GENERATE(0, 1);
  const auto data = patterns(l);
  prepared conv{l, data};
  conv.addresses[2] = allocate(data[2].size() * sizeof(float));
  const auto result = conv.run();
  CHECK((l.beta == 0 ? result == naive(l, data) : all_nan(result)));
}

TEST_CASE_METHOD(fresh, "the fused graph adds a residual that is also its output") {
  layer l;
  l.fused = true;
  l.type = GENERATE(CUDNN_DATA_FLOAT, CUDNN_DATA_HALF);
  l.channels_last = l.type == CUDNN_DATA_HALF;
  const auto data = patterns(l);
  const auto bias = pattern(8, 4);
  prepared conv{l, data};
  conv.addresses.push_back(conv.addresses[2]);
  conv.addresses.push_back(upload_as(l.type, bias));

  l.beta = 2;
  auto expected = naive(l, data);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = std::max(0.0F, expected[i] + bias[(l.channels_last ? i : i / 30) % 8]);
  }
  CHECK(conv.run() == expected);
  CHECK(gpu.take_launches().at(0).fused);
}

TEST_CASE_METHOD(fresh, "a plan that cuDNN compiles at run time builds and runs") {
  layer l;
  l.type = CUDNN_DATA_HALF;
  l.channels_last = l.fused = true;
  l.z_scale = 1;
  l.activation = CUDNN_POINTWISE_TANH_FWD;
  if (rank_engines(make_graph(make_handle(), l), 1).empty()) SKIP("NVRTC is not installed");
  const operands data{floats(count(l.x), 0), floats(count(l.w), 1), floats(count(l.y()), 30)};
  prepared conv{l, data};
  conv.addresses.push_back(upload_as(l.type, data[2]));
  conv.addresses.push_back(upload_as(l.type, floats(8, -50)));
  CHECK(conv.run() == floats(count(l.y()), -1));
}

TEST_CASE_METHOD(fresh, "only tensor cores round f32 inputs to TF32") {
  const bool tensor_core = GENERATE(true, false);
  gpu.remove_engines(sim::match{}.tensor_core(!tensor_core));
  const layer l{{8, 64, 8, 8}, {64, 64, 1, 1}, {}, CUDNN_DATA_FLOAT, true, false, {0, 0}, {0, 0}};
  const operands data{floats(count(l.x), 1 + 0x1p-12F), floats(count(l.w), 1), floats(count(l.y()))};
  CHECK(prepared{l, data}.run().at(0) == (tensor_core ? 64 : 64 + 0x1p-6F));
}

TEST_CASE_METHOD(fresh, "planning is the real library's, for the chosen card") {
  layer l{{32, 64, 56, 56}, {64, 64, 3, 3}};
  l.type = CUDNN_DATA_BFLOAT16;
  CHECK(rank_engines(make_graph(make_handle(), l), 64).size() > 4);
  become([](auto& setup) { setup.gpu = "gtx1660ti"; });
  CHECK(rank_engines(make_graph(make_handle(), l), 64).empty());
  CHECK(gpu.counts().heuristic_queries == 1);
}

#if CUDNN_VERSION >= 90800
TEST_CASE_METHOD(fresh, "a device description comes from the handle, unless the program brings its own") {
  const auto properties = builder{CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR}
                              .set(CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, make_handle())
                              .done();
  const auto h100 = text(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION);
  CHECK(h100.find("H100") != std::string::npos);

  become([](auto& setup) { setup.gpu = "a100"; });
  const auto own = builder{CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR}
                       .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                            std::vector(h100.begin(), h100.end()))
                       .done();
  prepared conv{layer{}, patterns({})};
  const auto heuristics = builder{CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR}
                              .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, conv.graph)
                              .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
                              .set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, own)
                              .done();
  const auto config = builder{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR}.made;
  void* raw = config.get();
  std::int64_t found = 0;
  CUDNN_OK(cudnnBackendGetAttribute(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                    CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &found, &raw));
  conv.plan = builder{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR}
                  .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
                  .set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, own)
                  .done();
  CHECK(conv.execute() == CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH);
}
#endif

TEST_CASE_METHOD(fresh, "a plan restored from its JSON runs") {
  const auto data = patterns({});
  prepared conv{layer{}, data};
  const auto json = text(conv.plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION);
  conv.plan = builder{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR}
                  .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, conv.handle)
                  .set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                       std::vector(json.begin(), json.end()))
                  .done();
  CHECK(conv.run() == naive({}, data));
}

TEST_CASE_METHOD(fresh, "a kernel with bad memory is a fault, and corrupts the context when it runs") {
  gpu.inflate_workspace({}, 4096);
  auto data = patterns({});
  prepared conv{layer{}, data};
  std::string kind = "out-of-bounds";
  cudaError_t error = cudaErrorIllegalAddress;
  SECTION("small workspace") { conv.workspace = allocate(4095); }
  SECTION("small output") { conv.addresses[2] = allocate(data[2].size() * sizeof(float) - 1); }
  SECTION("freed input") {
    CUDA_OK(cudaFree(conv.addresses[0]));
    kind = "dead-memory";
  }
  SECTION("host input") {
    conv.addresses[0] = data[0].data();
    kind = "host-pointer";
  }
  SECTION("misaligned") {
    if (GENERATE(true, false)) {
      conv.workspace = allocate(8192) + 1;
    } else {
      conv.addresses[0] = allocate(8192) + 4;
    }
    kind = "misaligned";
    error = cudaErrorMisalignedAddress;
  }
  CUDNN_OK(conv.execute());
  CHECK(faults() == kinds{kind});
  CHECK(cudaPeekAtLastError() == cudaSuccess);
  CHECK(cudaDeviceSynchronize() == error);
  CHECK(conv.execute() == CUDNN_STATUS_EXECUTION_FAILED_CUDART);
}

TEST_CASE_METHOD(fresh, "an output may not overlap an input") {
  prepared conv{layer{}, patterns({})};
  conv.addresses[2] = conv.addresses[0];
  CUDNN_OK(conv.execute());
  CHECK(faults() == kinds{"overlap"});
}

TEST_CASE_METHOD(fresh, "a launch leaves garbage in its workspace, and streams may not share one") {
  gpu.inflate_workspace({}, 64);
  prepared conv{layer{}, patterns({})};
  CUDA_OK(cudaMemset(conv.workspace, 0, 64));
  CUDNN_OK(conv.execute());
  CHECK(all_nan(download(conv.workspace, 16)));

  for (int i = 0; i < 2; ++i) {
    conv.addresses[2] = allocate(4096);
    CUDNN_OK(cudnnSetStream(conv.handle, make_stream()));
    CUDNN_OK(conv.execute());
  }
  CHECK(faults() == kinds{"race"});
}

TEST_CASE_METHOD(fresh, "a handle takes memory, and needs a driver and a device") {
  const auto before = free_memory();
  cudnnHandle_t handle = make_handle();
  CHECK(before - free_memory() == sim::machine{}.handle_bytes);
  CUDNN_OK(cudnnDestroy(handle));
  CHECK(free_memory() == before);

  gpu.set_free(41 * mib);
  CHECK(cudnnCreate(&handle) == CUDNN_STATUS_INTERNAL_ERROR);
  CHECK(cudaGetLastError() == cudaSuccess);
  std::array<char, 128> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size());
  CHECK(std::string{reason.data()} == "CUDA reported cudaErrorMemoryAllocation");
  cudnnGetLastErrorString(reason.data(), reason.size());
  CHECK(reason[0] == '\0');

  become([](auto& setup) { setup.driver = sim::driver_state::none; });
  CHECK(cudnnCreate(&handle) == CUDNN_STATUS_NOT_INITIALIZED);
  become([](auto& setup) { setup.devices = 0; });
  CHECK(cudnnCreate(&handle) == CUDNN_STATUS_NOT_INITIALIZED);
}

TEST_CASE_METHOD(fresh, "a card below cuDNN's floor plans but cannot launch") {
  if (cudnnGetVersion() < 91100) SKIP("this cuDNN still supports the card");
  become([](auto& setup) { setup.gpu = "gtx1080"; });
  CHECK(prepared{layer{}, patterns({})}.execute() == CUDNN_STATUS_EXECUTION_FAILED_CUDART);
}

TEST_CASE_METHOD(fresh, "a handle and its tensors belong to one device") {
  become([](auto& setup) { setup.devices = 2; });
  prepared conv{layer{}, patterns({})};
  CUDA_OK(cudaSetDevice(1));
  CHECK(conv.execute() != CUDNN_STATUS_SUCCESS);
  CHECK(cudnnSetStream(conv.handle, make_stream()) == CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH);
  conv.addresses[0] = allocate(4096);
  CUDA_OK(cudaSetDevice(0));
  CUDNN_OK(conv.execute());
  CHECK(faults() == kinds(3, "wrong-device"));
}

TEST_CASE_METHOD(fresh, "threads may take turns with a handle, but not use it at once") {
  auto* const handle = make_handle();
  std::thread{[&] { cudnnSetStream(handle, nullptr); }}.join();
  CUDNN_OK(cudnnSetStream(handle, nullptr));
  CHECK(faults().empty());

  std::atomic<bool> caught{false};
  std::thread other{[&] {
    while (!caught) cudnnSetStream(handle, nullptr);
  }};
  kinds seen;
  for (int i = 0; i < 1'000'000 && seen.empty(); ++i) {
    cudnnSetStream(handle, nullptr);
    seen = faults();
  }
  caught = true;
  other.join();
  gpu.take_faults();
  CHECK(seen.at(0) == "concurrent-handle");
}

TEST_CASE_METHOD(fresh, "without compute, huge tensors are checked for bounds and coverage") {
  become([](auto& setup) { setup.compute = false; });
  prepared conv{layer{{512, 3, 224, 224}, {64, 3, 3, 3}}};
  const std::size_t half = count(conv.shape.y()) * sizeof(float);
  char* const output = allocate(2 * half);
  conv.addresses = {allocate(count(conv.shape.x) * sizeof(float)), allocate(8192), output};
  CUDNN_OK(conv.execute());
  CHECK(gpu.unwritten_bytes(output, 2 * half) == half);

  download(output + half - 4, 1);
  CHECK(faults().empty());
  char* const copy = allocate(8);
  CUDA_OK(cudaMemcpy(copy, output + half - 4, 8, cudaMemcpyDefault));
  download(copy, 2);
  CHECK(faults() == kinds{"unwritten"});

  conv.addresses[2] = output + half;
  CUDNN_OK(conv.execute());
  CHECK(gpu.unwritten_bytes(output, 2 * half) == 0);
  conv.addresses[2] = output + half + 16;
  CUDNN_OK(conv.execute());
  CHECK(faults() == kinds{"out-of-bounds"});
}

TEST_CASE_METHOD(fresh, "empty launches do nothing, and leave no descriptor behind") {
  const auto data = patterns({});
  const prepared conv{layer{}, data};
  const auto before = gpu.counts().calls;
  const auto descriptors = gpu.live().descriptors;
  gpu.set_empty_launches(true);
  CUDNN_OK(conv.execute());
  gpu.set_empty_launches(false);
  CHECK(gpu.counts().calls == before);
  CHECK(gpu.live().descriptors == descriptors);
  CHECK(conv.result() == data[2]);
  CHECK(conv.run() == naive({}, data));
}

}  // namespace sim_test
