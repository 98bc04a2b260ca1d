// What the plan for a shape costs that the process has never met.
#include "host/plans.hpp"

#include <optional>
#include <string>

#include <convguard/cache_file.hpp>

#include "host/rig.hpp"
#include "peers/backend.hpp"
#include "peers/frontend.hpp"

namespace bench {
namespace {

constexpr std::size_t plans_at_a_time = 100;

/// The plans stay alive until the timer stops, as they would in a program.
template <class Plan, class Make>
std::vector<std::optional<Plan>> measure_plans(benchmark::State& state, const std::vector<layer>& layers,
                                               Make make) {
  std::vector<std::optional<Plan>> plans(layers.size() + 1);
  make(plans.back(), usual_layer);  // loads cuDNN's libraries
  measure(state, layers.size(), [&](std::size_t i) { make(plans[i], layers[i]); });
  plans.pop_back();
  return plans;
}

void as_plans(benchmark::internal::Benchmark* b) {
  b->Iterations(plans_at_a_time)->Repetitions(plan_repetitions)->Unit(benchmark::kMicrosecond);
}

void first_plan(benchmark::State& state) {
  cg::context gpu;
  measure_plans<cg::convolution>(state, unseen_layers(plans_at_a_time),
                                 [&](auto& plan, const layer& l) { plan.emplace(gpu, l.problem()); });
}
BENCHMARK(first_plan)->Name("convguard/first_plan")->Apply(as_plans);

void first_plan_by_hand(benchmark::State& state) {
  const cg::handle handle;
  measure_plans<backend::first_that_fits>(
      state, unseen_layers(plans_at_a_time),
      [&](auto& plan, const layer& l) { plan.emplace(handle.get(), l.problem(), cg::unlimited, true); });
}
BENCHMARK(first_plan_by_hand)->Name("by_hand/first_plan")->Apply(as_plans);

#ifdef BENCH_FRONTEND
void first_plan_through_frontend(benchmark::State& state) {
  const cg::handle handle;
  measure_plans<frontend::convolution>(
      state, unseen_layers(plans_at_a_time),
      [&](auto& plan, const layer& l) { plan.emplace(handle.get(), l.n, l.c, l.k, l.side); });
}
BENCHMARK(first_plan_through_frontend)->Name("frontend/first_plan")->Apply(as_plans);
#endif

/// A context that has run `others` shapes in one line each. Its workspace is lent, so no new shape has to
/// allocate.
struct used_context {
  operands memory;
  cg::device_buffer workspace{operands::bytes};
  cg::context gpu{lending(workspace)};

  explicit used_context(std::size_t others) {
    run(usual_layer);  // loads cuDNN's libraries, and checks the pointers
    for (const layer& l : unseen_layers(others)) run(l);
  }
  void run(const layer& l) {
    const auto [x, w, y] = l.views(memory);
    cg::forward(gpu, x, w, y, cg::geometry{}.padding(1));
  }
  void measure_new_shapes(benchmark::State& state) {
    const std::vector<layer> layers = unseen_layers(plans_at_a_time);
    measure(state, layers.size(), [&](std::size_t i) { run(layers[i]); });
  }

  static cg::options lending(const cg::device_buffer& buffer) {
    cg::options options;
    options.host.workspace = cg::memory_span{buffer.data(), buffer.bytes()};
    return options;
  }
};

void new_shape_after_none(benchmark::State& state) { used_context(0).measure_new_shapes(state); }
BENCHMARK(new_shape_after_none)->Name("new_shape/after_none")->Apply(as_plans);

/// The cache of plans is full, so each new shape evicts one. The repetitions share the context, which is slow
/// to fill.
void new_shape_after_many(benchmark::State& state) {
  static used_context full(4096);
  full.measure_new_shapes(state);
}
BENCHMARK(new_shape_after_many)->Name("new_shape/after_4096")->Apply(as_plans);

struct stored_layers {
  std::string file;
  std::vector<layer> layers;
};
std::vector<stored_layers> unread_caches;

cg::context context_with_cache(const std::string& file) {
  cg::options options;
  options.cache = cg::cache_file(file);
  return cg::context(options);
}

/// Opening and reading the file is timed too, and so is the context that it is given to.
void restored_plan(benchmark::State& state) {
  if (unread_caches.empty()) return state.SkipWithError("there is no cache file left to read");
  const stored_layers stored = std::move(unread_caches.back());
  unread_caches.pop_back();
  cg::context plain;
  std::optional<cg::context> gpu;
  const auto plans = measure_plans<cg::convolution>(state, stored.layers, [&](auto& plan, const layer& l) {
    const bool warming_up = &l == &usual_layer;
    if (!warming_up && !gpu) gpu = context_with_cache(stored.file);
    plan.emplace(warming_up ? plain : *gpu, l.problem());
  });
  if (!std::all_of(plans.begin(), plans.end(), [](const auto& plan) { return plan->plan().cached; }))
    state.SkipWithError("a plan did not come from the file");
}
BENCHMARK(restored_plan)->Name("convguard/restored_plan")->Apply(as_plans);

}  // namespace

void use_caches(const std::filesystem::path& folder) {
  for (int i = 0; i < plan_repetitions; ++i)
    unread_caches.push_back({folder / ("cache-" + std::to_string(i)), unseen_layers(plans_at_a_time)});
}

void write_caches(const std::filesystem::path& folder) {
  use_caches(folder);
  for (const stored_layers& stored : unread_caches) {
    cg::context gpu = context_with_cache(stored.file);
    for (const layer& l : stored.layers) const cg::convolution planned(gpu, l.problem());
  }
}

}  // namespace bench
