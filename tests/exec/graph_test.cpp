// Launches through cuDNN's graph API.
#include "exec/support.hpp"

namespace sim_test {
namespace {

/// The preload remembers which layers failed.
layer unseen_layer() {
  static std::int64_t made = 0;
  layer l;
  l.x = {2, 8, 6, 5 + made++};
  return l;
}

/// The engine on which the program's plan runs.
sim::match engine_of(const prepared& conv) {
  sim::control().take_launches();
  const floats before = conv.result();
  CUDNN_OK(conv.execute());
  const std::size_t bytes = before.size() * (conv.shape.type == CUDNN_DATA_FLOAT ? 4 : 2);
  CUDA_OK(cudaMemcpy(conv.addresses[conv.shape.output()], upload_as(conv.shape.type, before), bytes,
                     cudaMemcpyDeviceToDevice));
  return sim::match{}.engine(sim::control().take_launches().at(0).engine);
}

bool close_to(const floats& a, const floats& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](float p, float q) { return std::fabs(p - q) < 0.02F; });
}

}  // namespace

TEST_CASE_METHOD(fresh, "a launch that succeeds makes no other call", "[launch]") {
  const layer l = unseen_layer();
  const prepared conv(l, patterns(l));
  const descriptor pack = conv.pack();
  CUDNN_OK(conv.execute());  // the guard reads each plan once
  const sim::counters before = gpu.counts();
  CHECK(
      said_during([&] { CUDNN_OK(cudnnBackendExecute(conv.handle, conv.plan.get(), pack.get())); }).empty());
  CHECK(gpu.counts().calls == before.calls + 1);
  CHECK(conv.result() == naive(l, patterns(l)));
}

TEST_CASE_METHOD(fresh, "a failed launch is finished, and its engine is not tried again",
                 "[launch][directions]") {
  layer l = unseen_layer();
  l.pass = GENERATE(sim::direction::forward, sim::direction::backward_data, sim::direction::backward_filter);
  l.type = GENERATE(CUDNN_DATA_FLOAT, CUDNN_DATA_HALF);
  l.channels_last = l.type == CUDNN_DATA_HALF;
  if (GENERATE(false, true)) {
    l.flip = true;
    l.stride = {2, 1};
    l.dilation = {1, 2};
    l.w[1] = 4;
    l.alpha = 2;
  }
  const prepared conv(l, patterns(l));
  gpu.on_launch({engine_of(conv), sim::effect::fail_after_partial_write});
  CHECK(close_to(conv.run(), naive(l, patterns(l))));
  const std::uint64_t launches = gpu.calls_to("cudnnBackendExecute");
  gpu.take_launches();
  CHECK(close_to(conv.run(), naive(l, patterns(l))));
  CHECK(gpu.calls_to("cudnnBackendExecute") - launches == gpu.take_launches().size());
}

// programs.sh runs this with each release of cuDNN, since they differ in how they describe a plan.
TEST_CASE_METHOD(fresh, "a failed launch of a fused graph gives what the graph would", "[operations]") {
  layer l = unseen_layer();
  l.fused = l.channels_last = true;
  l.type = CUDNN_DATA_HALF;
  l.activation = GENERATE(CUDNN_POINTWISE_RELU_FWD, CUDNN_POINTWISE_IDENTITY, CUDNN_POINTWISE_SIGMOID_FWD,
                          CUDNN_POINTWISE_TANH_FWD, CUDNN_POINTWISE_ELU_FWD, CUDNN_POINTWISE_SWISH_FWD,
                          CUDNN_POINTWISE_GELU_FWD, CUDNN_POINTWISE_GELU_APPROX_TANH_FWD);
  if (l.activation == CUDNN_POINTWISE_ELU_FWD) l.parameter = {CUDNN_ATTR_POINTWISE_ELU_ALPHA, 0.5};
  if (l.activation == CUDNN_POINTWISE_RELU_FWD) {
    const int form = GENERATE(0, 1, 2);
    if (form == 1) l.parameter = {CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 0.25};
    if (form == 2) l.parameter = {CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, 6};
  }
  l.first_step = l.activation == CUDNN_POINTWISE_IDENTITY ? GENERATE(CUDNN_POINTWISE_ADD, CUDNN_POINTWISE_MUL)
                                                          : CUDNN_POINTWISE_ADD;
  CAPTURE(l.activation, l.first_step);
  l.z_scale = 1;
  if (l.parameter && l.parameter->second == 6 && cudnnGetVersion() >= 92400)
    SKIP("this cuDNN has no engine for it");
  prepared conv(l, patterns(l));
  conv.addresses.push_back(upload_as(l.type, pattern(count(l.y()), 4)));
  conv.addresses.push_back(upload_as(l.type, pattern(8, 5)));
  const floats expected = conv.run();
  gpu.fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::nth(1),
           sim::moment::after_partial_write);
  CHECK(close_to(conv.run(), expected));
  CHECK(gpu.counts().injected == 1);
}

