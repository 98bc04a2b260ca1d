// Timing launches on the default stream, with CUDA events.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <vector>

#include "problems.hpp"

namespace kit {

using launcher = std::function<void()>;

/// Microseconds for each of `count` launches in a row.
inline double time_launches(const launcher& launch, int count) {
  static cg::event start;
  static cg::event stop;
  start.record(nullptr);
  for (int i = 0; i < count; ++i) launch();
  stop.record(nullptr);
  return 1000.0 * static_cast<double>(stop.milliseconds_since(start)) / count;
}

/// The second launch, since the first may have to load the kernel.
inline double glance(const launcher& launch) {
  time_launches(launch, 1);
  return time_launches(launch, 1);
}

/// Each runner's median over rounds of about 2 ms. They take turns, so that a drifting clock hits all alike.
/// runner/pytorch.py times in the same way.
inline std::vector<double> race(const std::vector<launcher>& runners) {
  constexpr std::size_t rounds = 5;
  constexpr double round_us = 2000;
  std::vector<int> counts(runners.size());
  std::vector<std::vector<double>> times(runners.size());
  for (std::size_t i = 0; i < runners.size(); ++i)
    counts[i] = static_cast<int>(std::clamp(round_us / std::max(glance(runners[i]), 1.0), 1.0, 100.0));
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < runners.size(); ++i) times[i].push_back(time_launches(runners[i], counts[i]));
  }
  std::vector<double> medians;
  for (std::vector<double>& own : times) {
    std::sort(own.begin(), own.end());
    medians.push_back(own[rounds / 2]);
  }
  return medians;
}

}  // namespace kit
