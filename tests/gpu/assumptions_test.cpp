// What the library takes for granted about CUDA and cuDNN, where their documentation does not settle it.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <optional>

#include "gpu/trial.hpp"

namespace card {
namespace {

using cg::dtype;
using cg::layout;

bool lacks(dtype type) { return type == dtype::bf16 && cg::detail::compute_capability(0) < 80; }

TEST_CASE("cuCtxGetId tells a context from its successor after cudaDeviceReset", "[assumption]") {
  const cg::problem p = layer(dtype::f32, layout::nchw, {2, 8, 8, 8}, 8);
  std::optional<cg::context> old_context(std::in_place);
  std::optional<trial> old_data(p);
  cg::run(*old_context, p, old_data->at());
  old_context->synchronize();
  const auto origin = cg::detail::device_origin::here();
  REQUIRE_FALSE(origin.was_reset());

  REQUIRE(cudaDeviceReset() == cudaSuccess);
  REQUIRE(origin.was_reset());
  cg::context gpu;
  REQUIRE(origin.was_reset());
  CHECK_THROWS_AS(old_context->synchronize(), cg::error);

  // The new memory may lie at the old addresses, which the old owners must leave alone.
  trial data(p);
  old_data.reset();
  old_context.reset();
  cg::run(gpu, p, data.at());
  data.check();
}

TEST_CASE("a context's destructor waits for its work, and leaves a capture valid", "[assumption]") {
  const cg::problem p = layer(dtype::f16, layout::nchw, {4, 32, 14, 14}, 32);
  const cg::stream working(cudaStreamNonBlocking), captured(cudaStreamNonBlocking);
  const trial data(p);
  std::optional<cg::context> gpu = cg::context().sibling(working.get());
  for (int i = 0; i < (sim::present() ? 2 : 2000); ++i) cg::run(*gpu, p, data.at());
  REQUIRE(gpu->memory().held_bytes > 0);

  cudaGraph_t graph = nullptr;
  REQUIRE(cudaStreamBeginCapture(captured.get(), cudaStreamCaptureModeGlobal) == cudaSuccess);
  gpu.reset();
  REQUIRE(cudaStreamEndCapture(captured.get(), &graph) == cudaSuccess);
  CHECK(cudaStreamQuery(working.get()) == cudaSuccess);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}

TEST_CASE("a captured convolution replays, whatever its context has done since", "[assumption]") {
  const bool prepared = GENERATE(true, false);
  const bool squeezed = GENERATE(false, true);
  CAPTURE(prepared, squeezed);
  const cg::problem p = layer(dtype::f16, layout::nchw, {4, 32, 14, 14}, 32);
  const cg::stream stream;
  cg::options settings;
  settings.host.stream = stream.get();
  if (squeezed) settings.policy.workspace_limit = cg::context().plan(p).workspace_bytes / 2;
  cg::context gpu(settings);
  trial data(p);

  // It is planned, and gets its workspace, inside the capture.
  cudaGraph_t graph = nullptr;
  REQUIRE(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal) == cudaSuccess);
  CHECK_NOTHROW(prepared ? cg::convolution(gpu, p)(data.at()).slices : cg::run(gpu, p, data.at()).slices);
  REQUIRE(cudaStreamEndCapture(stream.get(), &graph) == cudaSuccess);
  cudaGraphExec_t replay = nullptr;
  REQUIRE(cudaGraphInstantiateWithFlags(&replay, graph, 0) == cudaSuccess);

  for (const std::int64_t batch : {8, 16}) {
    const cg::convolution larger(gpu, cg::with_batch(p, batch));
    gpu.trim();
    data.refill();
    REQUIRE(data.mismatch().has_value());
    REQUIRE(cudaGraphLaunch(replay, stream.get()) == cudaSuccess);
    stream.synchronize();
    data.check();
  }
  CHECK(cudaGraphExecDestroy(replay) == cudaSuccess);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}

/// Runs `p` under verification, bars the engine that served, and repeats until the whole problem has no
/// other.
int verify_each_engine(const cg::problem& p) {
  const cg::handle handle;
  const trial data(p);
  cg::options settings;
  settings.host.handle = handle.get();
  settings.policy.verify = true;
  settings.observer = [](const cg::notice& news) {
    for (const cg::attempt& a : news.attempts) {
      if (a.call == "verify") FAIL_CHECK(a.reason);
    }
  };
  const int most = sim::present() ? 2 : 16;  // the simulator computes alike for every engine
  int engines = 0;
  for (; engines < most; ++engines) {
    cg::context gpu(settings);
    cg::plan_info next;
    if (!cg::try_call([&] { next = gpu.plan(p); }) || next.rung != "whole") break;
    const std::int64_t engine = cg::run(gpu, p, data.at()).engine;
    settings.errata.add(std::string("direction=") + to_string(p.direction) +
                        " engine=" + std::to_string(engine));
  }
  return engines;
}

TEST_CASE("verification raises no false alarm on any engine", "[engines]") {
  const dtype type = GENERATE(dtype::f32, dtype::f16, dtype::bf16, dtype::f64);
  const layout order = GENERATE(layout::nchw, layout::nhwc);
  const auto way =
      GENERATE(cg::direction::forward, cg::direction::backward_data, cg::direction::backward_filter);
  if (lacks(type)) SKIP("this card has no bf16");
  // On a card the filter gradient sums 25,088 products, which is where rounding errors grow.
  const cg::dims on_card =
      way == cg::direction::backward_filter ? cg::dims{32, 32, 28, 28} : cg::dims{2, 32, 14, 14};
  cg::problem p = sim::present() ? layer(type, order, {2, 8, 6, 6}, 8) : layer(type, order, on_card, 32);
  p.direction = way;
  CAPTURE(to_string(p));
  CHECK(verify_each_engine(p) > 0);
}

}  // namespace
}  // namespace card
