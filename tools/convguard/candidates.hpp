// cuDNN's ranking for a problem, and what the ladder makes of each entry.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <convguard/core/choice.hpp>
#include <convguard/core/problem.hpp>
#include <convguard/detail/planning/selector.hpp>

namespace convguard::detail {
struct planning_rules;
}

namespace convguard::cli {

struct candidate {
  std::int64_t engine = -1;
  std::vector<detail::knob> knobs;             // by ascending type
  std::optional<std::size_t> workspace_bytes;  // nothing if cuDNN does not tell
  bool tensor_core = false;
  bool chosen = false;
  std::string passed_over;  // why; empty for the chosen one, and for those behind it that could serve too
};

// As errata name them: "k2=4 k3=0".
std::string knob_text(const candidate& c);

// Heuristic A for the whole problem, unfiltered. `served_by` is its plan under `rules`, or null if it has
// none. The ranking is that of the fused graph if the plan is fused, and otherwise of the convolution alone.
std::vector<candidate> list_candidates(const problem& valid, const detail::planning_rules& rules,
                                       std::size_t limit, const plan_info* served_by);

}  // namespace convguard::cli
