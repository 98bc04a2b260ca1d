// The choice by estimated time, and engines that compile at run time.
#include "library/harness.hpp"

using namespace test;

namespace {

cg::problem depthwise(std::int64_t batch, std::int64_t channels, std::int64_t side, cg::dtype type,
                      cg::direction way = cg::direction::forward) {
  return layer({batch, channels, side, side}, {channels, 1, 3, 3}, cg::geometry{}.padding(1).groups(channels),
               type, way, cg::layout::nhwc);
}

cg::detail::card_figures figures_of_h100() {
  cg::detail::card_figures gpu{90};
  gpu.take(132, 1'980'000, 2'619'000, 5120);
  return gpu;
}

/// From 9.28 on, precompiled engines rank first for bf16 too.
bool ranks_compiled_depthwise_first() { return cudnnGetVersion() < 92800; }

}  // namespace

TEST_CASE("the estimate's peak rates are those of NVIDIA's data sheets") {
  using cg::detail::engine_class;
  const auto teraflops = [](cg::dtype type, engine_class kind, const cg::detail::card_figures& gpu) {
    const cg::problem p = layer({64, 512, 56, 56}, {512, 512, 3, 3}, {}, type);
    return cg::detail::operations_of(p) / cg::detail::estimate_step(p, {kind}, gpu).arithmetic /
           cg::detail::cost::share_of_arithmetic / 1e12;
  };
  cg::detail::card_figures a100{80}, t4{75}, rtx4090{89};
  a100.take(108, 1'410'000, 1'215'000, 5120);
  t4.take(40, 1'590'000, 5'001'000, 256);
  rtx4090.take(128, 2'520'000, 10'501'000, 384);
  const auto near = [](double got, double published) { return std::fabs(got / published - 1) < 0.01; };
  CHECK(near(teraflops(cg::dtype::f32, engine_class::other, figures_of_h100()), 67));
  CHECK(near(teraflops(cg::dtype::f32, engine_class::other, a100), 19.5));
  CHECK(near(teraflops(cg::dtype::f32, engine_class::tensor_core, a100), 156));
  CHECK(near(teraflops(cg::dtype::f16, engine_class::tensor_core, a100), 312));
  CHECK(near(teraflops(cg::dtype::f16, engine_class::tensor_core, t4), 65));
  CHECK(near(teraflops(cg::dtype::f16, engine_class::tensor_core, rtx4090), 165.2));
  CHECK(near(figures_of_h100().bytes_per_second(), 3.35e12));
  CHECK(near(t4.bytes_per_second(), 320e9));
}

TEST_CASE("a problem is split only where its slices pay") {
  const auto plan_at_half = [](const cg::problem& p) {
    const simulated machine(card("h100", false));
    cg::options o;
    o.policy.workspace_limit = cg::context().plan(p).workspace_bytes * 6 / 10;
    return cg::context(o).plan(p);
  };
  const cg::plan_info large = plan_at_half(resnet_layer());
  CHECK((large.slices == 2 && large.tensor_core));
  CHECK_THAT(large.why_slow, ContainsSubstring("cut into 2 slices") && ContainsSubstring("needs 24.6 MiB"));
  const cg::plan_info small = plan_at_half(small_layer());
  CHECK(small.slices == 1);
  CHECK_THAT(small.why_slow, ContainsSubstring("cuDNN's first choice"));
  const cg::problem middling =
      layer({16, 16, 24, 240}, {32, 16, 3, 3}, cg::geometry{}.padding(1), cg::dtype::f16);
  CHECK(plan_at_half(middling).slices == 1);
}

TEST_CASE("a depthwise layer gets a compiled engine in place of the generic one, unless that is forbidden") {
  const simulated machine;
  if (!ranks_compiled_depthwise_first()) SKIP("this cuDNN needs no compiling here");
  trial t(
      depthwise(2, 32, 14, cg::dtype::bf16, GENERATE(cg::direction::forward, cg::direction::backward_data)));
  cg::options o;
  cg::context gpu(o);
  CHECK(t.run(gpu) == no_fault);
  CHECK((t.info.runtime_compiled && !t.info.generic && t.info.why_slow.empty()));

  o.policy.forbid_runtime_compiled = o.policy.allow_runtime_compiled = true;
  cg::context strict(o);
  CHECK(t.run(strict) == no_fault);
  CHECK((!t.info.runtime_compiled && t.info.generic));
  CHECK_THAT(t.info.why_slow, ContainsSubstring("which the policy forbids"));
  const environment_variable forbidden("CONVGUARD_FORBID_RUNTIME_COMPILED", "1");
  CHECK_FALSE(cg::context().plan(t.p).runtime_compiled);
}

TEST_CASE("a good depthwise engine is neither compiled away nor given up for a fused bias") {
  const simulated machine(card("h100", false));
  const cg::context gpu;
  const cg::problem p = depthwise(32, 96, GENERATE(56, 112), cg::dtype::f16);
  const cg::plan_info plain = gpu.plan(p), biased = gpu.plan(with_bias_and_relu(p));
  CHECK((!plain.generic && !plain.runtime_compiled));
  CHECK((biased.engine == plain.engine && biased.rung == "unfused"));
  const cg::problem dense =
      layer({8, 64, 56, 56}, {64, 64, 3, 3}, {}, cg::dtype::f16, cg::direction::forward, cg::layout::nhwc);
  const std::uint64_t queries = machine->counts().heuristic_queries;
  CHECK(gpu.plan(with_bias_and_relu(dense)).fused);
  CHECK(machine->counts().heuristic_queries == queries + 1);
}

TEST_CASE("further sizes of a fused layer reuse its compiled kernel") {
  const simulated machine;
  if (cudnnGetVersion() >= 92400) SKIP("this cuDNN's first engine here takes no dynamic shapes");
  cg::options o;
  o.policy.allow_runtime_compiled = true;
  cg::context gpu(o);
  for (const std::int64_t width : {14, 15, 16}) {
    cg::problem p = layer({2, 32, 8, width}, {32, 32, 3, 3}, {}, cg::dtype::f16, cg::direction::forward,
                          cg::layout::nhwc);
    p.bias = cg::tensor(cg::dtype::f16, {32}).desc();
    p.activation = cg::activation::silu;
    const std::uint64_t queries = machine->counts().heuristic_queries;
    trial t(p);
    CHECK(t.run(gpu) == no_fault);
    CHECK((t.info.runtime_compiled && t.info.fused));
    CHECK((machine->counts().heuristic_queries == queries) == (width > 14));
    CHECK(cg::detail::state_of(gpu)->shared->choices.recall(p).own->how.engines[0].has_cached_kernel);
  }
}

TEST_CASE("where cuDNN compiles each size anew, a further size is compiled only once it recurs") {
  const simulated machine(card("h100", false));
  if (cudnnGetVersion() >= 92400) SKIP("this cuDNN reuses its depthwise kernels");
  watched_options o;
  cg::context gpu(o);
  const auto sized = [](std::int64_t batch) { return depthwise(batch, 1024, 112, cg::dtype::bf16); };
  CHECK(cg::convolution(gpu, sized(32)).plan().runtime_compiled);
  blank_tensors data(sized(33));
  const cg::plan_info first = data.run(gpu);
  CHECK_FALSE(first.runtime_compiled);
  CHECK_THAT(first.why_slow, ContainsSubstring("once this size recurs"));
  int calls = 1;
  while (!data.run(gpu).runtime_compiled && calls < 1000) ++calls;
  CHECK((calls > 16 && calls < 1000));
  CHECK(o.notices.empty());
  CHECK(o.plans.back().plan->why_slow.empty());
}