TEST_CASE_METHOD(fresh, "an activation that the ladder lacks is left to cuDNN", "[operations]") {
  layer l = unseen_layer();
  l.fused = l.channels_last = true;
  l.type = CUDNN_DATA_HALF;
  l.z_scale = 1;
  l.activation = GENERATE(CUDNN_POINTWISE_SWISH_FWD, CUDNN_POINTWISE_RELU_FWD);
  l.parameter = {l.activation == CUDNN_POINTWISE_RELU_FWD ? CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE
                                                          : CUDNN_ATTR_POINTWISE_SWISH_BETA,
                 2};
  prepared conv(l, patterns(l));
  for (int i = 0; i < 2; ++i) conv.addresses.push_back(upload_as(l.type, pattern(count(l.y()), 4)));
  gpu.fail("cudnnBackendExecute", CUDNN_STATUS_NOT_SUPPORTED, sim::nth(1));
  CHECK(conv.execute() == CUDNN_STATUS_NOT_SUPPORTED);
}

TEST_CASE_METHOD(fresh, "a program that is choosing sees each plan's first failure, until none is left",
                 "[launch][choosing]") {
  const layer l = unseen_layer();
  prepared conv(l, patterns(l));
  conv.workspace = allocate(16 * mib);
  std::vector<descriptor> plans;
  for (const descriptor& config : rank_engines(conv.graph, 3))
    plans.push_back(make_plan(conv.handle, config));
  conv.plan = nullptr;
  const auto fails = [&](std::size_t i) {
    gpu.fail("cudnnBackendExecute", CUDNN_STATUS_NOT_SUPPORTED, sim::nth(1));
    return cudnnBackendExecute(conv.handle, plans.at(i).get(), conv.pack().get()) != CUDNN_STATUS_SUCCESS;
  };
  SECTION("in turn") { CHECK((fails(0) && fails(1) && !fails(2))); }
  SECTION("twice") { CHECK((fails(0) && !fails(0))); }
  SECTION("after it has dropped the others") {
    plans = {plans[1], make_plan(conv.handle, rank_engines(conv.graph, 2).at(1))};  // a twin is no other plan
    CHECK_FALSE(fails(0));
  }
  SECTION("when it builds each plan anew for its trial") {
    const std::vector<descriptor> configs = rank_engines(conv.graph, 2);
    const auto rebuild = [&](std::size_t i) {
      plans.clear(), plans.push_back(make_plan(conv.handle, configs.at(i)));
    };
    rebuild(0);
    CHECK(fails(0));
    rebuild(1);
    CUDNN_OK(cudnnBackendExecute(conv.handle, plans[0].get(), conv.pack().get()));
    rebuild(1);  // the winner
    CHECK_FALSE(fails(0));
  }
  SECTION("long after it has chosen") {
    for (int i = 0; i < 40; ++i)
      CUDNN_OK(cudnnBackendExecute(conv.handle, plans[0].get(), conv.pack().get()));
    CHECK_FALSE(fails(0));
  }
  CHECK(close_to(conv.result(), naive(l, patterns(l))));
}

TEST_CASE_METHOD(fresh, "a pack of which not all is known is left to cuDNN", "[launch]") {
  const layer l = unseen_layer();
  const prepared conv(l, patterns(l));
  static_cast<void>(conv.pack());  // its addresses must not serve another
  builder pack{CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR};
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, sizes{1, 2, 3});
  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, conv.addresses);
  const auto is_left = [&](cudnnBackendDescriptor_t given) {
    gpu.fail("cudnnBackendExecute", CUDNN_STATUS_BAD_PARAM, sim::nth(1));
    return cudnnBackendExecute(conv.handle, conv.plan.get(), given) == CUDNN_STATUS_BAD_PARAM;
  };
  CHECK(is_left(nullptr));
  CHECK(is_left(pack.made.get()));  // it is not finalized
#if CUDNN_VERSION >= 91900
  pack.set(CUDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS, sizes{1});
  cudnnBackendFinalize(pack.made.get());
  CHECK(is_left(pack.made.get()));
#endif
  CHECK(conv.result() == patterns(l)[2]);
}

TEST_CASE_METHOD(fresh, "a failed launch in a capture is finished within it", "[launch]") {
  const layer l = unseen_layer();
  const prepared conv(l, patterns(l));
  cudaStream_t stream = make_stream();
  CUDNN_OK(cudnnSetStream(conv.handle, stream));
  gpu.fail("cudnnBackendExecute", CUDNN_STATUS_NOT_SUPPORTED, sim::nth(1));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  CUDA_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CUDNN_OK(conv.execute());
  CUDA_OK(cudaStreamEndCapture(stream, &graph));
  CUDA_OK(cudaGraphInstantiate(&runnable, graph, 0));
  CUDA_OK(cudaGraphLaunch(runnable, stream));
  CUDA_OK(cudaStreamSynchronize(stream));
  CHECK(close_to(conv.result(), naive(l, patterns(l))));
}

