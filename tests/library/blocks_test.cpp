// Blocks of published networks at small sizes: each step against the definition, then all in a captured
// graph.
#include <deque>
#include <functional>

#include "library/harness.hpp"

namespace test {
namespace {

using cg::activation;
using cg::dtype;

class network {
 public:
  network(dtype type, cg::layout order) : type_(type), order_(order), gpu_(deterministic(stream_)) {}

  /// With random values up to `size`.
  cg::tensor make(const cg::dims& shape, double size = 1, std::optional<dtype> type = std::nullopt) {
    const dtype chosen = type.value_or(type_);
    std::vector<char> bytes(static_cast<std::size_t>(shape.product()) * size_of(chosen));
    for (std::int64_t i = 0; i < shape.product(); ++i)
      cg::detail::store(chosen, bytes.data(), i,
                        std::uniform_real_distribution<double>(-size, size)(random_));
    held_.push_back({cg::device_buffer(bytes), bytes});
    return {held_.back().memory.data(), chosen, shape, shape.size() > 2 ? order_ : cg::layout::nchw};
  }

  /// With a filter of that size along each axis, and a bias.
  cg::tensor convolve(const cg::tensor& x, std::int64_t filters, std::int64_t size, const cg::geometry& g,
                      const cg::epilogue& e, const std::optional<cg::tensor>& into = std::nullopt) {
    cg::dims shape{filters, x.desc().shape[1] / g.group_count};
    while (shape.size() < x.desc().shape.size()) shape.push_back(size);
    const cg::tensor w =
        make(shape, 2 / std::sqrt(static_cast<double>(shape.product()) / static_cast<double>(filters)));
    const cg::tensor y = into ? *into : make(cg::output_shape(x.desc().shape, shape, g));
    const cg::epilogue all = e.bias_tensor ? e : e.bias(make({filters}));
    run(cg::problem::forward(x, w, y, g, all), x, w, y, all);
    return y;
  }

  /// The tensors are named as in `buffers`.
  void run(const cg::problem& p, const cg::tensor& x, const cg::tensor& w, const cg::tensor& y,
           const cg::epilogue& e = {}) {
    const auto address = [](const std::optional<cg::tensor>& t) { return t ? t->data() : nullptr; };
    const cg::buffers at{x.data(),
                         w.data(),
                         y.data(),
                         address(e.bias_tensor),
                         address(e.residual_tensor),
                         address(e.scale_tensor)};
    const oracle::contents before = contents(p, at);
    step([this, p, at] { CHECK_FALSE(cg::run(gpu_, p, at).uses_host); });
    INFO(cg::to_string(p));
    CHECK(oracle::fault(p, before, contents(p, at)[index(cg::detail::output_role(p.direction))],
                        !sim::present()) == no_fault);
  }

  void step(const std::function<void()>& work) {
    steps_.emplace_back(work)();
    gpu_.synchronize();
  }

  /// From the first values again, a graph of all the steps must leave the same bits in every tensor.
  void check_captured() {
    std::vector<std::vector<char>> expected;
    for (auto& [memory, first] : held_) {
      expected.push_back(memory.download<char>());
      memory.upload(first);
    }
    captured_graph(stream_.get(), [this] {
      for (const auto& work : steps_) work();
    }).replay();
    gpu_.synchronize();
    for (std::size_t i = 0; i < held_.size(); ++i) CHECK(held_[i].memory.download<char>() == expected[i]);
  }

  cg::context& gpu() { return gpu_; }

 private:
  struct held {
    cg::device_buffer memory;
    std::vector<char> first;
  };

  static cg::options deterministic(const cg::stream& stream) {
    cg::options o = on_stream(stream);
    o.policy.deterministic = true;
    return o;
  }

  static oracle::contents contents(const cg::problem& p, const cg::buffers& at) {
    oracle::contents all;
    for (const role r : cg::detail::all_roles) {
      if (const cg::tensor_desc* t = cg::detail::find_tensor(p, r))
        all[index(r)] =
            cg::device_buffer(cg::borrow, cg::detail::addresses_of(at, p)[index(r)], t->span_bytes())
                .download<char>();
    }
    return all;
  }

