// CUDA graphs.
#include <thread>

#include "library/harness.hpp"

namespace test {

TEST_CASE("a graph stays valid through growth, eviction and trimming") {
  const any_gpu machine;
  const cg::stream stream(cudaStreamNonBlocking);
  cg::options o = on_stream(stream);
  o.cache_capacity = 1;
  cg::context gpu(o);
  cg::problem p = small_layer();
  if (GENERATE(false, true)) p.x.strides = cg::detail::packed_strides({8, 16, 9, 9}, cg::layout::nchw);
  trial t(p);
  std::optional<cg::convolution> conv;
  if (GENERATE(true, false)) {
    conv.emplace(gpu, t.p);
  } else {
    CHECK(t.run(gpu) == no_fault);
    t.upload();
  }
  const captured_graph graph(stream.get(),
                             [&] { conv ? (*conv)(t.buffers()) : cg::run(gpu, t.p, t.buffers()); });
  CHECK(t.untouched());
  CHECK(trial(cg::with_batch(small_layer(), 32)).run(gpu) == no_fault);
  gpu.trim();
  graph.replay();
  CHECK(t.fault() == no_fault);
}

TEST_CASE("a call that never ran can be captured, and one that would wait is refused without harm") {
  const any_gpu machine;
  const cg::stream stream;
  cg::options o = on_stream(stream);
  o.policy.verify = GENERATE(false, true);
  if (GENERATE(false, true)) o.tuning = cg::autotune();
  cg::context gpu(o);
  trial one_line(small_layer()), prepared(with_bias_and_relu(small_layer(cg::direction::backward_data)));
  const captured_graph graph(stream.get(), [&] {
    cg::run(gpu, one_line.p, one_line.buffers());
    cg::convolution(gpu, prepared.p)(prepared.buffers());
    const auto cause = [](auto call) { return failure_of<cg::usage_error>(call).cause; };
    CHECK(cause([&] { gpu.trim(); }) == cg::cause::capture_unprepared);
    CHECK(cause([&] { stream.synchronize(); }) == cg::cause::capture_unprepared);
    CHECK(cause([&] { one_line.upload(); }) == cg::cause::capture_unprepared);
    CHECK_THROWS_AS(cg::run(gpu, one_line.p, {}), cg::invalid_problem);
  });
  CHECK(one_line.untouched());
  graph.replay();
  CHECK(one_line.fault() == no_fault);
  CHECK(prepared.fault() == no_fault);
}

TEST_CASE("a capture falls back from an engine that is refused, or that verification finds wrong") {
  const simulated machine;
  const cg::stream stream;
  cg::options o = on_stream(stream);
  o.policy.verify = GENERATE(false, true);
  cg::context gpu(o);
  trial t(small_layer());
  machine->on_launch({sim::match{}.engine(gpu.plan(t.p).engine),
                      o.policy.verify ? sim::effect::wrong : sim::effect::fail, CUDNN_STATUS_NOT_SUPPORTED});
  captured_graph(stream.get(), [&] { cg::run(gpu, t.p, t.buffers()); }).replay();
  CHECK(t.fault() == no_fault);
}

TEST_CASE("graphs run side by side, and outlive their context") {
  const any_gpu machine;
  const cg::stream stream, first(cudaStreamNonBlocking), second(cudaStreamNonBlocking);
  trial a(small_layer()), b(small_layer(), 2);
  std::optional<cg::context> gpu(on_stream(stream));
  const captured_graph one(stream.get(), [&] { cg::run(*gpu, a.p, a.buffers()); });
  const captured_graph two(stream.get(), [&] { cg::run(*gpu, b.p, b.buffers()); });
  gpu.reset();
  one.replay_on(first.get());
  two.replay_on(second.get());
  CHECK(a.fault() == no_fault);
  CHECK(b.fault() == no_fault);
}

TEST_CASE("a graph gives its memory back when it dies") {
  const simulated machine(card("h100", false));
  const cg::stream stream;
  cg::context gpu(on_stream(stream));
  const cg::device_buffer x(32 * mib), w(mib), y(32 * mib);
  cg::convolution conv(gpu, resnet_layer(1));
  for (std::int64_t batch = 1; batch <= 32; ++batch) {
    conv.resize({batch, 64, 56, 56});
    const captured_graph graph(stream.get(), [&] { conv(x.data(), w.data(), y.data()); });
  }
  REQUIRE(conv.plan().workspace_bytes > mib);
  CHECK(gpu.memory().peak_bytes <= 3 * conv.plan().workspace_bytes);
  gpu.trim();
  CHECK(gpu.memory().held_bytes == 0);
}

TEST_CASE("graphs that are lent a workspace allocate none") {
  const any_gpu machine;
  const cg::stream stream;
  cg::context gpu(on_stream(stream));
  trial t(small_layer());
  const cg::device_buffer lent(gpu.plan(t.p).workspace_bytes);
  const captured_graph graph(stream.get(), [&] {
    cg::run_with(gpu, {std::nullopt, cg::memory_span{lent.data(), lent.bytes()}}, t.p, t.buffers());
  });
  graph.replay();
  CHECK(t.fault() == no_fault);
  CHECK(gpu.memory().peak_bytes == 0);
}

TEST_CASE("a plan that needs the host is refused before anything is captured") {
  const simulated machine(card("gtx1660ti"));
  machine->fail("cuKernelGetFunction", cudaErrorJitCompilerNotFound);
  const cg::stream stream;
  cg::context gpu(on_stream(stream));
  trial t(small_layer(cg::direction::forward, cg::dtype::bf16));
  cg::convolution conv(gpu, t.p);
  const captured_graph graph(stream.get(), [&] {
    CHECK_THAT(failure_of<cg::usage_error>([&] { conv(t.buffers()); }).message, ContainsSubstring("CPU"));
  });
  CHECK(machine->counts().launches == 0);
}

TEST_CASE("nothing in a context's life spoils the capture of another stream") {
  const any_gpu machine;
  const cg::stream capturing(cudaStreamNonBlocking);
  trial t(with_beta(small_layer(), 1));
  const captured_graph graph(capturing.get(), [&] {
    const cg::stream working(cudaStreamNonBlocking);
    const cg::device_buffer memory(mib);
    cg::options o = on_stream(working);
    o.policy.verify = o.policy.snapshot = true;
    o.tuning = cg::autotune(std::chrono::milliseconds(10));
    o.cache_capacity = 1;
    cg::context gpu(o);
    cg::run(gpu, t.p, t.buffers());
    gpu.trim();
    const cg::convolution holding_memory(gpu, resnet_layer(1));
    gpu.synchronize();
  });
  CHECK(t.fault() == no_fault);
}

TEST_CASE("the per-thread streams of two threads in one capture share no workspace") {
  const simulated machine;
  cg::context gpu = cg::context().sibling(cudaStreamPerThread);
  trial mine(small_layer()), theirs(small_layer());
  const cg::event forked, joined;
  const captured_graph graph(cudaStreamPerThread, [&] {
    cudaEventRecord(forked.get(), cudaStreamPerThread);
    cg::run(gpu, mine.p, mine.buffers());
    std::thread([&] {
      cudaStreamWaitEvent(cudaStreamPerThread, forked.get());
      cg::context sibling = gpu.sibling(cudaStreamPerThread);
      cg::run(sibling, theirs.p, theirs.buffers());
      cudaEventRecord(joined.get(), cudaStreamPerThread);
    }).join();
    cudaStreamWaitEvent(cudaStreamPerThread, joined.get());
  });
  const std::vector<sim::convolution> launches = machine->take_launches();
  CHECK(launches.at(0).workspace != launches.at(1).workspace);
}

}  // namespace test
