// One launch outside the fast path: with a snapshot, under verification, or into a graph.
#pragma once

#include <optional>

#include <convguard/detail/execution/call_memory.hpp>
#include <convguard/detail/execution/output_guard.hpp>
#include <convguard/detail/execution/scratch_tensors.hpp>

namespace convguard::detail {

inline bool must_verify(const call& c, const selection& chosen) {
  return c.policy.verify && !chosen.verified && !chosen.plan->sub_problems().empty();
}

/// Notes in the context whether the launch may have written.
inline std::optional<launch_error> launch_and_note(const call& c, launcher& runs, void* memory) {
  const bool was_touched = std::exchange(c.context.output_touched, true);
  std::optional<launch_error> failed = runs.launch(c.context.handle, c.stream, *c.at, memory);
  if (failed) c.context.output_touched = was_touched || failed->touched_output;
  return failed;
}

/// The plan stays unverified if the caller's data could not have shown a fault.
CONVGUARD_COLD inline std::optional<launch_error> launch_and_verify(const call& c, plan_entry& entry,
                                                                    launcher& runs, memory_span memory,
                                                                    output_guard& output) {
  output.save(nullptr);
  verification check(entry.what, arithmetic_of(*runs.plan()), *c.at, output.saved_on_cpu(), c.stream);
  check.guard_workspace(memory, runs.workspace_bytes());
  std::optional<launch_error> failed = launch_and_note(c, runs, check.workspace());
  if (!failed) failed = wrong_result(check.fault(), true);
  entry.chosen.verified = !failed && check.conclusive();
  return failed;
}

/// A capture computes nothing, so its plan is verified on noise, on a stream of our own.
CONVGUARD_COLD inline std::optional<launch_error> verify_aside(call_record& record, plan_entry& entry) {
  const context_state& context = record.call.context;
  cudaStream_t aside = context.shared->budget->source().side_stream();
  const stream_scope on_stream(context.handle, aside);
  scratch_tensors scratch(context, aside, entry.what, {});
  if (scratch.lay_out() || scratch.make_room_for(*entry.chosen.plan)) {
    record.require_no_capture("verify its plan, for which there is no room",
                              "run it once before the capture begins");
  }
  std::optional<launch_error> failed = scratch.verify(entry.chosen.plan);
  entry.chosen.verified = !failed && scratch.was_conclusive;
  return failed;
}

CONVGUARD_COLD inline std::optional<launch_error> launch_into_graph(call_record& record, plan_entry& entry,
                                                                    launcher& runs, call_memory& memory) {
  if (runs.plan()->uses_host())
    record.require_no_capture("wait for work on the CPU", "make this call outside the graph");
  if (must_verify(record.call, entry.chosen)) {
    if (std::optional<launch_error> failed = verify_aside(record, entry)) return failed;
  }
  memory.graph()->keep(runs.plan(), record.call.context.handle_keeper);
  return launch_and_note(record.call, runs, memory.span().data);
}

}  // namespace convguard::detail
