// The record of a call that is more than a launch: what it tried, whom it told, and how it gives up.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include <convguard/detail/execution/call.hpp>
#include <convguard/detail/gpu/health.hpp>

namespace convguard::detail {

/// While it lives, the thread may plan, allocate and wait without harm to any capture.
class call_record {
 public:
  CONVGUARD_COLD call_record(const detail::call& c, const problem* p) : call(c) {
    details.label = c.label;
    if (p != nullptr) details.problem = *p;
    symptom.device = c.context.shared->device;
    symptom.pending_error = cudaPeekAtLastError();
    // Some calls would crash on a stale context.
    if (c.context.origin.was_reset()) {
      give_up(error_kind::usage, cause::invalid_usage, {"the device was reset after this context was made"},
              {"make a new context"});
    }
    run([&] { capture = capture_of(c.stream); });
  }

  const detail::call& call;
  detail::capture capture;
  report details;
  detail::symptom symptom;
  /// Until the call has launched something, a fault that is found was there before it.
  bool has_launched = false;

  [[nodiscard]] std::vector<attempt>& log() { return details.attempts; }

  /// Gives up if the CUDA context is lost, since nothing can be retried there.
  device_health require_live_context() {
    const device_health health = check_device();
    symptom.had_room = health.has_unreported_room;
    if (health.sticky == cudaSuccess) return health;
    symptom.cuda_error = health.sticky;
    if (!has_launched) symptom.pending_error = health.sticky;
    give_up(error_kind::execution, cause::context_corrupted,
            {"the CUDA context is lost: ", cudaGetErrorName(health.sticky)}, {"restart the process"});
  }

  /// Gives up if the stream is being captured, which rules out `what`.
  void require_no_capture(const char* what, const char* remedy) {
    if (!capture) return;
    give_up(error_kind::usage, cause::capture_unprepared,
            {"the stream is being captured, and this call would have to ", what}, {remedy});
  }

  CONVGUARD_COLD void tell(notice_kind kind, pieces message, const report* spared = nullptr,
                           const plan_info* chosen = nullptr) const {
    if (!call.context.settings().has_listener()) return;
    notice news{kind, concat(message), details.label, details.problem, details.attempts};
    if (spared != nullptr) news.report = *spared;
    if (chosen != nullptr) news.plan = *chosen;
    notify(call.context.settings(), news, call.policy);
  }

  /// The report as it stands.
  report& completed() {
    const memory_budget& budget = *call.context.shared->budget;
    const bool cap_is_limit = !call.lent_workspace && call.limit() == budget.cap();
    details.memory = {details.memory.needed_bytes, budget.held(),
                      cap_is_limit ? call.context.settings().policy.workspace_limit : call.limit(),
                      budget.cap()};
    details.output_touched = call.context.output_touched;
    return details;
  }

  void describe(error_kind kind, cause why, pieces message, pieces remedy) {
    details.kind = kind;
    details.cause = why;
    details.message = concat(message);
    details.remedy = concat(remedy);
  }

  [[noreturn]] void give_up() { fail(std::move(completed()), symptom); }
  [[noreturn]] void give_up(error_kind kind, cause why, pieces message, pieces remedy) {
    describe(kind, why, message, remedy);
    give_up();
  }

  /// Runs `work`. Whatever that throws leaves as an `error` with this record.
  template <class Work>
  auto run(Work work) -> decltype(work()) {
    try {
      return work();
    } catch (const call_failure& failure) {
      if (is_sticky(failure.cuda_error()) && !has_launched) symptom.pending_error = failure.cuda_error();
      rethrow_as_error(completed(), symptom);
    } catch (const std::bad_alloc&) {
      rethrow_as_error(completed(), symptom);
    }
  }

 private:
  relaxed_capture_scope relaxed_;
};

}  // namespace convguard::detail
