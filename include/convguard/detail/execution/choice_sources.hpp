// The two opt-in sources of a choice beside the ladder. They hold functions and have no virtual ones, which a
// compiler would follow to their definitions even in a program that asks for neither.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include <convguard/detail/execution/call_record.hpp>
#include <convguard/detail/planning/ladder.hpp>

namespace convguard {
namespace detail {

/// A problem that needs a plan. The context's device is current.
struct plan_request {
  call_record& record;
  const problem& what;
  ladder& search;
  std::size_t limit;
};

struct stored_choice {
  choice how;
  bool tuned = false;
  bool same_size = true;  ///< If not, it was tuned for a nearby one.
};

}  // namespace detail

/// Thread-safe, since siblings share one. Trouble goes to the observer, and never stops a convolution.
class choice_store {
 public:
  /// Its answer is checked like any other choice. It adds the stored wrong engines to the context's bans.
  std::function<std::optional<detail::stored_choice>(const detail::plan_request&, bool tuned_only)> recall;
  std::function<void(const detail::plan_request&, const detail::choice&, bool tuned)> keep;
  std::function<void(detail::call_record&, const problem&, const detail::engine_id&)> keep_wrong_engine;
};

/// Thread-safe too. It is never asked during a capture.
class tuner {
 public:
  /// Null leaves the choice to the ladder.
  std::function<std::shared_ptr<detail::plan>(const detail::plan_request&)> fastest;
};

}  // namespace convguard
