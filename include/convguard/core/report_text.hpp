// A report for people, which is short; and reports, notices, plans and counters for programs.
#pragma once

#include <array>
#include <string>

#include <convguard/core/notice.hpp>
#include <convguard/core/problem_text.hpp>
#include <convguard/core/report.hpp>

namespace convguard {

/// The name of the exception class, such as "handle_error".
inline const char* to_string(error_kind kind) {
  static constexpr std::array names{"environment_error", "handle_error", "invalid_problem",
                                    "selection_error",   "memory_error", "execution_error",
                                    "usage_error"};
  return names[static_cast<std::size_t>(kind)];
}

/// The text of `what()`.
std::string to_string(const report& r);

/// The whole report as one line of JSON; docs/errors.md lists the fields.
std::string to_json(const report& r);

namespace detail {
std::string json_of(const notice& news);
std::string json_of(const plan_info& plan);
std::string json_of(const counters& counts);
}  // namespace detail

// These are templates so that `to_json({})` means a report.

/// A notice as one line of JSON; docs/errors.md lists the fields.
template <class = void>
std::string to_json(const notice& news) {
  return detail::json_of(news);
}
/// A plan likewise.
template <class = void>
std::string to_json(const plan_info& plan) {
  return detail::json_of(plan);
}
/// Counters likewise.
template <class = void>
std::string to_json(const counters& counts) {
  return detail::json_of(counts);
}

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/report_text.hpp>
#endif
