// Why a plan is slower than the best that its problem could have, in words.
#pragma once

#include <cstddef>
#include <string>

#include <convguard/detail/planning/ladder.hpp>

namespace convguard::detail {

/// The reasons that show in the plan itself, without asking cuDNN. Empty if there are none.
CONVGUARD_COLD inline std::string evident_slowness(const plan& chosen, const problem& valid) {
  const recipe& how = chosen.recipe();
  if (chosen.sub_problems().empty())
    return how.builtin && valid.x.shape[0] > 0
               ? concat({"convguard's own convolution serves, in place of cuDNN's",
                         may_wrap_int32(valid) ? ", whose int32 sums could wrap" : ""})
               : "";
  if (how.widened && (needs_f32_sums(canonical(valid)) || has_f16_parts(valid, how)))
    return "it runs in f32 on copies of its tensors, since its sums could leave the range of f16";
  if (how.widened) return "it runs in f32 on copies of its tensors, for lack of an engine for its types";
  if (how.padded) return "its padding is written out in a copy, for lack of a good engine that takes it";
  if (how.repacked) return "its tensors are copied, since no good engine takes their strides or alignment";
  if (chosen.info().generic)
    return concat(
        {"it runs on cuDNN's generic engine", valid.w.shape[1] == 1 && valid.geometry.group_count > 1
                                                  ? "; tuning would try convguard's depthwise kernel"
                                                  : ""});
  if (how.slices() > 1 && !is_large(valid))
    return concat({"it is cut into ", chosen.info().slices, " slices, since no good engine fits it whole"});
  return {};
}

/// For a plan that `search` has just found within `limit`. One that was timed is the best of those that fit.
inline std::string why_slow(ladder& search, const plan& chosen, const problem& valid, std::size_t limit,
                            bool tuned) {
  const std::string evident = tuned ? "" : evident_slowness(chosen, valid);
  std::string obstacle = search.obstacle_to_first_choice(chosen, limit);
  if (obstacle.empty()) obstacle = search.way_to_tensor_cores(chosen);
  return concat({evident, evident.empty() || obstacle.empty() ? "" : "; ", obstacle});
}

}  // namespace convguard::detail
