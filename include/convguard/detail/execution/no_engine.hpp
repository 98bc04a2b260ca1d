// What to report when launches keep failing, or no engine is left.
#pragma once

#include <algorithm>
#include <optional>

#include <convguard/detail/execution/plan_finder.hpp>

namespace convguard::detail {

/// `last` is the last failure that was no refusal, if any was.
CONVGUARD_COLD inline void describe_failed_launches(call_record& record, const call_failure& last) {
  const attempt& failed = last.what_failed;
  record.symptom.cudnn_status = last.cudnn_status();
  if (record.symptom.allocation_failed) {
    record.describe(error_kind::memory, cause::out_of_memory,
                    {"the device has too little memory left to launch any engine"},
                    {"free some device memory, or add a reclaim hook that does"});
  } else if (last.cudnn_status() == CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH) {
    describe_failure(record.details, record.symptom, last);
    record.give_up();
  } else if (failed.engine >= 0 && is_refusal(last.cudnn_status())) {
    record.describe(error_kind::selection, cause::unsupported_problem,
                    {"cuDNN refused to launch every engine that it had planned: ", failed.status_name},
                    {"try another type or cuDNN release, or give options.last_resort"});
  } else {
    record.describe(error_kind::execution, cause::unknown,
                    {"every launch failed; ", failed.call, " gave ", failed.status_name}, {});
  }
}

/// The error that the last rung spares the caller. If cuDNN is at fault it is thrown, unless the policy says
/// to go on.
CONVGUARD_COLD inline report why_no_engine(call_record& record, ladder& search,
                                           const std::optional<call_failure>& last_failure) {
  context_state& context = record.call.context;
  const auto is_wrong_result = [](const attempt& a) { return a.call == "verify"; };
  bool cudnn_at_fault = true;
  report& why = record.completed();
  if (std::any_of(record.log().begin(), record.log().end(), is_wrong_result)) {
    record.describe(error_kind::execution, cause::wrong_results, {"every engine that ran gave wrong results"},
                    {"try another cuDNN release, and test the GPU; the attempts give errata rules"});
  } else if (last_failure) {
    describe_failed_launches(record, *last_failure);
  } else {
    cudnn_at_fault = describe_no_plan(search, why, record.symptom);
  }
  report spared = why;
  // Only a look at the machine tells who holds the memory.
  if (!cudnn_at_fault && record.symptom.allocation_failed && context.settings().has_listener())
    complete_diagnosis(spared, record.symptom);
  const bool launches_fail = why.kind == error_kind::execution && why.cause != cause::wrong_results;
  require_builtin_allowed(cudnn_at_fault, record.call.policy, spared, record.symptom);
  // Another problem would meet the same failures, and might lose its output to them.
  if (launches_fail) context.cudnn_fault = std::make_shared<const report>(spared);
  return spared;
}

}  // namespace convguard::detail
