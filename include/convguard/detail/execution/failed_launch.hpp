// From a launch that failed to the next step, for convolutions and bias gradients alike.
#pragma once

#include <optional>

#include <convguard/detail/execution/call_record.hpp>
#include <convguard/detail/execution/decision.hpp>
#include <convguard/detail/execution/output_guard.hpp>

namespace convguard::detail {

inline constexpr const char* runs_on_cpu =
    " needs a kernel of convguard's that does not load or launch, so the CPU does that work, slowly";

/// The driver compiles a kernel on its first use, and needs device memory for it. Making room for that may
/// give up the workspace.
inline void load_kernels(call_record& call, plan& chosen, tries_so_far& tried, bool capturing) {
  for (int tries = 0; tries < 2; ++tries) {
    const std::optional<call_failure> failure = chosen.load_kernels(true);
    if (!failure) return;
    call.log().push_back(failure->what_failed);
    if (!capturing && call.require_live_context().explains(*failure) && !std::exchange(tried.made_room, true))
      call.make_room();
  }
}

/// Logs the failure, asks `decide`, and makes room if it says so. In a lost context or a capture it gives up.
inline decision after_failed_launch(call_record& call, const plan& failed, const call_failure& failure,
                                    const output_guard& output, tries_so_far& tried, bool capturing) {
  const std::optional<std::size_t> sub_problem = failed.failed_sub_problem();
  note_failure(call.signs, failure);
  const device_health health = capturing ? device_health{} : call.check_health();
  const failure_kind kind = capturing                      ? failure_kind::in_capture
                            : health.sticky != cudaSuccess ? failure_kind::context_lost
                            : sub_problem                  ? failure_kind::engine
                            : failed.failed_in_step()      ? failure_kind::step
                                                           : failure_kind::binding;
  call.signs.allocation_failed = health.explains(failure);
  const decision next = decide({kind, call.signs.allocation_failed}, output.state(), tried);
  tried = next.tried;
  if (kind == failure_kind::in_capture) {
    call.details.remedy = "make this call once before the capture, where it can fall back";
    call.give_up(failure);
  }
  attempt& logged = call.log().emplace_back(failure.what_failed);
  logged.rung = rung_name(failed.recipe());
  logged.engine = sub_problem ? failed.engine(*sub_problem).number() : -1;
  logged.workspace_bytes = failed.workspace_bytes();
  if (kind == failure_kind::context_lost) call.require_live_context();
  if (next.make_room) call.make_room();
  return next;
}

/// For when there were plans, and none would launch. `last` is the last failure that was no refusal, if any
/// was.
inline void describe_failed_launches(call_record& call, const call_failure& last) {
  const attempt& failed = last.what_failed;
  call.signs.cudnn_status = last.cudnn_status();
  if (call.signs.allocation_failed) {
    return call.describe(error_kind::memory, cause::out_of_memory,
                         {"the device has too little memory left to launch any engine"},
                         {"free some device memory, or add a reclaim hook that does"});
  }
  if (last.cudnn_status() == CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH) call.give_up_on_logged(last);
  if (failed.engine >= 0 && is_refusal(last.cudnn_status())) {
    return call.describe(error_kind::selection, cause::unsupported_problem,
                         {"cuDNN refused to launch every engine that it had planned: ", failed.status_name},
                         {"try another type or cuDNN release, or give options.last_resort"});
  }
  call.describe(error_kind::execution, cause::unknown,
                {"every launch failed; ", failed.call, " gave ", failed.status_name}, {});
}

}  // namespace convguard::detail
