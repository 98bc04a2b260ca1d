// Each argument is used or refused, and means the same in every call.
#include "library/harness.hpp"

namespace test {
namespace {

/// One value on the device, in any shape of one element.
struct scalar {
  explicit scalar(float value) : memory(std::vector<float>{value}) {}
  [[nodiscard]] float* data() const { return memory.data<float>(); }
  [[nodiscard]] cg::tensor as(const cg::dims& shape = {1, 1, 1}) const { return {data(), shape}; }
  [[nodiscard]] float value() const { return cudaDeviceSynchronize(), memory.download<float>()[0]; }
  cg::device_buffer memory;
};

}  // namespace

TEST_CASE("two biases, and a residual on each side of the activation, are added in any order") {
  const any_gpu machine;
  cg::context gpu;
  const scalar x(2), w(3), first(100), second(1000), before(-2000), after(7);
  const auto result = [&](const cg::epilogue& e) {
    const scalar y(-1);
    cg::forward(gpu, x.as(), w.as(), y.as(), {}, e);
    return y.value();
  };
  const cg::epilogue biased = cg::epilogue{}.bias(first.as({1})).bias(second.as({1, 1}));
  CHECK(result(biased) == 1106);
  CHECK(result(biased.residual(before.as()).residual_after(after.as(), 2)) == -880);
  CHECK(result(biased.residual(before.as()).relu().residual_after(after.as(), 2)) == 14);
  CHECK(result(biased.residual_after(after.as(), 2).relu().residual(before.as(), 0.5)) == 120);
  CHECK(result(biased.residual_in_place(6).relu().residual_after_in_place(100)) == 1000);
}

TEST_CASE("a part of an epilogue that cannot be applied is refused by name, with nothing written") {
  const any_gpu machine;
  cg::context gpu;
  const scalar x(2), w(3), y(-1), term(5);
  const auto refusal = [&](const cg::epilogue& e) {
    return failure_of<cg::invalid_problem>([&] { cg::forward(gpu, x.as(), w.as(), y.as(), {}, e); }).message;
  };
  const cg::tensor one = term.as({1});
  const cg::epilogue none;
  CHECK_THAT(refusal(none.bias(one).bias(one).bias(one)), ContainsSubstring("third bias"));
  CHECK_THAT(refusal(none.channel_scale(one).channel_scale(one)), ContainsSubstring("two channel scales"));
  CHECK_THAT(refusal(none.relu().activate(cg::activation::silu)), ContainsSubstring("activations"));
  CHECK_THAT(refusal(none.residual(term.as()).residual(term.as())), ContainsSubstring("two residuals"));
  CHECK_THAT(refusal(none.residual_after(term.as()).residual_after_in_place()),
             ContainsSubstring("two residuals"));
  CHECK(y.value() == -1);
}

TEST_CASE("a transposed layer reads x and writes y, in every call that takes buffers") {
  const any_gpu machine;
  cg::context gpu;
  const scalar x(2), w(10), y(-1);
  const cg::problem p = cg::problem::transposed(x.as(), w.as(), y.as());
  const float *const input = x.data(), *const filter = w.data();
  const cg::buffers data{input, filter, y.data()};
  switch (GENERATE(0, 1, 2, 3)) {
    case 0: cg::run(gpu, p, data); break;
    case 1: cg::run_with(gpu, {}, p, data); break;
    case 2: cg::convolution(gpu, p)({}, data); break;
    default: cg::convolution(gpu, p)(input, filter, y.data());
  }
  CHECK(y.value() == 20);
  CHECK(x.value() == 2);
}

TEST_CASE("an output that is const is refused, whichever tensor that is") {
  const any_gpu machine;
  cg::context gpu;
  const trial t(small_layer(GENERATE(from_range(directions))));
  const cg::buffers data{static_cast<const void*>(t.at[0]), static_cast<const void*>(t.at[1]),
                         static_cast<const void*>(t.at[2])};
  CHECK_THAT(failure_of<cg::invalid_problem>([&] { cg::run(gpu, t.p, data); }).message,
             ContainsSubstring("const"));
  CHECK_THROWS_AS(cg::convolution(gpu, t.p)(data), cg::invalid_problem);
  CHECK(t.untouched());
}

TEST_CASE("a workspace that overlaps a tensor is refused, also after a call that was right") {
  const any_gpu machine;
  trial t(with_bias_and_relu(small_layer()));
  const role r = GENERATE(role::x, role::w, role::y, role::bias);
  const cg::memory_span overlapping{t.at[index(r)], 16};
  cg::context gpu;
  cg::run_with(gpu, {std::nullopt, cg::memory_span{}}, t.p, t.buffers());
  gpu.synchronize();
  t.upload();
  const cg::report refusal = failure_of<cg::invalid_problem>([&] {
    cg::run_with(gpu, {std::nullopt, overlapping}, t.p, t.buffers());
  });
  CHECK_THAT(refusal.message, ContainsSubstring("workspace overlaps"));

  cg::options lending;
  lending.host.workspace = overlapping;
  cg::context borrower(lending);
  CHECK_THROWS_AS(cg::run(borrower, t.p, t.buffers()), cg::invalid_problem);
  CHECK(t.untouched());
}

TEST_CASE("a transposed layer with output padding can be resized to its smallest size") {
  const any_gpu machine;
  cg::context gpu;
  const auto at_length = [](std::int64_t length) {
    const cg::geometry g = cg::geometry{}.stride(2).padding(1);
    const cg::dims x{1, 4, length}, w{4, 4, 2};
    return cg::problem::transposed({cg::dtype::f32, x}, {cg::dtype::f32, w},
                                   {cg::dtype::f32, cg::transposed_output_shape(x, w, g, {1})}, g);
  };
  cg::convolution conv(gpu, at_length(5));
  conv.resize({1, 4, 1});
  CHECK(conv.problem() == at_length(1));
  trial t(conv.problem());
  conv(t.buffers());
  CHECK(t.fault_by_definition() == no_fault);
}

TEST_CASE("every call tells which plan ran") {
  const any_gpu machine;
  cg::context gpu;
  const trial t(small_layer(cg::direction::forward, cg::dtype::f32));
  const auto tensor = [&](role r) {
    const cg::tensor_desc& desc = *cg::detail::find_tensor(t.p, r);
    return cg::tensor(t.at[index(r)], desc.type, desc.shape);
  };
  const std::int64_t planned = gpu.plan(t.p).engine;
  CHECK(cg::forward(gpu, tensor(role::x), tensor(role::w), tensor(role::y), t.p.geometry).engine == planned);
  const cg::call_options no_room{std::nullopt, cg::memory_span{}};
  CHECK(cg::run_with(gpu, no_room, t.p, t.buffers()).workspace_bytes == 0);
  cg::convolution conv(gpu, t.p);
  CHECK(conv(no_room, t.buffers()).workspace_bytes == 0);
  CHECK(conv(t.buffers()).engine == planned);
  CHECK(gpu.counters().plans_built <= 2);
}

TEST_CASE("a context follows a lent handle from stream to stream, unless a stream was lent too") {
  const simulated machine;
  const cg::stream first(cudaStreamNonBlocking), second(cudaStreamNonBlocking);
  const cg::handle handle;
  const bool lends_stream = GENERATE(false, true);
  cg::options o;
  o.host.handle = handle.get();
  if (lends_stream) o.host.stream = first.get();
  cg::context gpu(o);
  // Side by side, the two calls would race on a workspace that they shared.
  std::array<trial, 2> trials{trial(small_layer()), trial(small_layer(), 2)};
  cg::convolution conv(gpu, trials[0].p);
  for (int round = 0; round < 4; ++round) {
    cudaStream_t moved = round % 2 == 0 ? first.get() : second.get();
    REQUIRE(cudnnSetStream(handle.get(), moved) == CUDNN_STATUS_SUCCESS);
    REQUIRE(conv(trials.at(round % 2 == 0 ? 0 : 1).buffers()).workspace_bytes > 0);
    CHECK(machine->take_launches().back().stream == (lends_stream ? first.get() : moved));
    CHECK(gpu.stream() == (lends_stream ? first.get() : moved));
    CHECK(cg::detail::stream_of(handle.get()) == moved);
  }
  for (trial& t : trials) CHECK(t.fault() == no_fault);
}

TEST_CASE("an activation that is given twice is refused, unless the second changes nothing") {
  const any_gpu machine;
  const cg::context gpu;
  const cg::tensor x{cg::dtype::f32, {1, 1, 4, 4}}, w{cg::dtype::f32, {1, 1, 1, 1}};
  const auto twice = [&](cg::activation f) {
    return cg::problem::forward(x, w, x, {}, cg::epilogue{}.activate(f).activate(f));
  };
  CHECK_THROWS_AS(gpu.plan(twice(cg::activation::sigmoid)), cg::invalid_problem);
  CHECK_NOTHROW(gpu.plan(twice(cg::activation::relu)));
}

}  // namespace test
