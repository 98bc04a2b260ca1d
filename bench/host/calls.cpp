// What one call costs once its plan exists.
#include <array>

#include "host/rig.hpp"
#include "peers/backend.hpp"
#include "peers/frontend.hpp"

namespace bench {
namespace {

constexpr std::size_t pointer_sets = 16;
constexpr std::size_t many_shapes = 1000;

/// Made once, since Google Benchmark enters each function many times.
struct call_rig {
  cg::context gpu;
  std::array<operands, pointer_sets> memory;
  std::array<cg::buffers, pointer_sets> at;
  cg::device_buffer workspace{operands::bytes};
  cg::convolution prepared{gpu, usual_layer.problem()};
  backend::first_that_fits by_hand{gpu.handle(), usual_layer.problem(), operands::bytes};

  call_rig() {
    for (std::size_t i = 0; i < pointer_sets; ++i) prepared(at[i] = memory[i].at());
  }
  static call_rig& get() {
    static call_rig rig;
    return rig;
  }
};

/// Goes round `sets` sets of addresses, so that with more than one all three pointers change on every call.
void prepared(benchmark::State& state, std::size_t sets) {
  call_rig& rig = call_rig::get();
  const auto call = [&](std::size_t i) { rig.prepared(rig.at[i].x, rig.at[i].w, rig.at[i].y); };
  call(sets - 1);
  measure(state, sets, call);
}
BENCHMARK_CAPTURE(prepared, same_pointers, 1);
BENCHMARK_CAPTURE(prepared, new_pointers, pointer_sets);

/// The stream is the default one, as above: any other adds a CUDA call, whoever brings it.
void with_own_resources(benchmark::State& state) {
  call_rig& rig = call_rig::get();
  cg::call_options how;
  how.stream = cudaStreamLegacy;
  how.workspace = cg::memory_span{rig.workspace.data(), operands::bytes};
  how.allow_tf32 = false;
  rig.prepared(how, rig.at[0]);
  measure(state, 1, [&](std::size_t) { rig.prepared(how, rig.at[0]); });
}
BENCHMARK(with_own_resources)->Name("prepared/own_resources");

void by_hand_same_pointers(benchmark::State& state) {
  call_rig& rig = call_rig::get();
  const backend::object pack = backend::variant_pack(rig.at[0], rig.workspace.data());
  measure(state, 1, [&](std::size_t) { rig.by_hand.chosen().launch(rig.gpu.handle(), pack); });
}
BENCHMARK(by_hand_same_pointers)->Name("by_hand/same_pointers");

void by_hand_new_pointers(benchmark::State& state) {
  call_rig& rig = call_rig::get();
  cudnnHandle_t handle = rig.gpu.handle();
  measure(state, pointer_sets, [&](std::size_t i) {
    rig.by_hand.chosen().launch(handle, backend::variant_pack(rig.at[i], rig.workspace.data()));
  });
}
BENCHMARK(by_hand_new_pointers)->Name("by_hand/new_pointers");

#ifdef BENCH_FRONTEND
void through_frontend(benchmark::State& state, std::size_t sets) {
  call_rig& rig = call_rig::get();
  constexpr layer l = usual_layer;
  static const frontend::convolution convolution(rig.gpu.handle(), l.n, l.c, l.k, l.side);
  measure(state, sets, [&](std::size_t i) {
    std::array<void*, 3> pointers{rig.at[i].x, rig.at[i].w, rig.at[i].y};
    convolution(pointers.data(), rig.workspace.data());
  });
}
BENCHMARK_CAPTURE(through_frontend, , 1)->Name("frontend/same_pointers");
BENCHMARK_CAPTURE(through_frontend, , pointer_sets)->Name("frontend/new_pointers");
#endif

/// The views are made beforehand, as the frontend's array of pointers is.
void one_line_new_pointers(benchmark::State& state) {
  call_rig& rig = call_rig::get();
  const cg::geometry padded = cg::geometry{}.padding(1);
  std::vector<std::array<cg::tensor, 3>> views;
  views.reserve(pointer_sets);
  for (const operands& memory : rig.memory) views.push_back(usual_layer.views(memory));
  const auto call = [&](std::size_t i) {
    cg::forward(rig.gpu, views[i][0], views[i][1], views[i][2], padded);
  };
  call(pointer_sets - 1);
  measure(state, pointer_sets, call);
}
BENCHMARK(one_line_new_pointers)->Name("one_line/new_pointers");

/// A context that has met a thousand shapes.
struct crowded_rig {
  cg::context gpu;
  operands memory;
  cg::geometry padded = cg::geometry{}.padding(1);
  std::vector<layer> layers = unseen_layers(many_shapes);
  std::vector<std::array<cg::tensor, 3>> tensors;

  crowded_rig() {
    for (const layer& l : layers) tensors.push_back(l.views(memory));
    for (std::size_t i = 0; i < many_shapes; ++i) one_line(i);
  }
  void one_line(std::size_t i) { cg::forward(gpu, tensors[i][0], tensors[i][1], tensors[i][2], padded); }

  static crowded_rig& get() {
    static crowded_rig rig;
    return rig;
  }

  /// Fails if a call built a plan, which would mean that the cache missed.
  template <class Call>
  static void measure_hits(benchmark::State& state, std::size_t period, Call call) {
    crowded_rig& rig = get();
    const std::uint64_t plans = rig.gpu.counters().plans_built;
    for (std::size_t i = 0; i < period; ++i) call(rig, i);
    measure(state, period, [&](std::size_t i) { call(rig, i); });
    if (rig.gpu.counters().plans_built != plans) state.SkipWithError("a call missed the cache");
  }
};

void one_line_in_turn(benchmark::State& state) {
  crowded_rig::measure_hits(state, many_shapes, [](crowded_rig& rig, std::size_t i) { rig.one_line(i); });
}
BENCHMARK(one_line_in_turn)->Name("one_line/1000_shapes");

void one_line_shuffled(benchmark::State& state) {
  std::vector<std::size_t> order(8 * many_shapes);
  for (std::size_t i = 0; i < order.size(); ++i) order[i] = i % many_shapes;
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  crowded_rig::measure_hits(state, order.size(),
                            [&](crowded_rig& rig, std::size_t i) { rig.one_line(order[i]); });
}
BENCHMARK(one_line_shuffled)->Name("one_line/1000_shapes_shuffled");

void one_line_with_views(benchmark::State& state) {
  crowded_rig::measure_hits(state, many_shapes, [](crowded_rig& rig, std::size_t i) {
    const auto [x, w, y] = rig.layers[i].views(rig.memory);
    cg::forward(rig.gpu, x, w, y, cg::geometry{}.padding(1));
  });
}
BENCHMARK(one_line_with_views)->Name("one_line/1000_shapes_with_views");

}  // namespace
}  // namespace bench
