// The convolutions of a small image classifier, forward and backward; then one recovery and one refusal.
#include <algorithm>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <convguard/convguard.hpp>

#include "on_host.hpp"

namespace cg = convguard;
using on_host::values;

namespace {

constexpr std::size_t mib = std::size_t{1} << 20;

// Stands for a framework's caching allocator, which has come to hold the whole card.
class greedy_pool {
 public:
  std::size_t take_all() {
    std::size_t left = 0, total = 0, taken = 0;
    cudaMemGetInfo(&left, &total);
    for (std::size_t size = 1024 * mib; size >= mib; size /= 2) {
      for (void* block = nullptr; size <= left - taken && cudaMalloc(&block, size) == cudaSuccess;
           taken += size)
        blocks_.emplace_back(block, cudaFree);
    }
    cudaGetLastError();  // the refusals were expected
    return taken;
  }
  void give_back() { blocks_.clear(); }

 private:
  std::vector<std::shared_ptr<void>> blocks_;
};

// One direction of one layer, with its tensors on the device and the result that it should give.
struct pass {
  std::string name;
  cg::problem problem;
  cg::device_buffer x, w, y, bias;
  values expected;

  // Returns the result.
  values run(cg::context& gpu) {
    const cg::direction way = problem.direction;
    cg::device_buffer& output = way == cg::direction::forward         ? y
                                : way == cg::direction::backward_data ? x
                                                                      : w;
    output.upload(values(expected.size()));
    const cg::plan_info plan = cg::run(gpu, problem, {x.data(), w.data(), y.data(), bias.data()}, name);
    values result = output.download<float>();
    const bool right = on_host::matches(result, expected);
    std::printf("  %-6s %-16s %-12s engine %-3d %-13s %6.2f MiB  %s\n", name.c_str(), to_string(way),
                to_string(problem.output().shape).c_str(), static_cast<int>(plan.engine),
                plan.tensor_core ? "tensor cores" : "", static_cast<double>(plan.workspace_bytes) / mib,
                right ? "correct" : "WRONG");
    if (!right) throw std::runtime_error(name + " does not match the same convolution on the host");
    return result;
  }
};

struct layer {
  std::string name;
  on_host::convolution shape;
  values x, w, bias, y;

