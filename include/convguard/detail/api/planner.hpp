// Defines what <convguard/planner.hpp> declares.
#pragma once

#include <algorithm>

#include <convguard/detail/execution/dry_run.hpp>
#include <convguard/detail/execution/enter.hpp>
#include <convguard/detail/execution/settings.hpp>
#include <convguard/detail/gpu/cublaslt.hpp>
#include <convguard/detail/gpu/description.hpp>
#include <convguard/planner.hpp>

namespace convguard {
namespace detail {

inline constexpr const char* missing_engines =
    "cuDNN's list lacks the engines that use cuBLASLt (FFT, non-fused Winograd and matrix products), because "
    "cuBLASLt does not start without a driver and a GPU; a real card may get another plan";

struct planner_state {
  planner_state(std::string_view description, const options& wishes)
      : settings(effective(wishes)), device(described_target(description)) {}

  effective_options settings;
  target device;
  bool lacks_engines = cublaslt_engines_are_missing();
};

}  // namespace detail

CONVGUARD_DETAIL_API planner::planner(std::string_view description, const options& wishes)
    : state_(
          detail::diagnosed([&] { return std::make_shared<detail::planner_state>(description, wishes); })) {
  if (state_->lacks_engines) detail::warn(state_->settings, detail::missing_engines);
}

CONVGUARD_DETAIL_API plan_info planner::plan(const problem& p) const try {
  const detail::planner_state& state = detail::require_state(state_);
  detail::validate(p);
  report r;
  r.problem = p;
  r.memory.workspace_limit = state.settings.policy.workspace_limit;
  r.memory.cap_bytes = state.settings.memory.cap_bytes;
  if (state.lacks_engines) r.attempts.push_back(detail::own_step("skip", {detail::missing_engines}));
  detail::symptom s;
  s.planning_only = true;
  detail::ladder search(p, {state.device, state.settings.policy, state.settings.errata}, r.attempts);
  return detail::dry_run(search, p, {}, std::min(r.memory.workspace_limit, r.memory.cap_bytes),
                         state.settings.policy, r, s);
} catch (const std::exception&) {
  detail::rethrow_as_error(&p);
}

}  // namespace convguard
