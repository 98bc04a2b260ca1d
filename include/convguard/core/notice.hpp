// What convguard tells an observer, since it never prints unasked.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <convguard/core/attempt.hpp>
#include <convguard/core/choice.hpp>
#include <convguard/core/report.hpp>

namespace convguard {

/// What a notice is about.
enum class notice_kind {
  warning,       ///< Something works, but worse than it should, such as an incomplete installation.
  handle_retry,  ///< cuDNN started after a failed first try.
  recovery,      ///< A convolution went ahead after an allocation, a plan or a launch had failed.
  restoration,   ///< Memory came back, and with it the faster plan.
  last_resort,   ///< The caller's own callback did a convolution.
  plan,          ///< A plan was chosen, and there is nothing else to tell.
};

/// Such as "handle-retry".
inline const char* to_string(notice_kind kind) {
  static constexpr std::array names{"warning",     "handle-retry", "recovery",
                                    "restoration", "last-resort",  "plan"};
  return names[static_cast<std::size_t>(kind)];
}

/// One piece of news for `options.observer`.
struct notice {
  notice_kind kind = notice_kind::warning;
  std::string message;
  std::string label;
  std::optional<convguard::problem> problem;
  std::vector<attempt> attempts;
  /// When convguard's own convolution takes over: the report of the error that this spares you.
  std::optional<convguard::report> report = std::nullopt;
  /// Each plan that is chosen comes in one notice, of whichever kind.
  std::optional<plan_info> plan = std::nullopt;
};

/// What one context has done so far.
struct counters {
  std::uint64_t convolutions = 0;
  std::uint64_t plans_built = 0;
  std::uint64_t handle_retries = 0;
  std::uint64_t recoveries = 0;
  std::uint64_t restorations = 0;
  std::uint64_t last_resorts = 0;
  std::uint64_t slow_plans = 0;  ///< Of the plans that were built, those with a `why_slow`.
};

}  // namespace convguard
