// Completes a report with the facts of the machine and the cause that they point to.
#pragma once

#include <algorithm>

#include <convguard/core/report.hpp>
#include <convguard/detail/cudnn/preflight.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

namespace convguard::detail {

/// Keeps the finding that `r` holds unless the evidence shows a truer one. It creates no CUDA context,
/// calls neither the runtime nor cuDNN, and may be used during capture and after a sticky error or a fork.
CONVGUARD_COLD inline void explain(report& r, const symptom& s) noexcept try {
  const os::no_cancellation_scope reads_files;
  r.facts = installed_facts();
  if (!is_callers_mistake(r.cause) && !s.planning_only && !s.forked) {
    r.facts.device_in_use = std::max(s.device, 0);
    gather_gpu(r.facts);
  }
  diagnose(r, s);
  if (is_environment(r.cause)) gather_in_time(r.facts, gather_copies, "other copies of CUDA and cuDNN");
} catch (...) {  // out of CPU memory: the report stands as it is
}

/// cuDNN starts, and even plans, on a card that it no longer supports, and then fails in ways that
/// say nothing. This throws environment_error first.
CONVGUARD_COLD inline void require_supported_gpu(int compute_capability, const symptom& s) {
  findings found;
  judge_capability(found, this_installation().known.cudnn, "this GPU", compute_capability);
  if (found.blocking.empty()) return;
  report r;
  static_cast<finding&>(r) = std::move(found.blocking[0]);
  explain(r, s);
  raise(std::move(r));
}

/// Whether waiting or freeing memory might cure a failed start of CUDA or cuDNN.
CONVGUARD_COLD inline bool retry_can_help(const symptom& s) noexcept try {
  // Of cuDNN's statuses, only NOT_INITIALIZED and the internal and execution errors may pass.
  const int status = s.cudnn_status;
  if (s.forked ||
      (status != 0 && status != CUDNN_STATUS_NOT_INITIALIZED && status < CUDNN_STATUS_INTERNAL_ERROR))
    return false;
  const os::no_cancellation_scope reads_files;
  facts known = installed_facts();
  known.device_in_use = std::max(s.device, 0);
  if (!gather_in_time(known, gather_driver, "the driver")) return false;
  findings found;
  judge_process(found, known, s);
  judge_gpu(found, known, s);
  return found.blocking.empty();
} catch (...) {
  return false;
}

}  // namespace convguard::detail
