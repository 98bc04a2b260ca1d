// Completes a report with the facts of the machine and the cause that they point to.
#pragma once

#include <algorithm>

#include <convguard/core/report.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>
#include <convguard/detail/report/installation.hpp>

namespace convguard::detail {

/// Keeps the finding that `r` holds unless the evidence shows a truer one. It creates no CUDA context,
/// calls neither the runtime nor cuDNN, and may be used during capture and after a sticky error or a fork.
CONVGUARD_COLD inline void explain(report& r, const symptom& seen) noexcept try {
  const os::no_cancellation_scope reads_files;
  symptom s = seen;
  r.facts = installed_facts();
  if (!is_callers_mistake(r.cause) && !s.planning_only && !s.forked) {
    r.facts.device_in_use = std::max(s.device, 0);
    gather_gpu(r.facts);
  }
  if (!is_callers_mistake(r.cause)) s.clues = gather_clues(r.facts);
  diagnose(r, s);
  if (is_environment(r.cause)) gather_in_time(r.facts, gather_copies, "other copies of CUDA and cuDNN");
} catch (...) {  // out of CPU memory: the report stands as it is
}

/// cuDNN starts, and even plans, on a card that it no longer supports, and then fails in ways that
/// say nothing. This throws environment_error first.
inline void require_supported_gpu(int compute_capability, const symptom& s) {
  findings found;
  judge_capability(found, this_installation().known.cudnn, "this GPU", compute_capability);
  if (found.blocking.empty()) return;
  report r;
  static_cast<finding&>(r) = std::move(found.blocking[0]);
  explain(r, s);
  raise(std::move(r));
}

/// Whether freeing memory might cure a failed start of CUDA or cuDNN; or, if that `was_tried`, waiting.
CONVGUARD_COLD inline bool retry_can_help(const symptom& seen, bool was_tried = false) noexcept try {
  symptom s = seen;
  // Of cuDNN's statuses, only NOT_INITIALIZED and the internal and execution errors may pass.
  const int status = s.cudnn_status;
  if (s.forked ||
      (status != 0 && status != CUDNN_STATUS_NOT_INITIALIZED && status < CUDNN_STATUS_INTERNAL_ERROR))
    return false;
  const os::no_cancellation_scope reads_files;
  report r;
  r.facts = installed_facts();
  r.facts.device_in_use = std::max(s.device, 0);
  // The driver tries to start only once in a process.
  if (!gather_in_time(r.facts, gather_driver, "the driver") || r.facts.driver.start_error != 0) return false;
  if (was_tried) {
    gather_memory(r.facts);
    s.clues = gather_clues(r.facts);
  }
  findings found;
  judge_context(found, r, s);
  judge_gpu(found, r.facts, s);
  // What other processes free does not raise a limit of this one.
  if (const facts::device* const device = device_in_use(r.facts)) judge_host_memory(found, r, s, *device);
  return found.blocking.empty();
} catch (...) {
  return false;
}

}  // namespace convguard::detail
