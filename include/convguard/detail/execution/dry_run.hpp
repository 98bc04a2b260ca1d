// Going down the ladder without memory and without a launch.
#pragma once

#include <memory>
#include <utility>

#include <convguard/detail/execution/recall.hpp>
#include <convguard/detail/planning/no_plan_error.hpp>
#include <convguard/detail/problem/validate.hpp>

namespace convguard::detail {

/// What `search` finds within `limit`, unless a plan is `known`. Its log must be the attempts of `r`.
inline plan_info dry_run(ladder& search, const problem& valid, selection known, std::size_t limit,
                         const policy& rules, report& r, symptom s) {
  std::shared_ptr<plan> found = known.plan ? known.plan : search.best(limit);
  if (!found) {
    require_builtin_allowed(describe_no_plan(search, r, s), rules, r, s);
    r.attempts.push_back(own_step("builtin", {r.message, "; to make it fast: ", r.remedy}));
    found = search.builtin();
  }
  plan_info info = found->info();
  info.cached = known.plan != nullptr;
  info.why_slow = info.cached ? std::move(known.why_slow) : why_slow(search, *found, valid, limit, false);
  info.attempts = std::move(r.attempts);
  return info;
}

/// Inside `enter`.
inline plan_info dry_run_on(stream_state& on, const problem& p) {
  validate(p);
  call_record call(on, &p, {});
  call.require_no_reset();
  const relaxed_capture_scope relaxed;
  const choice_record known = on.shared->learned.recall(p);
  ladder search(p, on.rules(), call.log());
  // Plans from before a fault go on running.
  if (on.cudnn_fault && (on.handle.get() == nullptr || !known.best)) {
    const std::unique_ptr<plan> own = search.builtin();
    plan_info info = own->info();
    info.why_slow = evident_slowness(*own, p);
    return info;
  }
  search.engines.bans = known.bans;
  search.engines.puts_off_compiling = puts_off_compiling(known, on.policy);
  return dry_run(search, p, recall({on, p, search, on.limit(), call}, known), on.limit(), on.policy,
                 call.completed(), call.signs);
}

}  // namespace convguard::detail
