// What a further size of a known layer costs.
#include <convguard/autotune.hpp>

#include "host/plans.hpp"
#include "host/rig.hpp"

namespace bench {
namespace {

constexpr std::int64_t sizes_at_a_time = 100;

/// With channels last, 96 channels and a 3x3 filter.
cg::problem of_width(std::int64_t width, cg::dtype type, bool depthwise, const cg::epilogue& e = {}) {
  const cg::tensor image(type, {8, 96, 56, width}, cg::layout::nhwc);
  return cg::problem::forward(image, {type, {96, depthwise ? 1 : 96, 3, 3}, cg::layout::nhwc}, image,
                              cg::geometry{}.padding(1).groups(depthwise ? 96 : 1), e);
}

/// The sizes lie in one size class, whose first is not timed.
void further_sizes(benchmark::State& state, cg::dtype type, bool depthwise) {
  constexpr std::int64_t first = 200;
  cg::options options;
  options.policy.allow_runtime_compiled = !depthwise;
  cg::context gpu(options);
  const cg::epilogue e =
      depthwise ? cg::epilogue{} : cg::epilogue{}.bias({type, {96}}).activate(cg::activation::silu);
  std::vector<cg::convolution> plans;
  plans.emplace_back(gpu, of_width(first, type, depthwise, e));
  measure(state, sizes_at_a_time, [&](std::size_t i) {
    plans.emplace_back(gpu, of_width(first + 1 + static_cast<std::int64_t>(i), type, depthwise, e));
  });
  state.counters["slow"] = static_cast<double>(gpu.counters().slow_plans);
}

void as_sizes(benchmark::internal::Benchmark* b) {
  b->Iterations(sizes_at_a_time)->Repetitions(plan_repetitions)->Unit(benchmark::kMicrosecond);
}
BENCHMARK_CAPTURE(further_sizes, compiled, cg::dtype::f16, false)
    ->Name("further_size/compiled")
    ->Apply(as_sizes);
BENCHMARK_CAPTURE(further_sizes, f16, cg::dtype::f16, true)
    ->Name("further_size/depthwise_f16")
    ->Apply(as_sizes);
BENCHMARK_CAPTURE(further_sizes, bf16, cg::dtype::bf16, true)
    ->Name("further_size/depthwise_bf16")
    ->Apply(as_sizes);

/// Clips of 0.1 to 30 seconds at 16 kHz, in a shuffled order.
void tuned_lengths(benchmark::State& state) {
  std::vector<std::int64_t> lengths(static_cast<std::size_t>(state.max_iterations));
  for (std::size_t i = 0; i < lengths.size(); ++i) lengths[i] = 1600 + 479 * static_cast<std::int64_t>(i);
  std::shuffle(lengths.begin(), lengths.end(), std::mt19937(1));
  cg::options options;
  options.tuning = cg::autotune();
  cg::context gpu(options);
  int timed = 0;
  measure(state, lengths.size(), [&](std::size_t i) {
    const cg::tensor clip(cg::dtype::f16, {1, 64, lengths[i]});
    const cg::problem p =
        cg::problem::forward(clip, {cg::dtype::f16, {64, 64, 7}}, clip, cg::geometry{}.padding(3));
    timed += cg::convolution(gpu, p).plan().tuned ? 1 : 0;
  });
  state.counters["timed"] = timed;
}
BENCHMARK(tuned_lengths)
    ->Name("tuned/lengths")
    ->Iterations(1000)
    ->Repetitions(1)
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace bench
