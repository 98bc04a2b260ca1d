// The two opt-in sources of a choice beside the ladder. They are interfaces, so that a program that asks for
// neither has no code generated for them.
#pragma once

#include <cstddef>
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

/// Siblings share one, so it must be thread-safe. Trouble goes to the observer, and never stops a
/// convolution.
class choice_store {
 public:
  choice_store() = default;
  choice_store(const choice_store&) = delete;
  choice_store& operator=(const choice_store&) = delete;
  virtual ~choice_store() = default;

  /// Whoever asks checks the answer as any other choice. The engines that are stored as wrong are added to
  /// the context's bans.
  virtual std::optional<detail::stored_choice> recall(const detail::plan_request& request,
                                                      bool tuned_only) = 0;
  virtual void keep(const detail::plan_request& request, const detail::choice& chosen, bool tuned) = 0;
  virtual void keep_wrong_engine(detail::call_record& record, const problem& what,
                                 const detail::engine_id& engine) = 0;
};

/// Thread-safe too. It is never asked during a capture.
class tuner {
 public:
  tuner() = default;
  tuner(const tuner&) = delete;
  tuner& operator=(const tuner&) = delete;
  virtual ~tuner() = default;

  /// Null leaves the choice to the ladder.
  virtual std::shared_ptr<detail::plan> fastest(const detail::plan_request& request) = 0;
};

}  // namespace convguard
