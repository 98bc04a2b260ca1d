// Each rung, and each pair of rungs, gives the right numbers; and the ladder reaches for it when it should.
#include <cmath>

#include "library/harness.hpp"

namespace test {
namespace {

constexpr int rewrite_count = 7;

void add_rewrite(cg::detail::recipe& how, int which, problem_source& source) {
  if (which == 0) how.batch_slices = source.between(2, 4);
  if (which == 1) how.spatial_slices = source.between(2, 4);
  if (which == 2) how.channel_slices = 2;
  how.repacked = how.repacked || which == 3;
  how.padded = how.padded || which == 4;
  how.widened = how.widened || which == 5;
  how.unfused = how.unfused || which == 6;
}

/// The root mean square of the error, which a bound on each element would not resolve.
double rms_error(trial& t) {
  const cg::detail::reference truth(t.p,
                                    {t.host(role::x).data(), t.host(role::w).data(), t.host(role::y).data()});
  const std::vector<char> result = t.output();
  double sum = 0;
  cg::detail::for_each_position(t.p.w.shape, [&](const cg::dims& at) {
    sum += std::pow(
        cg::detail::load(t.p.w.type, result.data(), cg::detail::offset_of(t.p.w, at)) - truth.at(at).value,
        2);
  });
  return std::sqrt(sum / static_cast<double>(t.p.w.shape.product()));
}

}  // namespace

TEST_CASE("every rewrite and pair of rewrites matches the reference, with beta") {
  const any_gpu machine;
  cg::context gpu;
  const cg::direction way = GENERATE(from_range(directions));
  problem_source source(5);
  for (int first = 0; first < rewrite_count; ++first) {
    for (int second = first; second < rewrite_count; ++second) {
      int ran = 0;
      for (unsigned i = 0; i < 2000 && ran < 5; ++i) {
        cg::detail::recipe how;
        add_rewrite(how, first, source);
        add_rewrite(how, second, source);
        cg::problem p = source.any(way);
        if (p.beta == 0 && ran > 0) p.beta = -0.75;
        const auto steps = cg::detail::rewriter::apply(cg::detail::canonical(p), how);
        if (!steps || (how.widened && size_of(p.x.type) != 2) || (how.slices() > 1 && steps->slices == 1))
          continue;
        trial t(p, i + 1);
        INFO(rung_name(how) << " in " << how.slices() << ": " << cg::to_string(p));
        if (!run_recipe(gpu, t, how, ran == 4)) continue;
        REQUIRE(t.fault() == no_fault);
        ++ran;
      }
      INFO("rewrites " << first << " and " << second << ", " << to_string(way));
      CHECK(ran == 5);
    }
  }
}

TEST_CASE("a split bf16 filter gradient is rounded twice, not once for each slice") {
  const simulated machine;
  cg::context gpu;
  trial t(layer({16, 8, 4, 4}, {8, 8, 3, 3}, {}, cg::dtype::bf16, cg::direction::backward_filter));
  REQUIRE(run_recipe(gpu, t, {}));
  const double whole = rms_error(t);
  REQUIRE(run_recipe(gpu, t, {16}));
  CHECK(t.info.slices == 16);
  CHECK(rms_error(t) < 1.6 * whole);
}

TEST_CASE("a tight limit splits the batch in as few slices as keep the tensor cores") {
  const simulated machine(card("h100", false));
  cg::options tight;
  tight.policy.workspace_limit = 8 * mib;
  cg::context gpu(tight);
  const cg::plan_info info = blank_tensors(resnet_layer(31)).run(gpu);
  CHECK(info.rung == "split");
  CHECK(info.tensor_core);
  CHECK(gpu.memory().peak_bytes <= 8 * mib);
  const auto launches = machine->take_launches();
  REQUIRE(launches.size() == static_cast<std::size_t>(info.slices));
  CHECK(launches.back().x.dims[0] < launches.front().x.dims[0]);
  CHECK(gpu.plan(resnet_layer(cg::detail::ceil_div(31, info.slices - 1))).slices > 1);
}

TEST_CASE("a filter gradient splits when its only odd tensor is the output") {
  const simulated machine;
  cg::problem p = resnet_layer();
  p.direction = cg::direction::backward_filter;
  p.w.strides = cg::detail::packed_strides({64, 65, 3, 3}, cg::layout::nchw);
  cg::options tight;
  tight.policy.workspace_limit = 16 * mib;
  const cg::plan_info info = cg::context(tight).plan(p);
  CHECK(info.rung == "split+repacked");
  CHECK(info.tensor_core);
}

TEST_CASE("a misaligned tensor is repacked for the tensor cores, if that pays and the limit allows it") {
  const simulated machine(card("h100", false));
  const bool large = GENERATE(true, false), unlimited_workspace = GENERATE(true, false);
  cg::problem p = layer({large ? 32 : 1, 64, large ? 56 : 8, large ? 56 : 8}, {64, 64, 3, 3}, {},
                        cg::dtype::f16, cg::direction::forward, cg::layout::nhwc);
  p.x.alignment = p.y.alignment = 2;
  cg::options o;
  if (!unlimited_workspace) o.policy.workspace_limit = 0;
  const cg::plan_info info = cg::context(o).plan(with_beta(p, 1));
  if (cudnnGetVersion() >= 92800) SKIP("this cuDNN has tensor cores for the whole of it");
  CHECK(info.rung == (large && unlimited_workspace ? "repacked" : "whole"));
  CHECK(info.tensor_core == (large && unlimited_workspace));
  CHECK_FALSE(info.why_slow.empty());
}

TEST_CASE("bf16 is widened on a card that has no engine for it, in slices if need be") {
  const simulated machine(card("gtx1660ti"));
  const cg::direction way = GENERATE(from_range(directions));
  cg::options o;
  o.policy.workspace_limit = GENERATE(cg::unlimited, std::size_t{24} << 10);
  cg::context gpu(o);
  trial t(with_beta(small_layer(way, cg::dtype::bf16), 1));
  CHECK(t.run(gpu) == no_fault);
  CHECK_THAT(t.info.rung, ContainsSubstring("widened"));
  CHECK((t.info.slices > 1) == (o.policy.workspace_limit != cg::unlimited));
  CHECK(gpu.memory().peak_bytes <= o.policy.workspace_limit);
}

TEST_CASE("an epilogue is fused where cuDNN has an engine, and runs in steps where not") {
  const simulated machine;
  const bool has_engine = GENERATE(true, false);
  if (!has_engine) machine->remove_engines(sim::match{}.fused());
  cg::problem p =
      with_bias_and_relu(layer({2, 16, 8, 8}, {16, 16, 3, 3}, {}, GENERATE(cg::dtype::f16, cg::dtype::f32)));
  p.residual = p.y;
  p.residual_is_output = GENERATE(false, true);
  cg::context gpu;
  trial t(p);
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.fused == has_engine);
  CHECK(t.info.rung == (has_engine ? "whole" : "unfused"));
}

}  // namespace test
