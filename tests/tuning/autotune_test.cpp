#include <catch2/generators/catch_generators.hpp>

#include <set>
#include <thread>

#include "support.hpp"

namespace {

sim::match batch_of(std::int64_t samples) {
  return sim::match{}.when([=](const sim::convolution& c) { return c.x.dims[0] == samples; });
}

std::size_t timed(const cg::plan_info& info) {
  return static_cast<std::size_t>(std::count_if(info.attempts.begin(), info.attempts.end(),
                                                [](const cg::attempt& a) { return a.call == "time"; }));
}

std::size_t count_of(const std::vector<sim::convolution>& launches, const sim::match& which) {
  return static_cast<std::size_t>(std::count_if(launches.begin(), launches.end(), which));
}

}  // namespace

TEST_CASE_METHOD(simulated, "the tuner picks the engine that the clock favours") {
  cg::problem p = layer(4, 32, 16);
  p.direction =
      GENERATE(cg::direction::forward, cg::direction::backward_data, cg::direction::backward_filter);
  const cg::plan_info usual = prepare(p);
  CHECK_FALSE(usual.tuned);
  tune();
  const std::vector<cg::attempt> field = prepare(p).attempts;
  const auto last = std::find_if(field.rbegin(), field.rend(), [&](const cg::attempt& a) {
    return a.call == "time" && a.rung == "whole" && a.engine != usual.engine;
  });
  REQUIRE(last != field.rend());

  card.scale_time(sim::match{}.engine(last->engine), 0.01);
  const cg::plan_info tuned = prepare(p);
  CHECK(tuned.tuned);
  CHECK(tuned.engine == last->engine);
  CHECK(tuned.slices == 1);
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(simulated, "the tuner picks the split that the clock favours") {
  std::int64_t slices = 2;
  SECTION("with no limit") {}
  SECTION("under a limit") {
    options.policy.workspace_limit = 8 * sim::mib;
    slices = 16;
  }
  REQUIRE(prepare(large_layer()).slices != slices);
  card.scale_time(batch_of(32 / slices), 0.01);
  tune();
  CHECK(prepare(large_layer()).slices == slices);
}

TEST_CASE_METHOD(simulated, "the tuner undoes a split or a fusion that does not pay") {
  SECTION("split") {
    options.policy.workspace_limit = 8 * sim::mib;
    REQUIRE(prepare(large_layer()).slices > 1);
    card.scale_time(batch_of(32), 0.001);
    tune();
    CHECK(prepare(large_layer()).rung == "whole");
  }
  SECTION("fusion") {
    const cg::problem p = layer(4, 32, 16, cg::epilogue{}.bias({cg::dtype::f32, {32}}).relu());
    REQUIRE(prepare(p).fused);
    card.scale_time(sim::match{}.fused(), 1000);
    tune();
    CHECK(prepare(p).rung == "unfused");
  }
}

TEST_CASE_METHOD(
    simulated,
    "of plans that are about as fast, the one with the least workspace wins, and then the ladder's pick") {
  const cg::plan_info usual = prepare(large_layer());
  card.scale_time(sim::match{},
                  100);  // until the time for moving data, which is the same for all, is lost in it
  tune();
  const cg::plan_info free_run = prepare(large_layer());
  const auto time_of = [&](std::int64_t engine) {
    const auto found = std::find_if(free_run.attempts.begin(), free_run.attempts.end(), [&](const auto& a) {
      return a.call == "time" && a.rung == "whole" && a.engine == engine;
    });
    REQUIRE(found != free_run.attempts.end());
    return std::stod(found->reason);
  };
  const auto others = [&](const sim::convolution& c) {
    return c.engine != usual.engine && c.engine != plain_engine;
  };
  card.scale_time(sim::match{}.when(others), 100);
  const double as_fast = time_of(usual.engine) / time_of(plain_engine);
  SECTION("less workspace") {
    card.scale_time(sim::match{}.engine(plain_engine), 1.01 * as_fast);
    CHECK(prepare(large_layer()).engine == plain_engine);
    card.scale_time(sim::match{}.engine(plain_engine), 1.02);
    CHECK(prepare(large_layer()).engine == usual.engine);
  }
  SECTION("the same workspace") {
    card.inflate_workspace(sim::match{}, 32 * sim::mib);
    card.scale_time(sim::match{}.engine(plain_engine), 0.999 * as_fast);
    CHECK(prepare(large_layer()).engine == usual.engine);
    card.scale_time(sim::match{}.engine(plain_engine), 0.985);
    CHECK(prepare(large_layer()).engine == plain_engine);
  }
}

TEST_CASE_METHOD(simulated, "no candidate breaks the limit, the policy or the errata") {
  options.policy.workspace_limit = 8 * sim::mib;
  options.policy.allow_tf32 = GENERATE(true, false);
  options.errata.add("direction=forward engine=0");
  tune();
  CHECK(timed(prepare(large_layer())) > 3);
  const auto launches = card.take_launches();
  CHECK(count_of(launches,
                 sim::match{}.when([](const auto& c) { return c.workspace_bytes > 8 * sim::mib; })) == 0);
  CHECK(count_of(launches, sim::match{}.engine(plain_engine)) == 0);
  CHECK((count_of(launches, sim::match{}.tensor_core()) > 0) == options.policy.allow_tf32);
}

TEST_CASE_METHOD(simulated, "a lent workspace is the only workspace") {
  const cg::device_buffer lent(8 * sim::mib);
  options.host.workspace = cg::memory_span{lent.data(), lent.bytes()};
  tune();
  CHECK(prepare(large_layer()).tuned);
  std::size_t with_workspace = 0;
  std::size_t outside = 0;
  for (const sim::convolution& c : card.take_launches()) {
    if (c.workspace_bytes == 0) continue;
    const std::uintptr_t offset = cg::detail::address_of(c.workspace) - cg::detail::address_of(lent.data());
    ++with_workspace;
    outside += offset > lent.bytes() || offset + c.workspace_bytes > lent.bytes() ? 1U : 0U;
  }
  CHECK(with_workspace > 0);
  CHECK(outside == 0);
}

TEST_CASE_METHOD(simulated, "tuning stays under the cap and leaves nothing behind") {
  options.memory.cap_bytes = 80 * sim::mib;
  card.scale_time(sim::match{}.engine(plain_engine), 0.001);
  tune();
  cg::context gpu(options);
  const std::size_t free_before = cg::detail::query_memory().free;
  const cg::convolution conv(gpu, large_layer());
  REQUIRE(conv.plan().tuned);
  REQUIRE(conv.plan().workspace_bytes == 0);
  CHECK(gpu.memory().peak_bytes > 64 * sim::mib);
  CHECK(gpu.memory().peak_bytes <= options.memory.cap_bytes);
  CHECK(gpu.memory().reserved_bytes == 0);
  CHECK(cg::detail::query_memory().free == free_before);
  CHECK(card.live().events == 0);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE_METHOD(simulated, "too little memory to tune leaves the choice to the ladder") {
  const cg::plan_info usual = prepare(large_layer());
  SECTION("for the tensors") { options.memory.cap_bytes = 40 * sim::mib; }
  SECTION("for the workspace beside them") { options.memory.cap_bytes = 60 * sim::mib; }
  SECTION("on the device") { card.set_free(360 * sim::mib); }
  tune();
  const cg::plan_info info = prepare(large_layer());
  CHECK_FALSE(info.tuned);
  CHECK(info.engine == usual.engine);
  CHECK(mentions(warnings, "not tuned: there is no room"));
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE_METHOD(simulated, "the budget ends the search") {
  SECTION("no rival starts that could not finish") {
    card.scale_time(sim::match{}, 1e8);
    tune();
    const cg::plan_info info = prepare(large_layer());
    CHECK(info.tuned);
    CHECK(timed(info) == 1);
  }
  SECTION("time on the host counts") {
    const auto dawdle = [](const sim::convolution&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      return true;
    };
    card.scale_time(sim::match{}.when(dawdle), 1);
    options.tuning = cg::autotune(std::chrono::milliseconds(40));
    CHECK(prepare(large_layer()).tuned);
    CHECK(card.counts().launches <= 20);
  }
  SECTION("it must be positive") { CHECK_THROWS_AS(cg::autotune({}), cg::usage_error); }
}

TEST_CASE_METHOD(simulated, "clear losers are dropped early") {
  const auto [factor, launches] = GENERATE(std::pair{10.0, 2U}, std::pair{1e5, 1U});
  const sim::match loser = batch_of(32).engine(plain_engine);
  card.scale_time(loser, factor);
  tune();
  CHECK(prepare(large_layer()).tuned);
  CHECK(count_of(card.take_launches(), loser) == launches);
}

TEST_CASE_METHOD(simulated, "a candidate that fails to launch is barred") {
  const std::int64_t usual = prepare(large_layer()).engine;
  const sim::match faulty = sim::match{}.engine(GENERATE_COPY(usual, plain_engine));
  card.scale_time(faulty, 0.001);
  card.on_launch({faulty, GENERATE(sim::effect::fail, sim::effect::fail_after_partial_write)});
  tune();
  cg::context gpu(options);
  const cg::plan_info info = cg::convolution(gpu, large_layer()).plan();
  CHECK(info.tuned);
  sim::convolution winner;
  winner.engine = info.engine;
  CHECK_FALSE(faulty(winner));
  CHECK(warnings.size() == 1);
  CHECK(mentions(warnings, "failed to launch while tuning"));
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE_METHOD(simulated, "when nothing can be timed, nothing is barred") {
  const cg::plan_info usual = prepare(large_layer());
  const auto [call, status] =
      GENERATE(std::pair<const char*, int>{"cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED},
               std::pair<const char*, int>{"cudaEventCreateWithFlags", cudaErrorMemoryAllocation},
               std::pair<const char*, int>{"cudaEventElapsedTime", cudaErrorUnknown});
  card.fail(call, status);
  tune();
  const cg::plan_info info = prepare(large_layer());
  CHECK_FALSE(info.tuned);
  CHECK(info.engine == usual.engine);
  CHECK(mentions(warnings, std::string("not tuned: ") + call));
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE_METHOD(simulated, "no one failed call during tuning stops the convolution or leaks") {
  tune();
  const cg::problem p = layer(2, 8, 8);
  std::uint64_t calls = 1;
  std::set<std::string> struck;
  for (std::uint64_t n = 0; n <= calls; n += 1 + n / 6) {
    become("h100");
    {
      cg::context gpu(options);
      const std::uint64_t before = card.counts().calls;
      if (n > 0) card.fail_nth_call(n, false);
      const cg::convolution conv(gpu, p);
      if (n == 0) calls = card.counts().calls - before;
      struck.insert(card.last_injected());
      card.clear_rules();
    }
    CAPTURE(n, card.last_injected());
    CHECK(card.live().total() == 0);
    CHECK(cudaGetLastError() == cudaSuccess);
    n = std::max<std::uint64_t>(n, 8);  // the first calls come before the tuner
  }
  CHECK(struck.size() > 4);
}

TEST_CASE_METHOD(simulated, "a candidate that corrupts the context ends the call, and is named") {
  card.on_launch({sim::match{}.engine(plain_engine), sim::effect::sticky_fault});
  tune();
  try {
    static_cast<void>(prepare(large_layer()));
    FAIL("it went on");
  } catch (const cg::error& e) {
    CHECK(e.report().cause == cg::cause::context_corrupted);
    CHECK_FALSE(e.report().output_touched);
    CHECK(e.report().attempts.back().engine == plain_engine);
  }
}

TEST_CASE_METHOD(simulated, "an error that the host left pending is still there") {
  tune();
  cg::context gpu(options);
  card.raise_pending(cudaErrorInvalidValue);
  CHECK(cg::convolution(gpu, layer(2, 8, 8)).plan().tuned);
  CHECK(cudaGetLastError() == cudaErrorInvalidValue);
}

TEST_CASE_METHOD(simulated, "scratch tensors have the problem's strides and alignment") {
  cg::problem p = layer(2, 8, 8);
  p.x.strides = {2048, 128, 16, 1};
  p.x.alignment = 4;
  tune();
  CHECK(prepare(p).tuned);
  const sim::tensor x = card.take_launches().at(0).x;
  CHECK(x.strides == std::vector<std::int64_t>{2048, 128, 16, 1});
  CHECK(cg::detail::address_of(x.address) % 16 == 4);
}

TEST_CASE_METHOD(simulated, "nothing is timed for a deterministic policy, an empty batch or a sibling") {
  tune();
  cg::context gpu(options);
  const cg::convolution first(gpu, layer(2, 8, 8));
  REQUIRE_FALSE(card.take_launches().empty());
  const cg::stream other;
  cg::context sibling = gpu.sibling(other.get());
  CHECK(cg::convolution(sibling, layer(2, 8, 8)).plan().engine == first.plan().engine);
  CHECK_FALSE(prepare(layer(0, 8, 8)).tuned);
  options.policy.deterministic = true;
  CHECK_FALSE(prepare(layer(2, 8, 8)).tuned);
  CHECK(card.take_launches().empty());
}

TEST_CASE_METHOD(observed, "a tuned and a restored convolution each add to the output once", "[any-device]") {
  if (sim::present()) sim::control().reset();
  const cg::dims shape{2, 8, 6, 6};
  const auto count = static_cast<std::size_t>(shape.product());
  const cg::device_buffer x(std::vector<float>(count, 1));
  const cg::device_buffer w(std::vector<float>(64, 0.5F));
  options.tuning = cg::autotune();
  for (const bool restored : {false, true}) {
    const cg::device_buffer y(std::vector<float>(count, 3));
    options.cache = cg::cache_file(path());
    cg::context gpu(options);
    cg::convolution conv(gpu, cg::problem::forward({x.data<float>(), shape}, {w.data<float>(), {8, 8, 1, 1}},
                                                   {y.data<float>(), shape}, {}, cg::epilogue{}.beta(2)));
    CHECK(conv.plan().tuned == !restored);
    CHECK(conv.plan().cached == restored);
    conv(x.data(), w.data(), y.data());
    gpu.synchronize();
    const std::vector<float> result = y.download<float>();
    CHECK(std::all_of(result.begin(), result.end(), [](float v) { return std::abs(v - 10) < 1e-3F; }));
  }
  CHECK_FALSE(mentions(warnings, "not tuned"));
}
