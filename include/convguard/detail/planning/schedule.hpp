// What a recipe makes of a problem: steps in order, as plain values.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <variant>
#include <vector>

#include <convguard/detail/cudnn/elementwise.hpp>
#include <convguard/detail/planning/slicing.hpp>

namespace convguard::detail {

struct convolve_step {
  std::size_t sub_problem = 0;
  std::array<place, all_roles.size()> at;
};

struct elementwise_step {
  elementwise_op op;
  place from;
  place to;
};

struct schedule {
  std::vector<problem> sub_problems;  ///< The distinct convolutions, each of which needs an engine.
  std::vector<std::variant<convolve_step, elementwise_step>> steps;
  std::size_t scratch_bytes = 0;
  std::int64_t slices = 1;
  bool copies = false;  ///< Whether any tensor goes through scratch memory.

  CONVGUARD_COLD void convolve(task t) {
    settle_unit_strides(t.p);
    const auto known = std::find(sub_problems.begin(), sub_problems.end(), t.p);
    steps.emplace_back(convolve_step{static_cast<std::size_t>(known - sub_problems.begin()), t.at});
    if (known == sub_problems.end()) sub_problems.push_back(t.p);
  }

  CONVGUARD_COLD void apply(elementwise_op::kind what, const view& from, const view& to, double alpha,
                            double beta) {
    steps.emplace_back(elementwise_step{{what, from.desc, to.desc, alpha, beta}, from.at, to.at});
  }
  void blend(const view& from, const view& to, double alpha, double beta) {
    apply(elementwise_op::kind::blend, from, to, alpha, beta);
  }
  void scale(const view& to, double beta) {
    if (beta != 1) apply(elementwise_op::kind::scale, to, to, 1, beta);
  }
  void relu(const view& to) { apply(elementwise_op::kind::relu, to, to, 1, 0); }
};

}  // namespace convguard::detail
