// Calls that bring their own stream, workspace and numerical policy.
#include "library/harness.hpp"

namespace test {
namespace {

cg::call_options bringing(const cg::stream& stream, const cg::device_buffer& scratch) {
  cg::call_options how;
  how.stream = stream.get();
  how.workspace = cg::memory_span{scratch.data(), scratch.bytes()};
  return how;
}

}  // namespace

TEST_CASE("calls on several streams share one plan, and allocate nothing") {
  const simulated machine;
  cg::context gpu;
  const cg::problem p = small_layer(GENERATE(from_range(directions)));
  const std::size_t bytes = gpu.largest_workspace({p});
  const std::array<cg::stream, 2> streams{cg::stream(cudaStreamNonBlocking),
                                          cg::stream(cudaStreamNonBlocking)};
  const std::array<cg::device_buffer, 2> scratch{cg::device_buffer(bytes), cg::device_buffer(bytes)};
  std::array<trial, 2> trials{trial(p, 1), trial(p, 2)};
  const std::uint64_t allocations = machine->counts().allocations;
  std::optional<cg::convolution> conv;
  if (GENERATE(false, true)) conv.emplace(gpu, bringing(streams[0], scratch[0]), p);
  for (std::size_t i = 0; i < 2; ++i) {
    const cg::call_options how = bringing(streams[i], scratch[i]);
    conv ? (*conv)(how, trials[i].buffers()) : cg::run_with(gpu, how, p, trials[i].buffers());
  }
  const std::vector<sim::convolution> launches = machine->take_launches();
  REQUIRE(launches.size() == 2);
  for (std::size_t i = 0; i < 2; ++i) {
    CHECK(launches[i].stream == streams[i].get());
    CHECK((launches[i].workspace_bytes == 0 || launches[i].workspace == scratch[i].data()));
    CHECK(trials[i].fault() == no_fault);
  }
  CHECK(gpu.counters().plans_built == 1);
  CHECK(machine->counts().allocations == allocations);

  trials[0].upload();
  conv ? void((*conv)(trials[0].buffers())) : void(cg::run(gpu, p, trials[0].buffers()));
  CHECK(machine->take_launches().at(0).stream == gpu.stream());
  CHECK(trials[0].fault() == no_fault);
}

TEST_CASE("each call gets a plan that fits the workspace that it brings") {
  const any_gpu machine;
  cg::context gpu;
  trial t(small_layer());
  const cg::stream stream;
  cg::convolution conv(gpu, t.p);
  const cg::plan_info usual = conv.plan();
  std::uint64_t plans = 0;
  for (int round = 0; round < 2; ++round) {
    plans = gpu.counters().plans_built;
    for (const std::size_t bytes : {usual.workspace_bytes, usual.workspace_bytes / 2, std::size_t{0}}) {
      const cg::device_buffer scratch(bytes);
      t.upload();
      conv(bringing(stream, scratch), t.buffers());
      CHECK(t.fault() == no_fault);
    }
  }
  CHECK(gpu.counters().plans_built == plans);
  conv(t.buffers());
  CHECK(conv.plan().engine == usual.engine);
}

TEST_CASE("the handle is moved once for each call, and is back when the caller asks for it") {
  const simulated machine;
  cg::context gpu;
  trial t(small_layer());
  const cg::stream stream;
  const cg::device_buffer scratch(mib);
  const auto moves_in_a_call = [&] {
    const std::uint64_t before = machine->calls_to("cudnnSetStream");
    cg::run_with(gpu, bringing(stream, scratch), t.p, t.buffers());
    return machine->calls_to("cudnnSetStream") - before;
  };
  CHECK(moves_in_a_call() == 1);
  cudnnHandle_t handle = gpu.handle();
  CHECK(cg::detail::stream_of(handle) == gpu.stream());
  CHECK(moves_in_a_call() == 2);
  CHECK(cg::detail::stream_of(handle) == gpu.stream());
}

TEST_CASE("a call's numerical policy holds for that call alone") {
  const simulated machine;
  cg::context gpu;
  trial t(layer({8, 64, 14, 14}, {64, 64, 3, 3}, cg::geometry{}.padding(1), cg::dtype::f32));
  cg::call_options exact;
  exact.allow_tf32 = false;
  for (const bool is_exact : {false, true, false, true}) {
    t.upload();
    cg::run_with(gpu, is_exact ? exact : cg::call_options{}, t.p, t.buffers());
    CHECK(machine->take_launches().back().tensor_core == !is_exact);
    CHECK(t.fault(!is_exact) == no_fault);
  }
  CHECK(gpu.counters().plans_built == 2);
}

TEST_CASE("a failed launch is finished on the call's stream and in its workspace") {
  const simulated machine;
  cg::context gpu;
  trial t(small_layer());
  const cg::stream stream(cudaStreamNonBlocking);
  const cg::device_buffer scratch(mib);
  const std::uint64_t allocations = machine->counts().allocations;
  machine->fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::nth(1),
                sim::moment::after_partial_write);
  cg::run_with(gpu, bringing(stream, scratch), t.p, t.buffers());
  CHECK(machine->take_launches().back().stream == stream.get());
  CHECK(machine->counts().allocations == allocations);
  CHECK(t.fault() == no_fault);
}

TEST_CASE("a call on a stream of its own can be captured") {
  const any_gpu machine;
  cg::context gpu;
  trial t(small_layer());
  const cg::stream stream(cudaStreamNonBlocking);
  const cg::device_buffer scratch(mib);
  const cg::device_buffer smaller(mib / 2);
  if (GENERATE(false, true))
    cg::convolution(gpu, bringing(stream, smaller), t.p);  // so its choice is recalled
  cg::convolution conv(gpu, bringing(stream, smaller), t.p);
  const captured_graph graph(stream.get(), [&] { conv(bringing(stream, scratch), t.buffers()); });
  gpu.trim();
  CHECK(t.untouched());
  graph.replay();
  CHECK(t.fault() == no_fault);
}

TEST_CASE("what a call brings is checked, and the context is left as it was") {
  const any_gpu machine;
  cg::context gpu;
  trial t(small_layer());
  const cg::stream stream;
  cg::call_options how;
  how.stream = stream.get();
  const auto refusal = [&] {
    return failure_of<cg::usage_error>([&] { cg::run_with(gpu, how, t.p, t.buffers()); }).message;
  };
  CHECK_THAT(refusal(), ContainsSubstring("no workspace"));
  std::vector<char> on_cpu(mib);
  how.workspace = cg::memory_span{on_cpu.data(), on_cpu.size()};
  CHECK_THAT(refusal(), ContainsSubstring("not device memory"));
  CHECK(t.untouched());
  CHECK(t.run(gpu) == no_fault);
}

TEST_CASE("the size of a workspace covers beta 0 and 1") {
  const simulated machine(card("h100", false));
  machine->inflate_workspace(sim::match{}.when([](const sim::convolution& c) { return c.beta != 0; }),
                             64 * mib);
  const cg::context gpu;
  CHECK(gpu.plan(small_layer()).workspace_bytes < 64 * mib);
  CHECK(gpu.largest_workspace({small_layer()}) >= 64 * mib);
}

}  // namespace test
