// Where a call that returns a status leaves its report.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <cstdint>
#include <string>
#include <utility>

#include <convguard/core/report_text.hpp>

namespace convguard {
namespace detail {

struct kept_report {
  report data;
  std::string text;
  std::string json;
};

/// It has no destructor, so a call from the caller's static or thread-local destructors still finds it.
struct thread_reports {
  const kept_report* last = nullptr;
  std::uint64_t failures = 0;
};

inline thread_reports& reports_of_this_thread() noexcept {
  thread_local thread_reports reports;
  return reports;
}

/// For a failure that left no memory to describe it. An older report must not pass for its own.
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

}  // namespace detail

/// The report of the last drop-in call that failed on this thread, or null. It stands until the next one
/// fails.
inline const report* last_report() noexcept {
  const detail::kept_report* last = detail::reports_of_this_thread().last;
  return last != nullptr ? &last->data : nullptr;
}

}  // namespace convguard
#endif
