// One layer at changing sizes.
#include "library/harness.hpp"

using namespace test;

namespace {

cg::problem audio(std::int64_t length, std::int64_t batch = 1) {
  return layer({batch, 8, length}, {8, 8, 3}, cg::geometry{}.stride(2), cg::dtype::f16);
}

}  // namespace

TEST_CASE("a size class holds nearby sizes of one layer, and nothing else") {
  using cg::detail::size_class;
  CHECK(size_class(audio(55'000)) == size_class(audio(55'001)));
  CHECK(size_class(audio(100, 31)) == size_class(with_beta(audio(128, 33), 0)));
  CHECK_FALSE(size_class(audio(100)) == size_class(audio(400)));
  CHECK_FALSE(size_class(audio(100, 8)) == size_class(audio(100, 32)));
  const std::vector<void (*)(cg::problem&)> changes{
      [](cg::problem& p) { p.x.alignment = 2; },
      [](cg::problem& p) { p.x.strides[1] += 8; },
      [](cg::problem& p) { p.x.strides = cg::detail::packed_strides(p.x.shape, cg::layout::nhwc); },
      [](cg::problem& p) { p.beta = 1; },
      [](cg::problem& p) { p.activation = cg::activation::relu; },
      [](cg::problem& p) { p.direction = cg::direction::backward_data; }};
  for (const auto change : changes) {
    cg::problem other = audio(100);
    change(other);
    CHECK_FALSE(size_class(other) == size_class(audio(100)));
  }
}

TEST_CASE("an engine that fails or is wrong at one length is not tried at the next 200") {
  const simulated machine;
  cg::options o;
  o.policy.verify = GENERATE(false, true);
  cg::context gpu(o);
  cg::context twin = gpu.sibling(nullptr);
  const std::int64_t first = gpu.plan(audio(400)).engine;
  machine->on_launch({sim::match{}.engine(first), o.policy.verify ? sim::effect::wrong : sim::effect::fail});
  for (std::int64_t length = 400; length <= 600; ++length)
    REQUIRE(trial(audio(length)).run(length % 2 == 0 ? gpu : twin) == no_fault);
  CHECK(gpu.total_counters().recoveries == 1);
  CHECK(gpu.plan(audio(4000)).why_slow == cg::context().plan(audio(4000)).why_slow);
}

TEST_CASE("an engine is verified once at each size") {
  const simulated machine;
  cg::options o;
  o.policy.verify = true;
  cg::context gpu(o);
  const auto is_verified = [&](std::int64_t length) {
    const trial t(audio(length));
    const std::uint64_t waits = machine->counts().synchronisations;
    cg::run(gpu, t.p, t.buffers());
    return machine->counts().synchronisations >= waits + 3;  // for each of the three tensors
  };
  CHECK(is_verified(512));
  CHECK_FALSE(is_verified(512));
  CHECK(is_verified(514));
  CHECK(is_verified(5000));
}

TEST_CASE("a resized convolution is the one that would have been prepared") {
  const any_gpu machine;
  const cg::layout order = GENERATE(cg::layout::nchw, cg::layout::nhwc);
  const int form = GENERATE(0, 1, 2, 3);
  const auto sized = [&](std::int64_t batch, std::int64_t length) {
    const cg::geometry g = cg::geometry{}.padding(1).stride(2);
    const cg::dims input{batch, 8, length}, filter{8, 8, 3};
    if (form == 1 || form == 2)
      return layer(input, filter, g, cg::dtype::f32, directions[std::size_t(form)], order);
    const auto view = [&](const cg::dims& shape) { return cg::tensor(cg::dtype::f32, shape, order); };
    const cg::tensor y = view(form == 0 ? cg::output_shape(input, filter, g)
                                        : cg::transposed_output_shape(input, filter, g, {1}));
    const cg::epilogue e = cg::epilogue{}.bias(cg::tensor(cg::dtype::f32, {batch, 8})).residual(y).relu();
    return (form == 0 ? cg::problem::forward : cg::problem::transposed)(view(input), view(filter), y, g, e);
  };
  cg::context gpu;
  cg::convolution conv(gpu, sized(2, 1));
  for (const auto& [batch, length] : {std::pair{3, 20}, {1, 33}, {3, 20}, {2, 1}}) {
    conv.resize({batch, 8, length});
    trial t(sized(batch, length));
    REQUIRE(conv.problem() == t.p);
    conv(t.buffers());
    CHECK(t.fault() == no_fault);
  }
  CHECK(gpu.counters().plans_built == 3);
}

TEST_CASE(
    "a resize through a batch of one keeps gaps, a bias for each sample, and the plans for calls in place") {
  const any_gpu machine;
  cg::problem p = audio(20, 4);
  p.x.strides[0] *= 2;
  p.bias = cg::tensor(p.x.type, {4, 8, 1}).desc();
  p.residual = p.y;
  cg::context gpu;
  cg::convolution conv(gpu, p);
  trial t(p);
  cg::buffers in_place = t.buffers();
  in_place.residual = in_place.y;
  for (const std::int64_t batch : {1, 4, 1, 4, 1, 4}) {
    conv.resize({batch, 8, 20});
    conv(in_place);
  }
  CHECK(conv.problem() == p);
  CHECK(gpu.counters().plans_built == 4);
  cg::convolution single(gpu, cg::with_batch(p, 1));
  single.resize({4, 8, 20});
  CHECK(single.problem().x == p.x);
}

TEST_CASE("a resize that is refused leaves the convolution as it was") {
  const any_gpu machine;
  cg::problem p = audio(20, 2);
  p.x.strides = {400, 40, 1};
  cg::context gpu;
  cg::convolution conv(gpu, p, "encoder");
  const auto refusal = [&](const cg::dims& input) {
    const cg::report r = failure_of<cg::invalid_problem>([&] { conv.resize(input); });
    CHECK((r.label == "encoder" && conv.problem() == p));
    return r.message;
  };
  CHECK_THAT(refusal({2, 9, 20}), ContainsSubstring("cannot be resized"));
  CHECK_THAT(refusal({2, 8, 20, 20}), ContainsSubstring("cannot be resized"));
  CHECK_THAT(refusal({2, 8, 21}), ContainsSubstring("x is not packed"));
  CHECK_FALSE(refusal({2, 8, 1}).empty());
  CHECK_FALSE(refusal({-1, 8, 20}).empty());
  conv.resize({5, 8, 20});
  trial t(cg::with_batch(p, 5));
  conv(t.buffers());
  CHECK(t.fault() == no_fault);
}

TEST_CASE("a captured graph outlives many resizes, and any size can be taken up during a capture") {
  const any_gpu machine;
  const cg::stream stream;
  cg::context gpu(on_stream(stream));
  trial small(audio(20)), large(audio(50));
  cg::convolution conv(gpu, small.p);
  conv(small.buffers());
  conv.resize(large.p.x.shape);
  conv(large.buffers());
  gpu.synchronize();
  const captured_graph graph(stream.get(), [&] {
    conv(large.buffers());
    conv.resize({1, 8, 70});
    conv.resize(small.p.x.shape);
    conv(small.buffers());
  });
  for (std::int64_t length = 100; length < 140; ++length) conv.resize({1, 8, length});
  gpu.trim();
  small.upload();
  large.upload();
  cudaDeviceSynchronize();
  graph.replay();
  CHECK((small.fault() + large.fault()) == no_fault);
}
