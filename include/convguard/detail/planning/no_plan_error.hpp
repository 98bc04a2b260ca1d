// What to say when no rung with an engine is left.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

#include <convguard/detail/planning/ladder.hpp>
#include <convguard/detail/report/fail.hpp>
#include <convguard/detail/report/installation.hpp>

namespace convguard::detail {

/// Fills in the finding of `r`, whose problem and memory figures are set and whose attempts are the ladder's
/// log. It tells a problem that only lacks memory from one that nothing serves by searching once more with no
/// limit. True if cuDNN is at fault, and false if it merely has no engine that is allowed and fits.
CONVGUARD_COLD inline bool describe_no_plan(ladder& search, report& r, symptom& s) {
  const search_evidence& seen = search.engines.seen();
  const std::string objection = seen.last_objection;
  const std::size_t logged = r.attempts.size();
  const auto [least, fastest] = search.memory_range();
  r.attempts.resize(logged);

  if (least != unlimited) {
    const std::string size = format_bytes(least);
    r.kind = error_kind::memory;
    r.cause = cause::out_of_memory;
    r.memory.needed_bytes = least;
    r.message = concat({"the smallest plan found needs ", size, ", but "});
    if (least > r.memory.workspace_limit) {
      append(r.message, {"the workspace limit is ", format_bytes(r.memory.workspace_limit)});
      r.remedy = concat({"raise policy.workspace_limit, CONVGUARD_WORKSPACE_LIMIT or the lent workspace to ",
                         least, " bytes"});
      s.allocation_failed = false;
    } else if (s.allocation_failed) {
      r.message += "that much memory could not be allocated";
      r.remedy = concat({"free ", size, " on the device, or add a reclaim hook that does"});
    } else {
      append(r.message, {"the memory cap is ", format_bytes(r.memory.cap_bytes),
                         r.memory.held_bytes > 0
                             ? concat({", of which ", format_bytes(r.memory.held_bytes), " is in use"})
                             : ""});
      r.remedy = concat({"raise memory.cap_bytes or CONVGUARD_MEMORY_CAP by ", size});
    }
    if (fastest > least) append(r.remedy, {"; the fastest plan needs ", format_bytes(fastest)});
    return false;
  }
  r.kind = error_kind::selection;
  s.no_engines = !seen.precompiled;
  if (seen.last_fault) {
    note_failure(s, *seen.last_fault);
    r.message = concat({"cuDNN could not plan this convolution: ", seen.last_fault->what_failed.status_name});
    return true;
  }
  s.allocation_failed = false;
  const auto first_call =
      std::find_if(r.attempts.begin(), r.attempts.end(), [](const attempt& a) { return a.status != 0; });
  if (!seen.ranking && first_call != r.attempts.end() && is_bad_param(first_call->status)) {
    s.no_engines = false;
    r.message = concat({"this convolution is valid, but cuDNN rejects it and every rewritten form of it: ",
                        first_call->status_name});
    r.remedy =
        "if you passed in your own cuDNN handle, check that it has not been destroyed and was created on "
        "this context's device";
    return true;
  }
  if (!search.engines.cudnn_has_engines()) {
    const attempt* const refusal = r.attempts.size() > logged ? &r.attempts.back() : nullptr;
    // An installation that has lost its precompiled engines lists none, and reports no fault.
    if ((refusal != nullptr && blames_machine(refusal->status)) || !preflight_warnings().empty()) {
      s.no_engines = true;
      r.message = "cuDNN has no engine even for the simplest convolution";
      r.remedy = "reinstall cuDNN, in a release that supports this card and driver";
      if (refusal == nullptr) return true;
      s.cudnn_status = refusal->status;
      append(r.message, {": ", refusal->status_name});
      return true;
    }
  }
  r.cause = cause::unsupported_problem;
  if (objection.empty()) {
    r.message =
        concat({"cuDNN has no engine for this ", to_string(input_type(*r.problem)), " ",
                r.problem->x.shape.size() - 2, "-D convolution on this device, in any rewritten form"});
    r.remedy = is_integer(r.problem->x.type) ? "make the channels of each group a multiple of 4, or use f16"
                                             : "try another data type or a newer cuDNN";
  } else {
    r.message =
        concat({"every engine for this convolution is banned; the last one was banned because ", objection});
    r.remedy = "relax the policy or the errata";
  }
  return false;
}

/// After `describe_no_plan`: throws if cuDNN is at fault and the policy does not allow to go on.
inline void require_builtin_allowed(bool cudnn_at_fault, const policy& rules, report& r, const symptom& s) {
  if (!cudnn_at_fault) return;
  complete_diagnosis(r, s);
  if (rules.finish_without_cudnn) return;
  r.remedy += offer_to_finish;
  raise(std::move(r));
}

/// For a search that found nothing and launches nothing: throws as above, or logs why the last rung serves.
inline void allow_builtin(ladder& search, const policy& rules, report& r, symptom s) {
  require_builtin_allowed(describe_no_plan(search, r, s), rules, r, s);
  r.attempts.push_back(own_step("builtin", {r.message, "; to make it fast: ", r.remedy}));
}

}  // namespace convguard::detail
