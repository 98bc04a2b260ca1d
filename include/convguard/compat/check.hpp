// CONVGUARD_CHECK: any cuDNN or CUDA runtime call, with a diagnosed exception in place of its status.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <convguard/compat/last_report.hpp>
#include <convguard/detail/gpu/health.hpp>
#include <convguard/detail/report/fail.hpp>

namespace convguard::detail {

/// What the process can tell about a call of the caller's that has just failed.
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

/// Throws for a call of the caller's own. `r` may already hold a label and evidence.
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
  fail(std::move(r), s);
}

/// Made before the call, so that it can tell a report which the call leaves from an older one.
class call_site {
 public:
  call_site(const char* text, const char* file, int line) noexcept : text_(text), file_(file), line_(line) {}

  void check(cudnnStatus_t status) const {
    if (status != CUDNN_STATUS_SUCCESS) fail(status);
  }
  void check(cudaError_t error) const {
    if (error != cudaSuccess) fail(error);
  }

 private:
  [[noreturn]] void fail(cudnnStatus_t status) const {
    if (reports_of_this_thread().failures != failures_before_ && last_report() != nullptr) {
      raise(located(*last_report()));
    }
    const std::string_view text = text_;
    const std::string name(trimmed(text.substr(0, text.find('('))));
    raise_for_caller(cudnn_failure(status, name.c_str()), located({}));
  }

  /// The exception now carries the error, so CUDA's last error is cleared.
  [[noreturn]] void fail(cudaError_t error) const {
    raise_for_caller(cuda_result(text_, cudaSuccess, error).failure(), located({}));
  }

  [[nodiscard]] report located(report r) const {
    if (file_ != nullptr) r.label = concat({file_, ":", line_});
    return r;
  }

  const char* text_;
  const char* file_;
  int line_;
  std::uint64_t failures_before_ = reports_of_this_thread().failures;
};

}  // namespace convguard::detail

/// Evaluates a call once. Throws a `convguard::error` labelled with this file and line unless it returns
/// success. Around a drop-in, the exception carries that call's own report.
#define CONVGUARD_CHECK(...) \
  (::convguard::detail::call_site(#__VA_ARGS__, __FILE__, __LINE__).check((__VA_ARGS__)))
#endif
