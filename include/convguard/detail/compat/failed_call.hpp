// Diagnosing a failed call that the program made, and keeping its report for the thread to read.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include <convguard/core/report_text.hpp>
#include <convguard/detail/compat/refused_descriptor.hpp>
#include <convguard/detail/gpu/health.hpp>
#include <convguard/detail/report/fail.hpp>

namespace convguard::detail {

/// Gathers the symptom of a call that the program made, just after it failed.
inline symptom symptom_after(const call_failure& failure) {
  symptom s;
  note_failure(s, failure);
  if (is_refusal(s.cudnn_status)) return s;
  if (!CONVGUARD_DETAIL_CUDA(cudaGetDevice(&s.device)).ok()) s.device = -1;
  // Kernels run later than the calls that queue them, so a fault that a call meets is that of earlier work.
  if (is_sticky(s.cuda_error)) {
    s.pending_error = s.cuda_error;
  } else if (s.cudnn_status != 0 && s.device >= 0) {
    const relaxed_capture_scope relaxed;
    s.pending_error = check_device().sticky;
  }
  return s;
}

/// Diagnoses a failed call that the program made, and throws. `r` may already hold a label and evidence.
[[noreturn]] inline void raise_for_caller(const call_failure& failure, report&& r) {
  const int status = failure.cudnn_status();
  if (failure.what_failed.call == "cudnnCreate") r.kind = error_kind::handle;
  if (is_bad_param(status)) {
    r.kind = error_kind::invalid_problem;
    r.cause = cause::invalid_problem;
    r.remedy = "check the arguments; CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr makes cuDNN say more";
  } else if (is_refusal(status)) {
    r.kind = error_kind::selection;
    r.cause = cause::unsupported_problem;
    r.remedy = "try another algorithm, type or layout";
  }
  symptom s = symptom_after(failure);
  r.attempts.push_back(failure.what_failed);
  describe_failure(r, s, failure);
  const attempt& own = failure.what_failed;
  if (const refused_argument* argument = find_refused_argument(own.call, status, own.reason)) {
    r.kind = error_kind::invalid_problem;
    r.cause = cause::invalid_problem;
    r.message = concat({own.call, " refused ", argument->name});
    r.remedy = argument->remedy;
  }
  fail(std::move(r), s);
}

struct kept_report {
  report data;
  std::string text;
  std::string json;
};

/// It has no destructor, so a call from the caller's static or thread-local destructors still finds it.
struct thread_reports {
  const kept_report* last = nullptr;
  std::uint64_t failures = 0;  ///< How many reports this thread has kept.
};

inline thread_reports& reports_of_this_thread() noexcept {
  thread_local thread_reports reports;
  return reports;
}

/// Also called when there is no memory for a new report, so that the old one is not mistaken for it.
inline void drop_report() noexcept { delete std::exchange(reports_of_this_thread().last, nullptr); }

inline void keep_report(const report& r) {
  struct at_thread_exit {
    ~at_thread_exit() { drop_report(); }
  };
  thread_local const at_thread_exit cleanup;
  drop_report();
  thread_reports& reports = reports_of_this_thread();
  reports.last = new kept_report{r, to_string(r), to_json(r)};
  ++reports.failures;
}

}  // namespace convguard::detail
