// What the host-cost benchmarks share: shapes, memory, and the loop that times and counts.
#pragma once

#include <benchmark/benchmark.h>

#include <convguard_sim/control.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <stdexcept>
#include <vector>

#include <convguard/convguard.hpp>

#include "host/heap.hpp"

namespace bench {

namespace cg = convguard;

/// Room for any of the layers.
struct operands {
  static constexpr std::size_t bytes = std::size_t{128} << 20;
  cg::device_buffer x{bytes}, w{bytes}, y{bytes};

  [[nodiscard]] cg::buffers at() const { return {x.data(), w.data(), y.data()}; }
};

/// A forward convolution in f16 NHWC with a 3x3 filter and a padding of 1.
struct layer {
  std::int64_t n, c, k, side;

  [[nodiscard]] cg::tensor x(void* at) const { return view(at, {n, c, side, side}); }
  [[nodiscard]] cg::tensor w(void* at) const { return view(at, {k, c, 3, 3}); }
  [[nodiscard]] cg::tensor y(void* at) const { return view(at, {n, k, side, side}); }
  [[nodiscard]] std::array<cg::tensor, 3> views(const operands& memory) const {
    return {x(memory.x.data()), w(memory.w.data()), y(memory.y.data())};
  }
  [[nodiscard]] cg::problem problem() const {
    const auto both_axes = cg::geometry{}.padding({1, 1}).end_padding({1, 1}).stride({1, 1}).dilation({1, 1});
    return cg::problem::forward(x(nullptr), w(nullptr), y(nullptr), both_axes);
  }

 private:
  static cg::tensor view(void* at, const cg::dims& shape) {
    return {at, cg::dtype::f16, shape, cg::layout::nhwc};
  }
};

inline constexpr layer usual_layer{32, 64, 64, 56};

/// Layers that no earlier call has returned, in the same shuffled order in every process.
inline std::vector<layer> unseen_layers(std::size_t count) {
  static std::vector<layer> left = [] {
    std::vector<layer> all;
    for (std::int64_t n = 1; n <= 64; ++n) {
      for (std::int64_t side = 7; side < usual_layer.side; ++side) {
        for (const std::int64_t c : {32, 64, 128, 256}) {
          for (const std::int64_t k : {32, 64, 128, 256}) all.push_back({n, c, k, side});
        }
      }
    }
    std::shuffle(all.begin(), all.end(), std::mt19937(1));
    return all;
  }();
  if (count > left.size()) throw std::runtime_error("the layers have run out; ask for fewer repetitions");
  std::vector<layer> taken(left.end() - static_cast<std::ptrdiff_t>(count), left.end());
  left.resize(left.size() - count);
  return taken;
}

/// Times `call(i)`, with i going round from 0 to `period` - 1. Per call, it also counts the heap allocations,
/// and the CUDA calls that the simulator answered, whose cost on a real driver is not measured here.
template <class Call>
void measure(benchmark::State& state, std::size_t period, Call call) {
  const std::uint64_t calls_before = sim::control().counts().calls;
  std::uint64_t allocations = 0;
  std::size_t i = 0;
  // Starting and stopping the timer may allocate, so the count is taken inside the loop.
  const auto total = static_cast<std::size_t>(state.max_iterations);
  while (state.KeepRunningBatch(state.max_iterations)) {
    const std::uint64_t before = heap_allocations();
    for (std::size_t left = total; left > 0; --left) {
      call(i);
      if (++i == period) i = 0;
    }
    allocations = heap_allocations() - before;
  }
  const auto per_call = [](std::uint64_t count) {
    return benchmark::Counter(static_cast<double>(count), benchmark::Counter::kAvgIterations);
  };
  state.counters["heap"] = per_call(allocations);
  state.counters["cuda"] = per_call(sim::control().counts().calls - calls_before);
}

}  // namespace bench
