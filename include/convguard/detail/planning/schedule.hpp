// What a recipe makes of a problem: steps in order, as plain values.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <variant>
#include <vector>

#include <convguard/detail/kernels/launches.hpp>
#include <convguard/detail/planning/slicing.hpp>
#include <convguard/detail/problem/canonical.hpp>

namespace convguard::detail {

/// A convolution that an engine of cuDNN's does.
struct convolve_step {
  std::size_t sub_problem = 0;
  std::array<place, all_roles.size()> at;
};

struct schedule {
  std::vector<problem> sub_problems;  ///< The distinct convolutions, each of which needs an engine.
  std::vector<std::variant<convolve_step, kernel_step>> steps;
  std::size_t scratch_bytes = 0;
  std::int64_t slices = 1;
  bool copies = false;  ///< Whether any tensor goes through scratch memory for its layout or type.

  void convolve(task t) {
    settle_unit_strides(t.p);
    const auto known = std::find(sub_problems.begin(), sub_problems.end(), t.p);
    steps.emplace_back(convolve_step{static_cast<std::size_t>(known - sub_problems.begin()), t.at});
    if (known == sub_problems.end()) sub_problems.push_back(t.p);
  }

  void add(kernel_work work, const task& t) { steps.emplace_back(kernel_step{work, t}); }
  /// For the only step of a schedule, which may use scratch memory.
  void add(kernel_work work, const task& t, const kernel_terms& terms) {
    steps.emplace_back(kernel_step{work, t, terms});
    scratch_bytes = kernels::needs_of({work, t, terms}).first;
  }
  CONVGUARD_COLD void blend(const view& from, const view& to, double beta) {
    add(kernel_work::epilogue, blend_task(&from, to, 1, beta));
  }
  CONVGUARD_COLD void scale(const view& to, double beta) {
    if (beta != 1) add(kernel_work::epilogue, blend_task(nullptr, to, 1, beta));
  }
};

}  // namespace convguard::detail