  [[nodiscard]] pass make_pass(cg::direction way, const values& y_or_dy, const values& expected) const {
    const auto f32 = [](const cg::dims& extents) { return cg::tensor(cg::dtype::f32, extents); };
    const cg::tensor tx = f32(shape.x_shape), tw = f32(shape.w_shape), ty = f32(shape.y_shape());
    const cg::geometry g = shape.geometry();
    const cg::epilogue activation = cg::epilogue{}.bias(f32({shape.w_shape[0]})).relu();
    return {name,
            way == cg::direction::forward         ? cg::problem::forward(tx, tw, ty, g, activation)
            : way == cg::direction::backward_data ? cg::problem::backward_data(ty, tw, tx, g)
                                                  : cg::problem::backward_filter(tx, ty, tw, g),
            cg::device_buffer(x),
            cg::device_buffer(w),
            cg::device_buffer(y_or_dy),
            way == cg::direction::forward ? cg::device_buffer(bias) : cg::device_buffer(),
            expected};
  }
};

std::vector<pass> run_classifier(cg::context& gpu) {
  std::puts("1. A classifier of 32x32 images, forward and backward. Each result is checked on the host.\n");
  std::printf("  %-6s %-16s %-12s %-24s %10s\n", "layer", "direction", "output", "served by", "workspace");
  std::vector<layer> layers{{"conv1", {{32, 3, 32, 32}, {32, 3, 3, 3}, 1, 1}, {}, {}, {}, {}},
                            {"conv2", {{32, 32, 32, 32}, {32, 32, 3, 3}, 1, 2}, {}, {}, {}, {}},
                            {"conv3", {{32, 32, 16, 16}, {64, 32, 3, 3}, 1, 2}, {}, {}, {}, {}},
                            {"scores", {{32, 64, 8, 8}, {10, 64, 8, 8}, 0, 1}, {}, {}, {}, {}}};
  std::vector<pass> passes;
  const auto run = [&](const layer& l, cg::direction way, const values& y_or_dy, const values& expected) {
    return passes.emplace_back(l.make_pass(way, y_or_dy, expected)).run(gpu);
  };

  values flow = on_host::random_values(layers.front().shape.x_shape);
  for (layer& l : layers) {
    l.x = flow;
    l.w = on_host::random_filter(l.shape.w_shape);
    l.bias = on_host::random_values({l.shape.w_shape[0]}, 0.1F);
    const values expected = l.shape.forward(l.x, l.w, l.bias);
    flow = l.y = run(l, cg::direction::forward, expected, expected);
  }
  flow = on_host::random_values(layers.back().shape.y_shape());  // stands for the gradient of a loss
  for (auto l = layers.rbegin(); l != layers.rend(); ++l) {
    for (std::size_t i = 0; i < flow.size(); ++i) flow[i] = l->y[i] > 0 ? flow[i] : 0;  // back through ReLU
    run(*l, cg::direction::backward_filter, flow, l->shape.backward_filter(l->x, flow));
    flow = run(*l, cg::direction::backward_data, flow, l->shape.backward_data(flow, l->w));
  }
  return passes;
}

void show_recovery(cg::context& gpu, greedy_pool& pool, std::vector<pass>& passes) {
  std::puts(
      "\n2. A recovery. The program's own pool takes the card, and then a layer needs its workspace.\n");
  int shares_host_memory = 0;
  cudaDeviceGetAttribute(&shares_host_memory, cudaDevAttrIntegrated, gpu.device());
  if (shares_host_memory != 0) {
    std::puts("  Left out: this GPU's memory is also the host's, and filling it could stop other programs.");
    return;
  }
  pass& hungriest = *std::max_element(passes.begin(), passes.end(), [&gpu](const pass& a, const pass& b) {
    return gpu.plan(a.problem).workspace_bytes < gpu.plan(b.problem).workspace_bytes;
  });
  gpu.trim();
  const auto before = gpu.counters().recoveries;
  std::printf("  the pool holds %zu MiB\n", pool.take_all() / mib);
  hungriest.run(gpu);
  pool.give_back();
  if (gpu.counters().recoveries == before) std::puts("  On this GPU the layer fitted in what was left.");
}

void show_refusal(cg::context& gpu, const pass& first) {
  std::puts("\n3. A refusal. A filter for grey images meets colour ones; nothing is written.\n");
  try {
    cg::forward(gpu, {first.x.data<float>(), first.problem.x.shape}, {first.w.data<float>(), {32, 1, 3, 3}},
                {first.y.data<float>(), first.problem.y.shape}, first.problem.geometry, {}, first.name);
  } catch (const cg::invalid_problem& refusal) {
    std::puts(refusal.what());
    return;
  }
  throw std::runtime_error("the wrong filter was accepted");
}

void tell(const cg::notice& news) {
  if (news.kind == cg::notice_kind::plan) return;  // the table shows those
  for (const cg::attempt& step : news.attempts)
    std::printf("    %s: %s %s\n", step.call.c_str(), step.reason.c_str(), step.status_name.c_str());
  std::printf("  convguard: %s\n", news.message.c_str());
}

}  // namespace

int main() try {
  greedy_pool pool;
  cg::options options;
  options.reclaim_hooks.emplace_back([&pool](std::size_t /*wanted_bytes*/) { pool.give_back(); });
  options.observer = tell;
  cg::context gpu(options);

  std::vector<pass> passes = run_classifier(gpu);
  show_recovery(gpu, pool, passes);
  show_refusal(gpu, passes.front());
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
