// From exceptions to what a C caller gets: a status, and this thread's last report.
#pragma once

#include <optional>

#include <convguard/detail/compat/drop_in_options.hpp>
#include <convguard/detail/compat/failed_call.hpp>
#include <convguard/detail/compat/report_file.hpp>
#include <convguard/detail/compat/translate.hpp>

namespace convguard::detail {

/// The preload changes no result that cuDNN calls a success unless it is asked to, and writes its own
/// reports.
#if defined(CONVGUARD_DETAIL_PRELOAD)
inline constexpr bool is_preload = true;
#else
inline constexpr bool is_preload = false;
#endif

/// The policy to log for a call. It leaves out the algorithm's determinism, or a replay would never tune.
inline policy logged_policy(const effective_options& settings, const contract& terms) {
  policy rules = settings.policy;
  rules.allow_tf32 = rules.allow_tf32 && terms.allow_tf32;
  return rules;
}

/// Logs the report as the caller gets it, which may say more than a context has logged.
inline void log_for_drop_in(const report& r, const contract& terms = {}) {
  bool logs_to_stderr = false;
  try {
    if (r.cause != cause::forked_process) {
      const auto settings = drop_in_options::all().settings();
      log_error(*settings, r, logged_policy(*settings, terms));
      logs_to_stderr = settings->log && settings->log->is_stderr();
    }
  } catch (const error&) {  // NOLINT(bugprone-empty-catch): `r` tells of the bad variable
  }
  // Programs expect a query to be refused at times.
  if (is_preload || (r.cause == cause::unsupported_problem && contains(r.label, "WorkspaceSize"))) return;
  std::fputs(file_report(r, logs_to_stderr).c_str(), stderr);
}

/// Runs `work`, which returns a status. What it throws becomes this thread's report, after `judge` has
/// completed that and named a status. `read` is where `work` puts the call, if it reads one.
template <class Work, class Judge>
cudnnStatus_t without_exceptions(Work work, Judge judge, const std::optional<translation>* read = nullptr) {
  const auto diagnosed_work = [&] {
    try {
      return work();
    } catch (const call_failure& failure) {
      report r;
      rethrow_as_error(r, symptom_after(failure));
    }
  };
  try {
    try {
      return diagnosed_work();
    } catch (const error& failure) {
      // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): most judges change it
      report r = failure.report();
      const cudnnStatus_t status = judge(r);
      keep_report(r);
      log_for_drop_in(r, read != nullptr && *read ? (*read)->terms : contract{});
      return status;
    }
  } catch (const std::exception&) {
    drop_report();
    return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  }
}

inline void require_handle(cudnnHandle_t handle) {
  if (handle == nullptr)
    invalid({"the handle is null"}, {"create the handle first, and check that creating it succeeded"});
}

/// Describes a failure without reading cudnnGetLastErrorString, so that the caller still can.
inline call_failure unread_failure(cudnnStatus_t status, const char* call) {
  return {call_failure::library::cudnn, {call, status, cudnnGetErrorString(status), {}, {}}};
}

}  // namespace convguard::detail
