// convguard's own kernels, against a copy and against cuDNN.
#include <convguard/compat/descriptors.hpp>
#include <convguard/detail/planning/launcher.hpp>
#include <convguard/detail/planning/rewrite.hpp>

#include "convguard/operands.hpp"
#include "peer.hpp"
#include "verbs.hpp"

namespace kit {
namespace {

namespace detail = cg::detail;

/// For a schedule that needs neither an engine nor scratch memory.
launcher launcher_of(const detail::schedule& steps, const cg::buffers& at) {
  const auto plan =
      std::make_shared<detail::plan>(detail::recipe{}, steps, detail::plan::engines{}, detail::target{});
  if (const auto failure = plan->load_kernels()) throw std::runtime_error(failure->what_failed.status_name);
  return [runs = std::make_shared<detail::launcher>(plan), at] {
    if (const auto failed = runs->launch(nullptr, nullptr, detail::addresses_of(at, {}), nullptr))
      throw std::runtime_error(failed->cause.what_failed.status_name);
  };
}

void race_direct_convolution(const peer& by_hand, const cg::problem& p, const cg::buffers& at, json& row) {
  detail::recipe how;
  how.builtin = true;
  const launcher ours = launcher_of(detail::rewriter::apply(detail::canonical(p), how).value(), at);
  const backend::graph graph(by_hand.handle.get(), p, [](std::int64_t engine) { return engine == 0; });
  for (const backend::object& config : graph.each_engine()) {
    const std::optional<backend::plan> generic = graph.build(config);
    if (!generic || generic->workspace_bytes > by_hand.workspace.bytes()) continue;
    const std::vector<double> times = race({ours, by_hand.launcher_for(*generic, at)});
    row.real("direct_us", times[0]).real("engine_0_us", times[1]);
    return;
  }
}

/// With a bias and SiLU, from one tensor into another, so that it moves the bytes that the copy does.
void race_epilogue(const cg::tensor_desc& y, void* from, void* per_channel, json& row) {
  const cg::device_buffer to(y.span_bytes());
  const detail::view input{y, {detail::role::x}};
  detail::task pass = detail::blend_task(&input, {y, {detail::role::y}}, 1, 0);
  pass.p.activation = cg::activation::silu;
  pass.p.bias.emplace();
  pass.set(detail::role::bias, {cg::tensor(y.type, {1, y.shape[1], 1, 1}).desc(), {detail::role::bias}});
  detail::schedule steps;
  steps.add(detail::kernel_work::epilogue, pass);
  const std::vector<double> times =
      race({launcher_of(steps, {from, nullptr, to.data(), per_channel}),
            [&] { check(cudaMemcpyAsync(to.data(), from, to.bytes(), cudaMemcpyDeviceToDevice, nullptr)); }});
  row.real("epilogue_us", times[0]).real("copy_us", times[1]);
}

void race_bias_gradient(const peer& by_hand, cg::context& gpu, const cg::tensor_desc& y, void* dy, void* db,
                        json& row) {
  const cudnnDataType_t type = detail::to_cudnn(y.type);
  const cudnnTensorFormat_t format = y.strides[1] == 1 ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
  const auto size = [&y](std::size_t axis) { return static_cast<int>(y.shape[axis]); };
  const cg::tensor_descriptor image, bias;
  backend::check(cudnnSetTensor4dDescriptor(image, format, type, size(0), size(1), size(2), size(3)));
  backend::check(cudnnSetTensor4dDescriptor(bias, format, type, 1, size(1), 1, 1));
  const float one = 1, zero = 0;
  const std::vector<double> times = race(
      {[&] {
         cg::backward_bias(gpu, {dy, y.type, y.shape, y.strides}, {db, y.type, {y.shape[1]}});
       },
       [&] {
         backend::check(cudnnConvolutionBackwardBias(by_hand.handle.get(), &one, image, dy, &zero, bias, db));
       }});
  row.real("bias_gradient_us", times[0]).real("cudnn_bias_gradient_us", times[1]);
}

}  // namespace

int time_own_kernels() {
  const peer by_hand{cg::handle(), cg::device_buffer(small_limit)};
  cg::context gpu;
  return answer_each([&](const cg::problem& p, json& row) {
    const cg::cli::operands data(p, 1);
    race_direct_convolution(by_hand, p, data.addresses(), row);
    if (p.direction != cg::direction::backward_data) return;  // for which y is random, and is only read
    const cg::device_buffer per_channel(std::vector<float>(static_cast<std::size_t>(p.y.shape[1])));
    race_epilogue(p.y, data.addresses().y, per_channel.data(), row);
    race_bias_gradient(by_hand, gpu, p.y, data.addresses().y, per_channel.data(), row);
  });
}

}  // namespace kit
