// The cache, prepared convolutions, what is borrowed from the host, and what is left as it was.
#include "library/harness.hpp"

namespace test {

TEST_CASE("the cache is bounded, and forgets what was used longest ago") {
  const any_gpu machine;
  cg::options o;
  o.cache_capacity = 2;
  cg::context gpu(o);
  trial t(small_layer());
  const auto plans_after = [&](std::int64_t batch) {
    cg::run(gpu, cg::with_batch(t.p, batch), t.buffers());
    return gpu.counters().plans_built;
  };
  CHECK(plans_after(1) == 1);
  CHECK(plans_after(2) == 2);
  CHECK(plans_after(1) == 2);
  CHECK(plans_after(3) == 3);
  CHECK(plans_after(1) == 3);
  CHECK(plans_after(2) == 4);
  CHECK(gpu.counters().convolutions == 6);
}

TEST_CASE("a repeated call of a prepared convolution is one call into cuDNN") {
  const simulated machine;
  cg::context gpu;
  trial t(small_layer());
  cg::convolution conv(gpu, t.p);
  CHECK(conv.plan().workspace_bytes == gpu.memory().held_bytes);
  conv(t.at[0], t.at[1], t.at[2]);
  const std::uint64_t before = machine->counts().calls;
  conv(t.at[0], t.at[1], t.at[2]);
  CHECK(machine->counts().calls == before + 1);
  CHECK(machine->take_launches().back().engine == conv.plan().engine);
  CHECK(t.fault() == no_fault);
}

TEST_CASE("a prepared convolution follows its addresses") {
  const any_gpu machine;
  cg::problem p = with_bias_and_relu(small_layer());
  p.residual = p.y;
  std::optional<cg::convolution> conv;
  {
    cg::context gpu;
    conv.emplace(gpu, p);
  }
  for (int round = 0; round < 4; ++round) {
    p.x.alignment = round % 2 == 0 ? 16 : 2;
    p.residual_is_output = round >= 2;
    trial t(p, static_cast<unsigned>(round + 1));
    (*conv)(t.buffers());
    CHECK(t.fault() == no_fault);
  }
}

TEST_CASE("the numerical policy holds") {
  const simulated machine;
  cg::options o;
  o.policy.allow_tf32 = false;
  o.policy.deterministic = true;
  cg::context gpu(o);
  trial t(small_layer(GENERATE(from_range(directions)), cg::dtype::f32));
  cg::convolution conv(gpu, t.p);
  // However far down the ladder it has to go.
  machine->on_launch({sim::match{}, sim::effect::fail, CUDNN_STATUS_NOT_SUPPORTED, 1});
  conv(t.buffers());
  CHECK(t.fault(false) == no_fault);
  CHECK_FALSE(conv.plan().tensor_core);

  std::vector<cg::attempt> log;
  cg::detail::ladder rungs(t.p, rules_of(gpu), log);
  while (const auto plan = rungs.best(cg::unlimited)) {
    CHECK_FALSE(plan->engine(0).has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
    CHECK_FALSE(plan->engine(0).tensor_core());
    rules_of(gpu).bans.add(t.p, plan->sub_problems()[0], plan->engine(0).number(),
                           cg::detail::ban_reason::wrong_results);
  }
  CHECK(rungs.engines.ban_count() > 1);
}

TEST_CASE("half precision is summed in f32 unless the policy allows less") {
  const simulated machine(card(GENERATE("h100", "gtx1660ti")));
  cg::options o;
  o.policy.allow_reduced_precision_sums = GENERATE(false, true);
  const cg::context gpu(o);
  std::vector<cg::attempt> log;
  const cg::problem p =
      layer({32, 64, 56, 56}, {64, 64, 3, 3}, {}, cg::dtype::f16, cg::direction::backward_filter);
  cg::detail::ladder rungs(p, rules_of(gpu), log);
  bool reduced = false;
  for (int i = 0; i < 8; ++i) {
    const auto plan = rungs.best(gib);
    if (!plan) break;
    reduced = reduced || (plan->sub_problems()[0].x.type == cg::dtype::f16 &&
                          plan->engine(0).has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
    rules_of(gpu).bans.add(p, plan->sub_problems()[0], plan->engine(0).number(),
                           cg::detail::ban_reason::wrong_results);
  }
  CHECK(reduced == o.policy.allow_reduced_precision_sums);
}

TEST_CASE("a lent handle, stream and workspace are used, and left as they were") {
  const simulated machine;
  const cg::handle handle;
  const cg::stream hosts;
  const cg::stream ours;
  REQUIRE(cudnnSetStream(handle.get(), hosts.get()) == CUDNN_STATUS_SUCCESS);
  leave_only_tensor_cores();
  trial t(small_layer());
  const std::size_t needed = cg::context().largest_workspace(t.p, 1, 8);
  CHECK(machine->calls_to("cudaMallocFromPoolAsync") == 0);
  const bool unlimited_workspace = GENERATE(true, false);
  const cg::device_buffer memory(needed);
  cg::options o;
  o.host = {ours.get(), handle.get(),
            cg::memory_span{memory.data<char>() + (unlimited_workspace ? 0 : 2),
                            unlimited_workspace ? needed : needed / 2}};
  const std::uint64_t allocations = machine->counts().allocations;
  cg::context gpu(o);
  CHECK(t.run(gpu) == no_fault);
  CHECK((t.info.slices == 1) == unlimited_workspace);
  CHECK(machine->take_launches().back().stream == ours.get());
  CHECK(cg::detail::stream_of(handle.get()) == hosts.get());
  CHECK(machine->counts().allocations == allocations);
  CHECK(gpu.sibling({std::nullopt, handle.get(), std::nullopt}).stream() == hosts.get());
}

TEST_CASE("the current device stays the host's") {
  sim::machine two;
  two.devices = 2;
  const simulated machine(two);
  REQUIRE(cudaSetDevice(1) == cudaSuccess);
  trial t(small_layer());
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  cg::options o;
  o.device = 1;
  {
    cg::context gpu(o);
    cg::run(gpu, t.p, t.buffers());
    CHECK(cg::detail::current_device() == 0);
    cg::context other;
    CHECK_THROWS_AS(cg::run(other, t.p, t.buffers()), cg::invalid_problem);
  }
  CHECK(cg::detail::current_device() == 0);
  REQUIRE(cudaSetDevice(1) == cudaSuccess);
  CHECK(t.fault() == no_fault);
  o.device = 2;
  CHECK_THAT(failure_of<cg::environment_error>([&] { cg::context{o}; }).message,
             ContainsSubstring("no device 2"));
}

TEST_CASE("an error that the host left pending stays pending, and is reported as the host's") {
  const simulated machine;
  cg::context gpu;
  trial t(small_layer());
  machine->raise_pending(cudaErrorInvalidConfiguration);
  machine->on_launch({sim::match{}, sim::effect::fail, CUDNN_STATUS_EXECUTION_FAILED, 1});
  cg::run(gpu, t.p, t.buffers());
  machine->on_launch({sim::match{}});
  const cg::report r = failure_of<cg::execution_error>([&] { cg::run(gpu, t.p, t.buffers()); });
  CHECK_THAT(cg::to_string(r), ContainsSubstring("pending before this call"));
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
}

TEST_CASE("a sibling takes over what was learned, but never the workspace") {
  const simulated machine;
  const cg::stream other;
  cg::context gpu;
  cg::context twin = gpu.sibling(other.get());
  trial t(small_layer());
  const std::int64_t first = gpu.plan(t.p).engine;
  machine->on_launch({sim::match{}.engine(first)});
  CHECK(t.run(gpu) == no_fault);
  const sim::convolution ours = machine->take_launches().back();
  const std::uint64_t queries = machine->counts().heuristic_queries;
  CHECK(t.run(twin) == no_fault);
  const sim::convolution theirs = machine->take_launches().back();
  CHECK(t.info.cached);
  CHECK(machine->counts().heuristic_queries == queries);
  CHECK(twin.counters().recoveries == 0);
  CHECK(theirs.engine == ours.engine);
  REQUIRE(ours.workspace != nullptr);
  CHECK(theirs.workspace != ours.workspace);
}

}  // namespace test
