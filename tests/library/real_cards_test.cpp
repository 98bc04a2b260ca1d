// What real cards do and a simple model of them would not.
#include <cmath>
#include <thread>

#include "library/harness.hpp"

namespace test {
namespace {

sim::machine orin_with_page_cache(std::size_t bytes) {
  sim::machine setup = card("agx-orin", false);
  setup.page_cache_bytes = bytes;
  return setup;
}

enum class data { signed_values, positive, heavy_tails };

void refill(trial& t, data kind) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  for (const role r : {role::x, role::w, role::y}) {
    for (std::int64_t i = 0; i < cg::detail::find_tensor(t.p, r)->shape.product(); ++i) {
      const double value = normal(random);
      const double scale = kind == data::heavy_tails ? std::exp(normal(random)) : 1;
      cg::detail::store(t.p.x.type, t.host(r).data(), i,
                        scale * (kind == data::positive ? std::fabs(value) : value));
    }
  }
  t.upload();
}

}  // namespace

TEST_CASE("verification passes healthy Winograd and FFT engines, and catches wrong ones") {
  const simulated machine(card("gtx1660ti"));
  const auto [method, taps] = GENERATE(table<sim::method, int>({{sim::method::fused_winograd, 3},
                                                                {sim::method::winograd, 3},
                                                                {sim::method::winograd, 5},
                                                                {sim::method::fft, 3}}));
  const cg::direction way = GENERATE(from_range(directions));
  if (method == sim::method::fused_winograd && way == cg::direction::backward_filter)
    return;  // there is none
  CAPTURE(method, taps, way);
  const sim::match others =
      sim::match{}.when([wanted = method](const auto& c) { return c.method != wanted; });
  machine->remove_engines(others);
  cg::options o;
  o.policy.verify = true;
  trial t(layer({4, 4, 20, 20}, {4, 4, taps, taps}, cg::geometry{}.padding(taps / 2), cg::dtype::f32, way));
  for (const data kind : {data::signed_values, data::positive, data::heavy_tails}) {
    refill(t, kind);
    cg::context gpu(o);
    const cg::plan_info served = cg::run(gpu, t.p, t.buffers());
    CHECK(served.winograd_or_fft);
    CHECK(count_calls(served.attempts, "verify") == 0);
  }

  refill(t, data::signed_values);
  machine->on_launch({sim::match{}, sim::effect::wrong_in_last_tenth});
  cg::context gpu(o);
  CHECK(failure_of<cg::execution_error>([&] { cg::run(gpu, t.p, t.buffers()); }).cause ==
        cg::cause::wrong_results);
}

TEST_CASE("a convolution may be a thread's first use of CUDA") {
  const any_gpu machine;
  cg::context gpu;
  trial t(small_layer());
  const std::vector<char> pageable = t.host(role::x);
  cg::buffers on_cpu = t.buffers();
  on_cpu.x = const_cast<char*>(pageable.data());
  const auto on_new_thread = [&](const cg::buffers& at) {
    std::string failure;
    std::thread([&] {
      if (const cg::outcome done = cg::try_call([&] { cg::run(gpu, t.p, at); }); !done)
        failure = done.report().message;
    }).join();
    return failure;
  };
  CHECK(on_new_thread(t.buffers()) == no_fault);
  CHECK(t.fault() == no_fault);
  if (sim::present()) CHECK_THAT(on_new_thread(on_cpu), ContainsSubstring("cannot reach"));
}

TEST_CASE("on an integrated GPU, a workspace is tried although little looks free") {
  const std::size_t page_cache = GENERATE(4 * gib, std::size_t{0});
  const simulated machine(orin_with_page_cache(page_cache));
  cg::context gpu;
  const cg::problem p = layer({32, 64, 56, 56}, {64, 64, 3, 3}, cg::geometry{}.padding(1), cg::dtype::f16);
  blank_tensors tensors(p);
  const std::size_t best = gpu.plan(p).workspace_bytes;
  REQUIRE(best > 8 * mib);
  machine->set_free(6 * mib);
  const std::size_t taken = tensors.run(gpu).workspace_bytes;
  CHECK((page_cache > 0 ? taken == best : taken <= 6 * mib));
  CHECK(gpu.counters().recoveries == (page_cache > 0 ? 0 : 1));
}

TEST_CASE("on an integrated GPU, memory is blamed only if it cannot be had") {
  const std::size_t page_cache = GENERATE(4 * gib, std::size_t{0});
  const simulated machine(orin_with_page_cache(page_cache));
  watched_options o;
  cg::context gpu(o);
  blank_tensors tensors(small_layer());
  machine->set_free(6 * mib);
  machine->on_launch({sim::match{}});
  machine->fail("cudnnCreate", CUDNN_STATUS_INTERNAL_ERROR);
  for (const cg::report& r :
       {failure_of<cg::error>([&] { tensors.run(gpu); }), failure_of<cg::error>([&] { cg::context{o}; })})
    CHECK(r.cause == (page_cache > 0 ? cg::cause::unknown : cg::cause::memory_held_by_others));
}

TEST_CASE("reserving on an integrated GPU leaves the page cache alone") {
  const simulated machine(orin_with_page_cache(4 * gib));
  cg::options o;
  o.memory.growth = cg::growth::reserve;
  const cg::context gpu(o);
  CHECK(cg::detail::query_memory().free >= o.memory.headroom_bytes);
  CHECK(gpu.memory().reserved_bytes > 20 * gib);
}

TEST_CASE("a bf16 bias gradient, which cuDNN would refuse, is summed on the device") {
  const any_gpu machine;
  watched_options o;
  cg::context gpu(o);
  const cg::device_buffer dy(std::vector<std::uint16_t>{0x3f80, 0x4000, 0x4040, 0x4080}),
      db(4);  // 1, 2, 3, 4
  cg::backward_bias(gpu, {dy.data(), cg::dtype::bf16, {1, 2, 2}}, {db.data(), cg::dtype::bf16, {2}});
  CHECK(db.download<std::uint16_t>() == std::vector<std::uint16_t>{0x4040, 0x40e0});  // 3, 7
  CHECK(o.notices.empty());
}

}  // namespace test
