// Cuts for problems whose size or halo defeats the plain ones.
#include <convguard/detail/tuning/choice_text.hpp>

#include "library/harness.hpp"

namespace test {

TEST_CASE("an oversized tensor is never launched whole if slices fit") {
  const simulated machine(card("h100", false));
  machine->on_launch({sim::match{}.over_bytes(1ULL << 32), sim::effect::sticky_fault});
  cg::options o;
  o.policy.workspace_limit = 64 * mib;
  cg::context gpu(o);
  const cg::problem p =
      layer({1, 32, 448, 448, 448}, {32, 32, 3, 3, 3}, cg::geometry{}.padding(1), cg::dtype::f16);
  CHECK(blank_tensors(p).run(gpu).slices > 32);

  o.policy.workspace_limit = 0;
  CHECK(cg::context(o).plan(p).rung == "builtin");
}

TEST_CASE("a halo that exceeds the limit is cut away") {
  const cg::direction way = GENERATE(from_range(directions));
  const simulated machine(card("gtx1660ti"));  // which runs bf16 only as a widened copy
  const auto dilated = cg::geometry{}.padding(512).end_padding(0).dilation(256);
  const auto [p, limit] = GENERATE_COPY(table<cg::problem, std::size_t>(
      {{layer({1, 8, 1024}, {8, 8, 3}, dilated, cg::dtype::bf16, way), 8192},
       {layer({1, 8, 48, 48}, {8, 8, 3, 3}, cg::geometry{}.padding(1), cg::dtype::bf16, way), 8192}}));
  cg::options o;
  o.policy.workspace_limit = limit;
  cg::context gpu(o);
  trial t(with_beta(p, 0.5));
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.fault_by_definition() == no_fault);
  CHECK(t.info.workspace_bytes <= limit);
}

TEST_CASE("slices in padding, along two axes and in phases match the definition") {
  const any_gpu machine;
  cg::context gpu;
  problem_source source(11);
  int in_phases = 0;
  for (unsigned i = 0; i < 90; ++i) {
    const auto two = [&](std::int64_t least, std::int64_t most) {
      return cg::dims{source.between(least, most), source.between(least, most)};
    };
    const auto g = cg::geometry{}
                       .padding(two(0, 14))
                       .end_padding(two(0, 14))
                       .dilation(two(1, 4))
                       .stride(source.one_in(3) ? two(1, 3) : cg::dims{1});
    cg::problem p =
        with_beta(layer({2, 3, 9, 11}, {4, 3, source.between(1, 3), 2}, g, cg::dtype::f32, directions[i % 3]),
                  i % 2 == 0 ? 0.5 : 0);
    if (p.direction != cg::direction::backward_filter && source.one_in(2)) p = with_bias_and_relu(p);
    cg::detail::recipe how;
    how.repacked = how.unfused = true;
    how.spatial_slices = source.between(1, 9);
    how.cross_slices = source.between(1, 5);
    how.phases = source.between(1, 4);
    if (!cg::detail::has_phases(cg::detail::canonical(p), how.phases)) how.phases = 1;
    in_phases += how.phases > 1 ? 1 : 0;
    INFO(cg::detail::write_choice({how, {}}) << ": " << cg::to_string(p));
    trial t(p, i + 1);
    how.repacked = cg::detail::rewriter::apply(cg::detail::canonical(p), how)->copies;
    REQUIRE(run_recipe(gpu, t, how));
    CHECK(t.fault_by_definition() == no_fault);
    CHECK(cg::detail::read_choice(cg::detail::write_choice({how, {}}))->recipe.slices() == how.slices());
  }
  CHECK(in_phases > 5);
}

TEST_CASE("a schedule does not grow with the size of its elementwise steps") {
  cg::problem p = with_bias_and_relu(layer({1, 1, 16000000, 16000000}, {1, 1, 1, 1}));
  p.alpha = 2;
  cg::detail::recipe how;
  how.unfused = true;
  CHECK(cg::detail::rewriter::apply(cg::detail::canonical(p), how)->steps.size() == 2);
}

}  // namespace test
