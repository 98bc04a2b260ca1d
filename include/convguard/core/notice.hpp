// What convguard tells an observer, since it never prints.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <convguard/core/attempt.hpp>
#include <convguard/core/report.hpp>

namespace convguard {

/// What a notice is about.
enum class notice_kind {
  warning,       ///< Something works, but worse than it should, such as an incomplete installation.
  handle_retry,  ///< cuDNN started after a failed first try.
  recovery,      ///< A convolution went ahead after an allocation, a plan or a launch had failed.
  restoration,   ///< Memory came back, and with it the faster plan.
  last_resort,   ///< The caller's own callback did a convolution.
};

/// One piece of news for `options.observer`.
struct notice {
  notice_kind kind = notice_kind::warning;
  std::string message;
  std::string label;
  std::optional<convguard::problem> problem;
  std::vector<attempt> attempts;
  /// When convguard's own convolution takes over: the report of the error that this spares you.
  std::optional<convguard::report> report = std::nullopt;
};

/// What one context has done so far.
struct counters {
  std::uint64_t convolutions = 0;
  std::uint64_t plans_built = 0;
  std::uint64_t handle_retries = 0;
  std::uint64_t recoveries = 0;
  std::uint64_t restorations = 0;
  std::uint64_t last_resorts = 0;
};

}  // namespace convguard
