// A rung may differ from the definition by rounding, but never by range.
#include <cmath>

#include "library/harness.hpp"

namespace test {
namespace {

constexpr auto nhwc = cg::layout::nhwc;

/// Each of its 8 outputs is the sum of 9 x `channels` products.
cg::problem one_sum(cg::dtype type, std::int64_t channels) {
  return layer({1, channels, 3, 3}, {8, channels, 3, 3}, {}, type, cg::direction::forward, nhwc);
}

double first_output(const trial& t) { return cg::detail::load(t.p.output().type, t.output().data(), 0); }

/// Multiplies a tensor's values, which were at most 1.
void stretch(trial& t, role r, double factor) {
  const cg::tensor_desc* const desc = cg::detail::find_tensor(t.p, r);
  if (desc == nullptr || is_in_place(t.p, r)) return;
  if (cg::detail::is_integer(desc->type)) factor = 18;  // those were at most 7
  void* const values = t.host(r).data();
  for (std::int64_t i = 0; i < static_cast<std::int64_t>(t.host(r).size() / size_of(desc->type)); ++i)
    cg::detail::store(desc->type, values, i, factor * cg::detail::load(desc->type, values, i));
}

/// Sums that are too large or too small for the inputs' type, with scales that may bring them back.
trial near_the_ends(problem_source& source, unsigned seed) {
  cg::problem p = source.mixed();
  const cg::dtype type = cg::detail::input_type(p);
  const bool is_f16 = type == cg::dtype::f16, is_int8 = type == cg::dtype::int8;
  const double large = is_f16 ? 256 : is_int8 ? 127 : type == cg::dtype::f64 ? 0x1p500 : 0x1p56;
  const double input = source.one_in(4) && !is_int8 ? (is_f16 ? 0x1p-12 : 1 / large) : large;
  const double sum = input * input;
  const bool is_undone = (input < 1 && is_f16) || source.one_in(2);
  const bool by_scale = p.scale && p.scale->type != cg::dtype::f16;
  if (is_undone && !by_scale) p.alpha = 1 / sum;
  trial t(p, seed);
  for (const role r : cg::detail::all_roles) {
    const bool is_input = r <= role::y && r != cg::detail::output_role(p.direction);
    const double term = is_undone ? 1 : is_f16 ? 65000 : sum;
    stretch(t, r, is_input ? input : r != role::scale ? term : is_undone && by_scale ? 1 / sum : 1);
  }
  t.upload();
  return t;
}

}  // namespace

TEST_CASE("a leaky ReLU with no slope takes a sum below the range of f16 to zero") {
  const any_gpu machine;
  cg::context gpu;
  cg::problem p = one_sum(cg::dtype::f16, 256);
  p.activation = cg::activation::leaky_relu;
  trial t(p);
  fill(t, role::x, -32);
  fill(t, role::w, 1);
  CHECK(t.run(gpu) == no_fault);
  CHECK(first_output(t) == 0);
}

TEST_CASE("an f16 sum may overflow, if an f32 term brings it back") {
  const any_gpu machine(card(GENERATE("h100", "gtx1660ti")));
  cg::options o;
  o.policy.workspace_limit = GENERATE(cg::unlimited, std::size_t{0});
  o.policy.verify = GENERATE(false, true);
  const bool by_scale = GENERATE(true, false);
  cg::context gpu(o);
  cg::problem p = one_sum(cg::dtype::f16, 256);
  (by_scale ? p.scale : p.bias) = cg::tensor(cg::dtype::f32, {8}).desc();
  trial t(p);
  fill(t, role::x, 0.5);
  fill(t, role::w, 64);
  by_scale ? fill(t, role::scale, 1.0 / 1024) : fill(t, role::bias, -73700);
  CHECK(count_calls(cg::run(gpu, p, t.buffers()).attempts, "verify") == 0);
  CHECK(first_output(t) == (by_scale ? 72 : 28));
}

TEST_CASE("a sum of int8 products does not wrap") {
  const any_gpu machine;
  cg::context gpu;
  cg::problem p = one_sum(cg::dtype::int8, 16384);
  p.scale = cg::tensor(cg::dtype::f32, {8}).desc();
  trial t(p);
  fill(t, role::x, 127);
  fill(t, role::w, 127);
  fill(t, role::scale, 0x1p-25);
  CHECK_THAT(cg::run(gpu, p, t.buffers()).why_slow, ContainsSubstring("int32"));
  CHECK(first_output(t) == 71);
}

TEST_CASE("the parts of a split f16 gradient may overflow, if they cancel") {
  const simulated machine(card(GENERATE("h100", "gtx1660ti")));
  machine->inflate_workspace(sim::match{}.when([](const sim::convolution& c) { return c.x.dims[0] > 1; }),
                             mib * mib);
  cg::context gpu;
  trial t(layer({2, 8, 32, 32}, {8, 8, 1, 1}, {}, cg::dtype::f16, cg::direction::backward_filter, nhwc));
  for (std::int64_t i = 0; i < 16384; ++i)
    cg::detail::store(t.p.y.type, t.host(role::y).data(), i, i < 8192 ? 100 : -99);
  fill(t, role::x, 1);
  CHECK(cg::run(gpu, t.p, t.buffers()).slices == 2);
  CHECK(first_output(t) == 1024);
}

TEST_CASE("a leaky ReLU is fused only with a slope for which cuDNN's formula is ours", "[kernels]") {
  const any_gpu machine;
  cg::options o;
  o.policy.allow_runtime_compiled = true;
  cg::context gpu(o);
  cg::problem p = with_bias_and_relu(
      layer({2, 32, 8, 8}, {32, 32, 3, 3}, {}, cg::dtype::f16, cg::direction::forward, nhwc));
  p.activation = cg::activation::leaky_relu;
  p.activation_parameter = GENERATE(2.5, -0.5);
  trial t(p);
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.fault_by_definition() == no_fault);
  if (p.activation_parameter > 1) CHECK_FALSE(t.info.fused);
}

