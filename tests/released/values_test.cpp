// The values that describe a problem, and the defaults of all values.
// CMakeLists.txt says what may change here.
#include "support.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <limits>

TEST_CASE("dims") {
  static_assert(cg::dims::capacity == 5);
  const std::array<short, 3> raw{2, 3, 4};
  const cg::dims listed{2, 3, 4}, converted = std::vector<int>{2, 3, 4};
  CHECK((listed == converted && listed == cg::dims::from(raw.data(), raw.size())));
  CHECK((listed.size() == 3 && listed[1] == 3 && listed.product() == 24));
  CHECK(std::vector<int64_t>(listed.begin(), listed.end()) == std::vector<int64_t>{2, 3, 4});
  CHECK(cg::to_string(listed) == "2x3x4");
  cg::dims grown;
  CHECK(grown.empty());
  grown.push_back(1);
  grown[0] = 7;
  CHECK((grown == cg::dims{7} && grown != listed));
  CHECK(cg::dims{1, 2, 3, 4, 5, 6}.size() == 6);
}

TEST_CASE("tensors") {
  static_assert(cg::size_of(cg::dtype::f32) == 4 && cg::size_of(cg::dtype::f64) == 8);
  static_assert(cg::size_of(cg::dtype::f16) == 2 && cg::size_of(cg::dtype::bf16) == 2);
  alignas(16) std::array<float, 2> place{};
  float* const data = place.data();
  const void* const untyped = data;
  const cg::dims shape{2, 3, 4}, first{12, 4, 1}, last{12, 1, 3}, gaps{100, 10, 2};
  const cg::dtype f32 = cg::dtype::f32;
  const cg::tensor t(data, shape);
  CHECK((t.data() == data && !t.read_only() && t.desc().alignment == 16));
  CHECK((t.desc().shape == shape && t.desc().strides == first));
  CHECK(t.desc().span_bytes() == 96);
  CHECK(cg::tensor(data + 1, shape).desc().alignment == 4);
  CHECK(cg::tensor(data, shape, cg::layout::nhwc).desc().strides == last);
  CHECK(cg::tensor(data, shape, gaps).desc().span_bytes() == 508);
  CHECK(cg::tensor(untyped, f32, shape).read_only());
  CHECK(cg::tensor(untyped, f32, shape).desc() == t.desc());
  CHECK(cg::tensor(untyped, f32, shape, cg::layout::nhwc).desc().strides == last);
  CHECK(cg::tensor(untyped, f32, shape, gaps).desc() != t.desc());
  CHECK((cg::tensor(f32, shape).data() == nullptr && cg::tensor(f32, shape).desc() == t.desc()));
  CHECK(cg::tensor(f32, shape, cg::layout::nhwc).desc().strides == last);
  CHECK(cg::tensor(f32, shape, gaps).desc().strides == gaps);
  CHECK(cg::tensor(static_cast<const double*>(nullptr), shape).desc() ==
        cg::tensor(cg::dtype::f64, shape).desc());
  CHECK(cg::tensor(static_cast<__half*>(nullptr), shape).desc() == cg::tensor(cg::dtype::f16, shape).desc());
  CHECK(cg::tensor(static_cast<__nv_bfloat16*>(nullptr), shape).desc() ==
        cg::tensor(cg::dtype::bf16, shape).desc());
}

TEST_CASE("geometries and shapes") {
  const cg::geometry g;
  CHECK((g == g.padding(0).stride(1).dilation(1).groups(1) && !(g == g.flip_filter())));
  CHECK((g.pad_end.empty() && g.end_padding({3, 4}).pad_end == cg::dims{3, 4}));
  CHECK(cg::output_shape({1, 1, 20, 40}, {1, 1, 2, 3},
                         g.padding({1, 2}).end_padding({3, 4}).stride({5, 6}).dilation({7, 8})) ==
        cg::dims{1, 1, 4, 5});
  CHECK(cg::output_shape({1, 1, 20}, {1, 1, 2}, g.padding(1).end_padding(2).stride(3).dilation(4)) ==
        cg::dims{1, 1, 7});
  CHECK(cg::output_shape({2, 4, 8, 8}, {6, 4, 3, 3}) == cg::dims{2, 6, 6, 6});
  CHECK(cg::output_shape({2, 4, 8, 8}, {6, 2, 3, 3}, g.padding(1).stride(2).groups(2)) ==
        cg::dims{2, 6, 4, 4});
  CHECK(cg::transposed_output_shape({2, 4, 8}, {4, 6, 3}) == cg::dims{2, 6, 10});
  CHECK(cg::transposed_output_shape({2, 4, 8}, {4, 6, 3}, g.stride(2)) == cg::dims{2, 6, 17});
  CHECK_THROWS_AS(cg::output_shape({2, 4, 8}, {6, 3, 3}), cg::invalid_problem);
  CHECK_THROWS_AS(cg::transposed_output_shape({2, 4, 8}, {6, 3, 3}), cg::invalid_problem);
}

