// The two opt-in sources of a choice beside the ladder. They are interfaces, so that a program that asks for
// neither has neither compiled with the headers.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include <convguard/core/problem.hpp>
#include <convguard/detail/planning/choice.hpp>

namespace convguard::detail {

struct stream_state;
class call_record;
class ladder;
class plan;

/// A problem that has no plan yet. The stream's device is current, and a tuner's stream is not being
/// captured.
struct plan_request {
  stream_state& on;
  const problem& what;
  ladder& search;
  std::size_t limit;
  call_record& call;
};

struct stored_choice {
  choice how;
  bool tuned = false;
  bool same_size = true;  ///< If not, it was tuned for a nearby one.
};

}  // namespace convguard::detail

namespace convguard {

/// Siblings share one, so it must be thread-safe. Trouble goes to the observer, and never stops a
/// convolution.
class choice_store {
 public:
  choice_store() = default;
  choice_store(const choice_store&) = delete;
  choice_store& operator=(const choice_store&) = delete;
  virtual ~choice_store() = default;

  /// Whoever asks checks the answer against policy, errata and limit. Engines that are known to give wrong
  /// results are added to the search's bans.
  virtual std::optional<detail::stored_choice> recall(const detail::plan_request& request,
                                                      bool tuned_only) = 0;
  virtual void keep(const detail::plan_request& request, const detail::choice& chosen, bool tuned) = 0;
};

/// The same holds for this.
class tuner {
 public:
  tuner() = default;
  tuner(const tuner&) = delete;
  tuner& operator=(const tuner&) = delete;
  virtual ~tuner() = default;

  /// Null leaves the choice to the ladder.
  virtual std::unique_ptr<detail::plan> fastest(const detail::plan_request& request) = 0;
};

}  // namespace convguard
