// The record of one call that left the fast path, and the ways in which it can end badly.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <convguard/detail/execution/stream_state.hpp>
#include <convguard/detail/gpu/health.hpp>

namespace convguard::detail {

/// No callback runs without one, so it is what keeps the caller alive until the call ends.
class call_record {
 public:
  call_record(stream_state& on, const problem* p, std::string_view label) : on_(on) {
    on.keepalive = on.caller->shared_from_this();
    details.label = label;
    if (p != nullptr) details.problem = *p;
    signs.device = on.shared->device;
    signs.pending_error = cudaPeekAtLastError();
  }

  report details;
  symptom signs;
  /// Until the call has launched something, a fault that is found was there before it.
  bool has_launched = false;

  [[nodiscard]] std::vector<attempt>& log() { return details.attempts; }

  /// Not during a capture.
  device_health check_health() {
    const device_health health = check_device();
    signs.had_room = health.has_unreported_room;
    if (health.sticky != cudaSuccess) signs.cuda_error = health.sticky;
    if (health.sticky != cudaSuccess && !has_launched) signs.pending_error = health.sticky;
    return health;
  }

  /// Nothing can be retried in a context that is lost.
  device_health require_live_context() {
    const device_health health = check_health();
    if (health.sticky == cudaSuccess) return health;
    give_up(error_kind::execution, cause::context_corrupted,
            {"the CUDA context is lost: ", cudaGetErrorName(health.sticky)}, {"restart the process"});
  }

  /// For a stale context, before any call that could crash on it.
  void require_no_reset() {
    if (!on_.origin.was_reset()) return;
    give_up(error_kind::usage, cause::invalid_usage, {"the device was reset after this context was made"},
            {"make a new context"});
  }

  void require_can_wait() {
    require_no_reset();
    if (is_capturing(on_.stream)) refuse_capture("wait for it", "end the capture first");
  }

  /// Gives our idle memory back to the device.
  void trim() { log().push_back(own_step("trim", {"gave back ", format_bytes(on_.trim())})); }

  /// Asks the caller's hooks for `bytes` and the headroom.
  void reclaim(std::size_t bytes) {
    run_hooks(on_.settings().reclaim_hooks, bytes + on_.shared->budget.headroom_bytes(), log());
  }

  /// For cuDNN's own needs.
  void make_room() {
    trim();
    reclaim(0);
  }

  void tell(notice_kind kind, pieces message, const report* spared = nullptr,
            const plan_info* chosen = nullptr) const {
    if (!on_.settings().has_listener()) return;
    notice news{kind, concat(message), details.label, details.problem, details.attempts};
    if (spared != nullptr) news.report = *spared;
    if (chosen != nullptr) news.plan = *chosen;
    notify(on_.settings(), news, on_.policy_with_limit());
  }

  /// The report as it stands.
  report& completed() {
    details.memory = on_.figures();
    details.output_touched = on_.output_touched;
    return details;
  }

  void describe(error_kind kind, cause why, pieces message, pieces remedy) {
    details.kind = kind;
    details.cause = why;
    details.message = concat(message);
    details.remedy = concat(remedy);
  }

  [[noreturn]] void give_up(error_kind kind, cause why, pieces message, pieces remedy) {
    describe(kind, why, message, remedy);
    fail(std::move(completed()), signs);
  }

  [[noreturn]] void give_up(const call_failure& failure) {
    log().push_back(failure.what_failed);
    give_up_on_logged(failure);
  }

  [[noreturn]] void give_up_on_logged(const call_failure& failure) {
    if (is_sticky(failure.cuda_error()) && !has_launched) signs.pending_error = failure.cuda_error();
    describe_failure(completed(), signs, failure);
    fail(std::move(details), signs);
  }

  [[noreturn]] void refuse_capture(const char* what_it_would_do, const char* remedy) {
    give_up(error_kind::usage, cause::capture_unprepared,
            {"the stream is being captured, and this call would have to ", what_it_would_do}, {remedy});
  }

 private:
  stream_state& on_;
};

}  // namespace convguard::detail