TEST_CASE("random layers with values near the ends of their range are right on every rung", "[kernels]") {
  const any_gpu machine;
  cg::context gpu;
  problem_source source(31);
  using cg::detail::recipe;
  const std::vector<void (*)(recipe&)> rungs{
      [](recipe&) {},
      [](recipe& r) { r.batch_slices = 3; },
      [](recipe& r) { r.spatial_slices = 3; },
      [](recipe& r) { r.channel_slices = 2; },
      [](recipe& r) { r.repacked = true; },
      [](recipe& r) { r.repacked = r.padded = true; },
      [](recipe& r) { r.repacked = r.widened = true; },
      [](recipe& r) { r.repacked = r.widened = true, r.batch_slices = 2; },
      [](recipe& r) { r.builtin = true; }};
  for (const auto& take : rungs) {
    int ran = 0;
    for (unsigned i = 0; i < 2000 && ran < 40; ++i) {
      trial t = near_the_ends(source, i + 1);
      recipe how;
      take(how);
      how.unfused = !how.builtin && cg::detail::has_epilogue(t.p) && !source.one_in(3);
      if (how.widened && !cg::detail::is_half(cg::detail::input_type(t.p))) continue;
      INFO(rung_name(how) << ": " << cg::to_string(t.p));
      // Winograd and FFT spread one element's rounding over its neighbours.
      if (!run_recipe(gpu, t, how, ran % 8 == 7) || t.info.winograd_or_fft) continue;
      REQUIRE(t.fault_of_range() == no_fault);
      ++ran;
    }
    CHECK(ran == 40);
  }
}

TEST_CASE("verification blames no engine for such values", "[kernels]") {
  const any_gpu machine(card(GENERATE("h100", "gtx1660ti")));
  cg::options o;
  o.policy.verify = true;
  cg::context gpu(o);
  problem_source source(32);
  for (unsigned i = 0; i < 200; ++i) {
    const trial t = near_the_ends(source, i + 1);
    INFO(cg::to_string(t.p));
    const cg::plan_info info = cg::run(gpu, t.p, t.buffers());
    REQUIRE(count_calls(info.attempts, "verify") == 0);
    if (!info.winograd_or_fft) REQUIRE(t.fault_of_range() == no_fault);
  }
}

}  // namespace test