TEST_CASE("problems and epilogues") {
  float place = 0;
  const cg::tensor x(cg::dtype::f32, {2, 4, 8}), w(cg::dtype::f32, {6, 4, 3}), b(cg::dtype::f32, {6}),
      y(&place, {2, 6, 6});
  const cg::geometry g = cg::geometry{}.flip_filter();
  const cg::epilogue e = cg::epilogue{}.alpha(2).beta(3).bias(b).residual(y, 4).relu();
  const cg::problem plain = cg::problem::forward(x, w, y);
  CHECK(
      (plain == cg::problem::forward(x, w, y, {}, cg::epilogue{}.alpha(1).beta(0)) && !plain.is_transposed));
  CHECK(cg::problem::forward(x, w, y, g, cg::epilogue{}.residual(y)) ==
        cg::problem::forward(x, w, y, g, cg::epilogue{}.residual(y, 1)));
  CHECK_FALSE(cg::problem::forward(x, w, y, g, e) == plain);
  CHECK(cg::with_batch(plain, 9).output().shape == cg::dims{9, 6, 6});
  CHECK_FALSE(cg::to_string(plain).empty());
  CHECK(plain.output() == y.desc());
  CHECK(cg::problem::backward_filter(x, y, w).output() == w.desc());
  CHECK(cg::problem::backward_data(y, w, x).output() == x.desc());
  const cg::problem transposed = cg::problem::transposed(y, w, x);
  CHECK((transposed.is_transposed && transposed.output() == x.desc()));
  for (const auto make :
       {cg::problem::backward_data, cg::problem::backward_filter, cg::problem::transposed}) {
    CHECK_FALSE(make(x, w, y, g, e) == make(x, w, y, {}, e));
    CHECK_FALSE(make(x, w, y, g, e) == make(x, w, y, g, {}));
  }
}

TEST_CASE("defaults") {
  static_assert(cg::unlimited == std::numeric_limits<size_t>::max());
  const cg::options o;
  CHECK((!o.device && !o.host.stream && o.host.handle == nullptr && !o.host.workspace));
  CHECK((o.policy.workspace_limit == cg::unlimited && !o.policy.deterministic && o.policy.allow_tf32));
  CHECK((!o.policy.allow_reduced_precision_sums && !o.policy.allow_runtime_compiled));
  CHECK((!o.policy.snapshot && !o.policy.verify));
  CHECK((o.memory.growth == cg::growth::on_demand && o.memory.cap_bytes == cg::unlimited));
  CHECK((o.memory.cap_fraction == 1 && o.memory.headroom_bytes == size_t{256} << 20));
  CHECK((o.retry.retries == 4 && o.retry.first_delay.count() == 50 && o.cache_capacity == 1024));
  CHECK((!o.allocator && o.reclaim_hooks.empty() && !o.observer && !o.last_resort && !o.tuning && !o.cache));
  const cg::report r;
  CHECK((r.cause == cg::cause::unknown && r.kind == cg::error_kind::execution && !r.output_touched));
  CHECK((r.facts.device_in_use == -1 && r.facts.driver.installed_devices == -1));
  CHECK((cg::attempt{}.engine == -1 && cg::plan_info{}.engine == -1 && cg::plan_info{}.slices == 1));
  CHECK(cg::notice{}.kind == cg::notice_kind::warning);
}
