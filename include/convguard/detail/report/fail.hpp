// From what went wrong to the typed exception that names its cause.
//
// Code below the public functions throws a `call_failure` for a failed call, and `refuse`s the caller's
// mistakes. Whatever else ends a call fills in a report and hands it to `fail`.
#pragma once

#include <algorithm>
#include <array>
#include <new>
#include <string_view>
#include <utility>

#include <convguard/detail/report/explain.hpp>
#include <convguard/detail/report/failure.hpp>

namespace convguard::detail {

/// Completes the report with a look at the machine.
inline void complete_diagnosis(report& r, const symptom& s) {
  // Workspace that lies idle in other contexts may be all that is missing.
  const std::size_t held =
      s.allocation_failed || r.kind == error_kind::handle ? os::this_process().device_bytes.load() : 0;
  const std::size_t elsewhere = held - std::min(held, r.memory.held_bytes);
  r.memory.held_bytes += elsewhere;
  explain(r, s);
  if (r.remedy.empty()) {
    r.remedy =
        "run convguard-doctor; then run again with CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stderr for "
        "cuDNN's own account";
  }
  if (elsewhere > 0 && (r.cause == cause::out_of_memory || r.cause == cause::memory_held_by_self ||
                        r.cause == cause::memory_held_by_others)) {
    r.remedy = concat({"call trim() on this process's convguard contexts, which hold ",
                       format_bytes(elsewhere), " of workspace; or ", r.remedy});
  }
}

/// Diagnoses the symptom, and throws the report as the exception of its kind.
[[noreturn]] inline void fail(report r, const symptom& s = {}) {
  complete_diagnosis(r, s);
  raise(std::move(r));
}

/// Notes `failure` as what ended the work.
inline void note_failure(symptom& s, const call_failure& failure) {
  s.cuda_error = failure.cuda_error();
  s.cudnn_status = failure.cudnn_status();
  s.allocation_failed = is_allocation_failure(failure);
}

/// The same, and words the report's finding for it.
inline void describe_failure(report& r, symptom& s, const call_failure& failure) {
  note_failure(s, failure);
  r.message = concat({failure.what_failed.call, " failed with ", failure.what_failed.status_name});
  if (s.allocation_failed) {
    r.kind = error_kind::memory;
    r.cause = cause::out_of_memory;
    r.remedy = "free some device memory, or use smaller tensors";
  } else if (s.cudnn_status == CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH) {
    r.kind = error_kind::usage;
    r.cause = cause::invalid_usage;
    r.remedy = "use a stream that was made on the handle's device";
  }
}

/// Ends a remedy for a fault in cuDNN itself, which convguard's own convolution would get round.
inline constexpr const char* offer_to_finish =
    "; or, to go on slowly without cuDNN, set policy.finish_without_cudnn or "
    "CONVGUARD_FINISH_WITHOUT_CUDNN=1";

inline report out_of_cpu_memory(report r, bool output_touched) {
  r.kind = error_kind::memory;
  static_cast<finding&>(r) = {cause::out_of_memory,
                              "the process has run out of CPU memory",
                              "free some, or raise the process's limit; policy.verify and policy.snapshot "
                              "may copy whole tensors there",
                              {}};
  r.output_touched = output_touched;
  return r;
}

/// For when there is no memory left to build a report. Call it once beforehand: copying an error needs none.
CONVGUARD_COLD inline const memory_error& spare_error(bool output_touched = false) {
  static const auto* const spare =
      new std::array{memory_error(out_of_cpu_memory({}, false)), memory_error(out_of_cpu_memory({}, true))};
  return (*spare)[output_touched ? 1 : 0];
}

/// Throws the exception that is being handled as an `error`. `r` and `s` hold what is known of the call.
[[noreturn]] inline void rethrow_as_error(report& r, symptom s = {}) {
  const bool output_touched = r.output_touched;
  try {
    try {
      throw;
    } catch (const call_failure& failure) {
      r.attempts.push_back(failure.what_failed);
      describe_failure(r, s, failure);
    } catch (const invalid_problem& refusal) {
      r.kind = error_kind::invalid_problem;
      static_cast<finding&>(r) = refusal.report();
    } catch (const std::bad_alloc&) {
      raise(out_of_cpu_memory(std::move(r), output_touched));
    }
    fail(std::move(r), s);
  } catch (const std::bad_alloc&) {
    throw memory_error(spare_error(output_touched));
  }
}

/// The start of a report, which even a lack of CPU memory cannot prevent.
CONVGUARD_COLD inline report report_of(const problem* p, std::string_view label) noexcept {
  report r;
  if (p != nullptr) r.problem = *p;
  try {
    r.label = label;
  } catch (const std::bad_alloc&) {  // the report does without
  }
  return r;
}

/// Runs `work`, and lets each of its failures out as an `error`.
template <class Work>
auto diagnosed(Work work, const problem* p = nullptr) {
  try {
    return work();
  } catch (const std::exception&) {
    report r = report_of(p, {});
    rethrow_as_error(r);
  }
}

}  // namespace convguard::detail
