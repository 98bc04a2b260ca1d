// What follows a failed launch. This one pure function decides it for every kind of call;
// docs/architecture.md has its table.
#pragma once

#include <convguard/detail/gpu/cuda_status.hpp>

namespace convguard::detail {

enum class failure_kind {
  context_lost,  ///< A sticky error: nothing works again in this process.
  in_capture,  ///< Any failure while the stream is being captured, where nothing may be planned or allocated.
  engine,      ///< An engine did not launch.
  wrong_result,  ///< Verification rejected what an engine computed.
  step,          ///< A kernel of ours did not launch.
  binding,       ///< cuDNN did not take the addresses, so nothing was launched.
};

struct launch_failure {
  failure_kind kind;
  bool short_of_memory = false;  ///< The status says so, or the device is nearly full.
};

enum class output_state {
  usable,      ///< It is untouched, or the next launch overwrites it without reading it.
  restorable,  ///< It is also an input and may have been written, but a copy was kept.
  lost,        ///< The same without a copy. Only policy.snapshot and policy.verify keep one.
};

constexpr output_state state_of_output(bool is_input, bool touched, bool saved) {
  return !is_input || !touched ? output_state::usable : saved ? output_state::restorable : output_state::lost;
}

/// What this call has already tried.
struct tries_so_far {
  bool made_room = false;
  int retries = 0;  ///< After failures that were no engine's.
};

enum class plan_change {
  none,
  ban_until_memory_returns,
  ban_engine,
  ban_for_wrong_results,
  steps_on_cpu,
};

struct decision {
  bool make_room = false;  ///< Give back idle memory, and run the reclaim hooks.
  plan_change change = plan_change::none;
  bool launch_again = false;  ///< If not, the call ends, and the change serves the next one.
  tries_so_far tried;         ///< For the next decision.
};

constexpr decision decide(launch_failure failure, output_state output, tries_so_far tried) {
  decision next{false, plan_change::none, false, tried};
  if (failure.kind == failure_kind::context_lost || failure.kind == failure_kind::in_capture) return next;

  next.launch_again = output != output_state::lost;
  next.make_room = failure.short_of_memory && !tried.made_room;
  next.tried.made_room = tried.made_room || next.make_room;
  if (next.make_room && next.launch_again) return next;

  if (failure.kind == failure_kind::wrong_result) {
    next.change = plan_change::ban_for_wrong_results;
  } else if (failure.kind == failure_kind::engine) {
    next.change = failure.short_of_memory ? plan_change::ban_until_memory_returns : plan_change::ban_engine;
  } else {
    if (failure.kind == failure_kind::step && tried.retries > 0) next.change = plan_change::steps_on_cpu;
    next.launch_again = next.launch_again && next.tried.retries++ < most_tries;
  }
  return next;
}

}  // namespace convguard::detail
