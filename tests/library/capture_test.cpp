// CUDA graphs.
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
                             [&] { conv ? (*conv)(t.buffers()) : void(cg::run(gpu, t.p, t.buffers())); });
  CHECK(t.untouched());
  CHECK(trial(cg::with_batch(small_layer(), 32)).run(gpu) == no_fault);
  gpu.trim();
  graph.replay();
  CHECK(t.fault() == no_fault);
}

TEST_CASE("what is not prepared is refused, and the capture survives") {
  const any_gpu machine;
  const cg::stream stream;
  cg::context gpu(on_stream(stream));
  trial t(small_layer());
  cg::convolution conv(gpu, t.p);
  const cg::problem other = cg::with_batch(t.p, 2);
  const captured_graph graph(stream.get(), [&] {
    const auto cause = [](auto call) { return failure_of<cg::usage_error>(call).cause; };
    CHECK(cause([&] { cg::run(gpu, other, t.buffers()); }) == cg::cause::capture_unprepared);
    CHECK(cause([&] { cg::convolution(gpu, other); }) == cg::cause::capture_unprepared);
    CHECK(cause([&] { gpu.trim(); }) == cg::cause::capture_unprepared);
    CHECK_THROWS_AS(conv(nullptr, nullptr, nullptr), cg::invalid_problem);
    conv(t.buffers());
  });
  graph.replay();
  CHECK(t.fault() == no_fault);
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

TEST_CASE("planning on one stream does not spoil the capture of another") {
  const any_gpu machine;
  const cg::stream capturing(cudaStreamNonBlocking);
  const cg::stream working(cudaStreamNonBlocking);
  cg::context gpu(on_stream(working));
  trial t(small_layer());
  const captured_graph graph(capturing.get(), [&] {
    cg::run(gpu, t.p, t.buffers());
    gpu.synchronize();
  });
  CHECK(t.fault() == no_fault);
}

}  // namespace test
