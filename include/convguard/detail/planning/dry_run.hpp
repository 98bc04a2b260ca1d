// Going down the ladder without memory and without a launch.
#pragma once

#include <memory>
#include <utility>

#include <convguard/detail/execution/plan_acquirer.hpp>
#include <convguard/detail/planning/no_plan_error.hpp>
#include <convguard/detail/util/validate.hpp>

namespace convguard::detail {

/// What `search` finds within `limit`, unless a plan is `known`. Its log must be the attempts of `r`.
CONVGUARD_COLD inline plan_info dry_run(ladder& search, std::shared_ptr<plan> known, std::size_t limit,
                                        const policy& rules, report& r, symptom s) {
  const bool cached = known != nullptr;
  std::shared_ptr<plan> found = cached ? std::move(known) : search.best(limit);
  if (!found) {
    require_builtin_allowed(describe_no_plan(search, r, s), rules, r, s);
    r.attempts.push_back(own_step("builtin", {r.message, "; to make it fast: ", r.remedy}));
    found = search.builtin();
  }
  plan_info info = found->info();
  info.cached = cached;
  info.attempts = std::move(r.attempts);
  return info;
}

/// Inside `enter`.
CONVGUARD_COLD inline plan_info dry_run_on(stream_state& on, const problem& p) {
  validate(p);
  call_record call(on, &p, {});
  call.require_no_reset();
  const relaxed_capture_scope relaxed;
  const choice_record known = on.shared->learned.recall(p);
  ladder search(p, on.rules(), call.log());
  // Plans from before a fault go on running.
  if (on.cudnn_fault && (on.handle.get() == nullptr || !known.best)) return search.builtin()->info();
  search.engines.bans = known.bans;
  return dry_run(search, recall({on, p, search, on.limit(), call}, known).plan, on.limit(),
                 on.settings().policy, call.completed(), call.signs);
}

}  // namespace convguard::detail
