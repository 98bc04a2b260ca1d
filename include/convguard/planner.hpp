// Planning for a card that need not be there.
#pragma once

#include <algorithm>
#include <string_view>

#include <convguard/cudnn/cublaslt.hpp>
#include <convguard/cudnn/description.hpp>
#include <convguard/guard/dry_run.hpp>
#include <convguard/guard/entry.hpp>
#include <convguard/guard/settings.hpp>

namespace convguard {

/// The real cuDNN (9.8 or later) ranks and builds the plans, with no GPU and no driver.
///
/// In a process that has no GPU, cuDNN leaves out the engines that call cuBLASLt, so a card may get another
/// plan. The observer is then warned, and the first of each plan's attempts says the same. `convguard plan`
/// has those engines on any Linux machine.
class planner {
 public:
  /// `description` is cuDNN's JSON for a device, as in gpus/. Of the options, the policy, the errata, the
  /// observer and the cap in bytes count.
  CONVGUARD_COLD explicit planner(std::string_view description, const options& wishes = {})
      : settings_(detail::effective(wishes)),
        device_(detail::described_target(description)),
        lacks_engines_(detail::cublaslt_engines_are_missing()) {
    if (lacks_engines_) detail::warn(settings_, missing_engines);
  }

  [[nodiscard]] CONVGUARD_COLD plan_info plan(const problem& p) const {
    try {
      detail::validate(p);
    } catch (const invalid_problem& refusal) {
      detail::raise_in_context(refusal, &p, {});
    }
    report r;
    r.problem = p;
    r.memory.workspace_limit = settings_.policy.workspace_limit;
    r.memory.cap_bytes = settings_.memory.cap_bytes;
    if (lacks_engines_) r.attempts.push_back(detail::own_step("skip", {missing_engines}));
    detail::symptom s;
    s.planning_only = true;
    const std::size_t limit = std::min(r.memory.workspace_limit, r.memory.cap_bytes);
    detail::ladder rungs(p, {device_, settings_.policy, settings_.errata}, r.attempts);
    return detail::dry_run(rungs, nullptr, limit, r, s);
  }

 private:
  static constexpr const char* missing_engines =
      "cuDNN's list lacks the engines that use cuBLASLt (FFT, non-fused Winograd and matrix products), "
      "because "
      "cuBLASLt does not start without a driver and a GPU; a real card may get another plan";

  options settings_;
  detail::target device_;
  bool lacks_engines_;
};

}  // namespace convguard
