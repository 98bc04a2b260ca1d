// The record of one call that left the fast path, and the ways in which it can end badly.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <convguard/guard/lane.hpp>

namespace convguard::detail {

/// What the device said when it was last asked.
struct device_health {
  cudaError_t sticky = cudaSuccess;
  bool memory_is_tight = false;      ///< So little is free that cuDNN itself may have been refused some.
  bool has_unreported_room = false;  ///< It only looks so.

  /// Lack of memory has surfaced under many statuses. It is no fault of the engine's.
  [[nodiscard]] bool starved(const call_failure& failure) const {
    return is_allocation_failure(failure) || (memory_is_tight && !is_refusal(failure.cudnn_status()));
  }
};

/// Not during a capture. Unlike the last error, this sees a fault that no runtime call has met yet.
CONVGUARD_COLD inline device_health check_device() noexcept {
  device_memory now;
  const cuda_result asked = CONVGUARD_DETAIL_CUDA(cudaMemGetInfo(&now.free, &now.total));
  const bool looks_tight = asked.ok() && now.free < room_to_launch;
  const bool has_room = looks_tight && has_unreported_room(room_to_launch);
  return {is_sticky(asked.error()) ? asked.error() : cudaSuccess, looks_tight && !has_room, has_room};
}

class case_file {
 public:
  CONVGUARD_COLD case_file(const lane& where, const problem* p, std::string_view label) : lane_(where) {
    record.label = label;
    if (p != nullptr) record.problem = *p;
    signs.device = where.kin->device;
    signs.pending_error = cudaPeekAtLastError();
  }

  report record;
  symptom signs;

  [[nodiscard]] std::vector<attempt>& log() { return record.attempts; }

  /// Until the call has launched something, a fault that is found was there before it.
  bool has_launched = false;

  /// Nothing can be retried in a context that is lost.
  CONVGUARD_COLD device_health require_live_context() {
    const device_health health = check_device();
    signs.had_room = health.has_unreported_room;
    if (health.sticky == cudaSuccess) return health;
    signs.cuda_error = health.sticky;
    if (!has_launched) signs.pending_error = health.sticky;
    give_up(error_kind::execution, cause::context_corrupted,
            {"the CUDA context is lost: ", cudaGetErrorName(health.sticky)}, {"restart the process"});
  }

  [[noreturn]] CONVGUARD_COLD void give_up(error_kind kind, cause why, pieces message, pieces remedy) {
    record.kind = kind;
    record.cause = why;
    record.message = concat(message);
    record.remedy = concat(remedy);
    record.memory = lane_.figures();
    raise_diagnosed(std::move(record), signs);
  }

  [[noreturn]] CONVGUARD_COLD void give_up(const call_failure& failure) {
    if (is_sticky(failure.cuda_error()) && !has_launched) signs.pending_error = failure.cuda_error();
    record.memory = lane_.figures();
    raise_failure(failure, std::move(record), signs);
  }

  [[noreturn]] CONVGUARD_COLD void refuse_capture(const char* what_it_would_do, const char* remedy) {
    give_up(error_kind::usage, cause::capture_unprepared,
            {"the stream is being captured, and this call would have to ", what_it_would_do}, {remedy});
  }

  /// For a stale context, before any call that could crash on it.
  CONVGUARD_COLD void require_no_reset() {
    if (!lane_.origin.was_reset()) return;
    give_up(error_kind::usage, cause::invalid_usage, {"the device was reset after this context was made"},
            {"make a new context"});
  }

  CONVGUARD_COLD void tell(notice_kind kind, pieces message) const {
    if (lane_.settings().observer)
      notify(lane_.settings(), {kind, concat(message), record.label, record.problem, record.attempts});
  }

 private:
  const lane& lane_;
};

}  // namespace convguard::detail
