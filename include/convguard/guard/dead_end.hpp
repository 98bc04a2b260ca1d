// What to say when the ladder has no rung left.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

#include <convguard/cudnn/diagnosed.hpp>
#include <convguard/guard/case_file.hpp>
#include <convguard/guard/ladder.hpp>

namespace convguard::detail {

/// Fills in the finding of `r`, whose problem and memory figures are set and whose attempts are the ladder's
/// log. It tells a problem that only lacks memory from one that nothing serves by searching once more with no
/// limit.
CONVGUARD_COLD inline void describe_dead_end(ladder& rungs, report& r, symptom& s) {
  const selector& seen = rungs.engines;
  const std::string objection = seen.last_objection;
  const std::size_t logged = r.attempts.size();
  const std::size_t least = rungs.least_memory();
  r.attempts.resize(logged);

  if (least != unlimited) {
    const std::string size = format_bytes(least);
    const auto raise_to = [&](const char* what) { return concat({"raise ", what, " to ", least, " bytes"}); };
    r.kind = error_kind::memory;
    r.cause = cause::out_of_memory;
    r.memory.needed_bytes = least;
    r.message = concat({"the smallest plan found needs ", size, ", which "});
    if (least > r.memory.workspace_limit) {
      append(r.message, {"is over the workspace limit of ", format_bytes(r.memory.workspace_limit)});
      r.remedy = raise_to("policy.workspace_limit, CONVGUARD_WORKSPACE_LIMIT or the lent workspace");
      s.allocation_failed = false;
    } else if (s.allocation_failed) {
      r.message += "could not be allocated";
      r.remedy = concat({"free ", size, " on the device, or add a reclaim hook that does"});
    } else {
      append(r.message, {"the cap of ", format_bytes(r.memory.cap_bytes), " does not leave"});
      r.remedy = concat({"raise memory.cap_bytes or CONVGUARD_MEMORY_CAP by ", size});
    }
    return;
  }
  r.kind = error_kind::selection;
  s.no_engines = !seen.saw_precompiled;
  if (seen.last_fault) {
    note_failure(s, *seen.last_fault);
    r.message = concat({"cuDNN could not plan this convolution: ", seen.last_fault->what_failed.status_name});
    return;
  }
  s.allocation_failed = false;
  const auto first_call =
      std::find_if(r.attempts.begin(), r.attempts.end(), [](const attempt& a) { return a.status != 0; });
  if (!seen.saw_ranking && first_call != r.attempts.end() && is_bad_param(first_call->status)) {
    s.no_engines = false;
    r.message = concat({"cuDNN rejects every form of this valid convolution: ", first_call->status_name});
    r.remedy = "if the handle was lent, check that it is alive and was made on this context's device";
    return;
  }
  r.cause = cause::unsupported_problem;
  if (objection.empty()) {
    r.message =
        concat({"cuDNN has no engine for this ", to_string(r.problem->x.type), " ",
                r.problem->x.shape.size() - 2, "-D convolution on this device, in any rewritten form"});
    r.remedy = "try another type or a newer cuDNN, or give options.last_resort";
  } else {
    r.message = concat({"every engine for this convolution is barred; the last because ", objection});
    r.remedy = "relax the policy or the errata, or give options.last_resort";
  }
}

/// For when there were plans, and none would launch. `last` is the last failure that was no refusal, if any
/// was.
[[noreturn]] CONVGUARD_COLD inline void give_up_on_launches(case_file& file, const call_failure& last) {
  const attempt& failed = last.what_failed;
  file.signs.cudnn_status = last.cudnn_status();
  if (file.signs.allocation_failed) {
    file.give_up(error_kind::memory, cause::out_of_memory,
                 {"the device has too little memory left to launch any engine"},
                 {"free some device memory, or add a reclaim hook that does"});
  }
  if (last.cudnn_status() == CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH) file.give_up(last);
  if (failed.engine >= 0 && is_refusal(last.cudnn_status())) {
    file.give_up(error_kind::selection, cause::unsupported_problem,
                 {"cuDNN refused to launch every engine that it had planned: ", failed.status_name},
                 {"try another type or cuDNN release, or give options.last_resort"});
  }
  file.give_up(error_kind::execution, cause::unknown,
               {"every launch failed; ", failed.call, " gave ", failed.status_name}, {});
}

}  // namespace convguard::detail