  dtype type_;
  cg::layout order_;
  cg::stream stream_;
  cg::context gpu_;
  std::deque<held> held_;
  std::vector<std::function<void()>> steps_;
  std::mt19937 random_{1};
};

cg::epilogue then(activation function) { return cg::epilogue{}.activate(function); }

}  // namespace

// Its parts are concatenated by being written to channels of one tensor.
TEST_CASE("YOLOv8's C2f block", "[kernels][quick]") {
  const any_gpu machine;
  network net(dtype::f16, cg::layout::nhwc);
  const cg::tensor joined = net.make({2, 48, 6, 6});
  const auto channels = [&joined](std::int64_t first, std::int64_t count) {
    return cg::tensor(static_cast<char*>(joined.data()) + 2 * first, dtype::f16, {2, count, 6, 6},
                      joined.desc().strides);
  };
  const cg::epilogue silu = then(activation::silu);
  const cg::geometry same = cg::geometry{}.padding(1);
  net.convolve(net.make({2, 32, 6, 6}), 32, 1, {}, silu, channels(0, 32));
  const cg::tensor hidden = net.convolve(channels(16, 16), 16, 3, same, silu);
  net.convolve(hidden, 16, 3, same, silu.residual_after(channels(16, 16)), channels(32, 16));
  net.convolve(joined, 32, 1, {}, silu);
  net.check_captured();
}

TEST_CASE("MobileNetV3's inverted residual block", "[kernels][quick]") {
  const any_gpu machine;
  network net(GENERATE(dtype::f16, dtype::f32), GENERATE(cg::layout::nhwc, cg::layout::nchw));
  const cg::tensor x = net.make({2, 16, 7, 7});
  const cg::tensor expanded = net.convolve(x, 48, 1, {}, then(activation::hardswish));
  const cg::tensor filtered =
      net.convolve(expanded, 48, 5, cg::geometry{}.padding(2).groups(48), then(activation::hardswish));
  net.convolve(filtered, 16, 1, {}, cg::epilogue{}.residual_in_place(), x);
  net.check_captured();
}

TEST_CASE("Whisper's stem, with its positional embedding", "[kernels][quick]") {
  const any_gpu machine;
  network net(dtype::f16, cg::layout::nchw);
  const cg::tensor first =
      net.convolve(net.make({1, 80, 30}), 32, 3, cg::geometry{}.padding(1), then(activation::gelu));
  net.convolve(first, 32, 3, cg::geometry{}.padding(1).stride(2),
               then(activation::gelu).residual_after(net.make({1, 32, 15})));
  net.check_captured();
}

TEST_CASE("HiFi-GAN's upsampling, residual block and output layer", "[kernels][quick]") {
  const any_gpu machine;
  network net(dtype::f32, cg::layout::nchw);
  const cg::epilogue leaky = cg::epilogue{}.activate(activation::leaky_relu, 0.1);
  const cg::geometry up = cg::geometry{}.stride(8).padding(4);
  const cg::tensor mel = net.make({1, 16, 6}), w = net.make({16, 8, 16}, 0.3), x = net.make({1, 8, 48});
  const cg::epilogue biased = leaky.bias(net.make({8}));
  net.run(cg::problem::transposed(mel, w, x, up, biased), mel, w, x, biased);
  for (const std::int64_t dilation : {1, 3, 5}) {
    const cg::tensor hidden =
        net.convolve(x, 8, 3, cg::geometry{}.dilation(dilation).padding(dilation), leaky);
    net.convolve(hidden, 8, 3, cg::geometry{}.padding(1), cg::epilogue{}.residual_in_place(), x);
  }
  net.convolve(x, 1, 7, cg::geometry{}.padding(3), then(activation::tanh));
  net.check_captured();
}

TEST_CASE("a mixed-precision training step, with a loss scale and f32 gradients", "[kernels][quick]") {
  const any_gpu machine(card(GENERATE("h100", "gtx1660ti")));
  network net(GENERATE(dtype::f16, dtype::bf16), cg::layout::nhwc);
  constexpr double loss_scale = 1024;
  const cg::dims image{4, 16, 6, 6}, filter{16, 16, 3, 3};
  const cg::geometry g = cg::geometry{}.padding(1);
  const cg::tensor x = net.make(image), w = net.make(filter, 0.1), y = net.make(image);
  const cg::tensor dy = net.make(image, loss_scale), dx = net.make(image);
  const cg::tensor dw = net.make(filter, 1, dtype::f32), db = net.make({16}, 0, dtype::f32);
  const cg::epilogue forward = cg::epilogue{}.bias(net.make({16}, 1, dtype::f32)).relu();
  const cg::epilogue unscale = cg::epilogue{}.alpha(1 / loss_scale).beta(1);
  net.run(cg::problem::forward(x, w, y, g, forward), x, w, y, forward);
  net.run(cg::problem::backward_data(dy, w, dx, g), dx, w, dy);
  net.run(cg::problem::backward_filter(x, dy, dw, g, unscale), x, dw, dy);
  net.step([&] { cg::backward_bias(net.gpu(), dy, db, unscale); });
  net.check_captured();
}

}  // namespace test
