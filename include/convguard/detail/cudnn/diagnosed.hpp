// The way from a failed call to the typed exception that names its cause.
#pragma once

#include <new>
#include <string_view>
#include <utility>

#include <convguard/detail/cudnn/status.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>
#include <convguard/detail/util/raise.hpp>

namespace convguard::detail {

/// Completes the report with a look at the machine.
void complete_diagnosis(report& r, const symptom& s);
/// The same, and throws it.
[[noreturn]] void raise_diagnosed(report&& r, const symptom& s);

/// In place of `std::bad_alloc`. It needs no memory itself, once any context has been made.
[[noreturn]] void raise_out_of_cpu_memory(const problem* p, std::string_view label, bool output_touched);
void prepare_for_no_cpu_memory();

/// Notes `failure` as what ended the work.
inline void note_failure(symptom& s, const call_failure& failure) {
  s.cuda_error = failure.cuda_error();
  s.cudnn_status = failure.cudnn_status();
  s.allocation_failed = is_allocation_failure(failure);
}

/// `r` may hold a label and a problem, and has the failure among its attempts.
[[noreturn]] CONVGUARD_COLD inline void raise_logged_failure(const call_failure& failure, report&& r,
                                                             symptom s) {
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
  raise_diagnosed(std::move(r), s);
}

/// For a call that has no recovery. `r` may already hold a label, a problem and earlier attempts.
[[noreturn]] CONVGUARD_COLD inline void raise_failure(const call_failure& failure, report&& r = {},
                                                      symptom s = {}) {
  r.attempts.push_back(failure.what_failed);
  raise_logged_failure(failure, std::move(r), std::move(s));
}

/// For a fault in cuDNN itself, which convguard's own convolution would get round.
[[noreturn]] CONVGUARD_COLD inline void raise_with_offer(report&& r) {
  r.remedy +=
      "; or, to go on slowly without cuDNN, set policy.finish_without_cudnn or "
      "CONVGUARD_FINISH_WITHOUT_CUDNN=1";
  raise(std::move(r));
}

inline void require(const cuda_result& result) {
  if (!result.ok()) raise_failure(result.failure());
}

/// Runs `work`, and lets no `call_failure` or `std::bad_alloc` out of it.
template <class Work>
auto diagnosed(Work work) {
  try {
    return work();
  } catch (const call_failure& failure) {
    raise_failure(failure);
  } catch (const std::bad_alloc&) {
    raise_out_of_cpu_memory(nullptr, {}, false);
  }
}

}  // namespace convguard::detail

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/diagnosed.hpp>
#endif