TEST_CASE_METHOD(fresh, "a cure is told in one line, and what cannot be cured keeps cuDNN's status and text",
                 "[words]") {
  layer l = unseen_layer();
  const prepared conv(l, patterns(l));
  gpu.fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::nth(1));
  const std::string cure = said_during([&] { CHECK(conv.run() == conv.run()); });
  CHECK(lines_in(cure) == 1);
  CHECK_THAT(cure,
             ContainsSubstring("convguard: cudnnBackendExecute failed with CUDNN_STATUS_EXECUTION_FAILED"));

  l.beta = 1;
  const prepared adding(l, patterns(l));
  gpu.clear_rules();
  gpu.fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::nth(1),
           sim::moment::after_partial_write);
  l.x[0] = 3;
  const prepared unseen(l, patterns(l));
  std::array<char, 200> text{};
  const std::string report = said_during([&] {
    const descriptor pack = unseen.pack();
    CHECK(cudnnBackendExecute(unseen.handle, unseen.plan.get(), pack.get()) == CUDNN_STATUS_EXECUTION_FAILED);
    cudnnGetLastErrorString(text.data(), text.size());
  });
  CHECK_THAT(report, ContainsSubstring("CONVGUARD_SNAPSHOT=1"));
  CHECK_THAT(text.data(), ContainsSubstring("injected"));
}

TEST_CASE_METHOD(fresh, "with a snapshot, a launch that adds to its output is finished too", "[snapshot]") {
  layer l = unseen_layer();
  l.beta = 1;
  const prepared conv(l, patterns(l));
  gpu.fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::nth(1),
           sim::moment::after_partial_write);
  CHECK(close_to(conv.run(), naive(l, patterns(l))));
  CHECK(gpu.counts().injected == 1);
}

TEST_CASE_METHOD(fresh, "a wrong engine is replaced", "[verify]") {
  layer l = unseen_layer();
  l.beta = GENERATE(0, 1);
  const prepared conv(l, patterns(l));
  gpu.on_launch({sim::match{}, sim::effect::wrong, CUDNN_STATUS_SUCCESS, 1});
  const std::string said = said_during([&] { CHECK(close_to(conv.run(), naive(l, patterns(l)))); });
  CHECK_THAT(said, ContainsSubstring("gave a wrong result"));
}

TEST_CASE_METHOD(fresh, "a right engine is checked once, and stays", "[verify]") {
  const layer l = unseen_layer();
  const prepared conv(l, patterns(l));
  CHECK(said_during([&] { CHECK(conv.run() == naive(l, patterns(l))); }).empty());
  const std::uint64_t waits = gpu.counts().synchronisations;
  CUDNN_OK(conv.execute());
  CHECK(gpu.counts().synchronisations == waits);
  CHECK(gpu.counts().plans_built == 1);
}

TEST_CASE_METHOD(fresh, "two empty rankings are explained, once", "[no-engine]") {
  become([](sim::machine& setup) { setup.gpu = "t4"; });
  cudnnHandle_t handle = make_handle();
  layer l;
  l.type = CUDNN_DATA_BFLOAT16;
  const auto plan = [&] {
    const descriptor graph = make_graph(handle, l);
    CHECK(rank_engines(graph, 4).empty());
    CHECK(rank_engines(graph, 4, CUDNN_HEUR_MODE_FALLBACK).empty());
  };
  CHECK_THAT(said_during(plan), ContainsSubstring("bf16 needs compute capability 8.0"));
  CHECK(said_during(plan).empty());
}

TEST_CASE_METHOD(fresh, "the failure of any call is explained if the machine shows a fault", "[status]") {
  become([](sim::machine& setup) { setup.driver = sim::driver_state::none; });
  CHECK(said_during([] {
          cudnnGetErrorString(CUDNN_STATUS_NOT_INITIALIZED);
        }).empty());  // nothing was called yet
  gpu.reset();
  make_handle();
  CHECK(said_during([] { cudnnGetErrorString(CUDNN_STATUS_INTERNAL_ERROR); }).empty());
  gpu.raise_sticky(cudaErrorIllegalAddress);
  CHECK(said_during([] { cudnnGetErrorString(CUDNN_STATUS_NOT_SUPPORTED); }).empty());
  const auto ask = [] { cudnnGetErrorString(CUDNN_STATUS_EXECUTION_FAILED_CUDART); };
  CHECK_THAT(said_during(ask), ContainsSubstring("[context-corrupted]"));
  CHECK(said_during(ask).empty());
}

}  // namespace sim_test
