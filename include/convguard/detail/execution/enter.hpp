// What every call on a context does first and last.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <new>
#include <optional>
#include <string_view>
#include <utility>

#include <convguard/detail/execution/call_record.hpp>
#include <convguard/detail/execution/call_scope.hpp>
#include <convguard/detail/problem/validate.hpp>

namespace convguard::detail {

/// Holds a stream's state for one thread. A second one is refused, where it would otherwise corrupt the
/// workspace.
class call_lock {
 public:
  explicit call_lock(call_owner& caller) : on_(*caller.on) {
    if (on_.origin.process().forked()) refuse_fork();
    if (on_.busy.exchange(true, std::memory_order_acquire)) {
      refuse(cause::invalid_usage,
             {"this context is already in a call, on another thread or around this callback"},
             {"give each thread a context of its own, from context::sibling"});
    }
    on_.caller = &caller;
    on_.output_touched = false;
  }
  call_lock(const call_lock&) = delete;
  call_lock& operator=(const call_lock&) = delete;
  ~call_lock() {
    const std::shared_ptr<call_owner> may_be_last = std::move(on_.keepalive);
    on_.busy.store(false, std::memory_order_release);
  }

 private:
  [[noreturn]] static void refuse_fork() {
    report r;
    r.cause = cause::forked_process;
    r.message = "this context was made in the parent of this process";
    symptom s;
    s.forked = true;
    fail(std::move(r), s);
  }

  stream_state& on_;
};

/// Marks a call for a profiler, if the options ask for that.
class traced_range {
 public:
  traced_range(const tracer* ranges, const problem* p, std::string_view label) {
    if (ranges != nullptr && (p != nullptr || !label.empty())) begin(*ranges, p, label);
  }
  traced_range(const traced_range&) = delete;
  traced_range& operator=(const traced_range&) = delete;
  ~traced_range() {
    if (begun_ != nullptr) begun_->end();
  }

 private:
  CONVGUARD_DETAIL_OPAQUE void begin(const tracer& ranges, const problem* p,
                                     std::string_view label) noexcept {
    if (label.empty())
      label = p->is_transposed                            ? "transposed"
              : p->direction > direction::backward_filter ? "invalid"
                                                          : to_string(p->direction);
    std::array<char, 256> name{};
    label.copy(name.data(), name.size() - 1);
    ranges.begin(name.data());
    begun_ = &ranges;
  }

  const tracer* begun_ = nullptr;
};

inline void warn_of_moved_handle(stream_state& on) {
  on.follows_handle = false;
  call_record(on, nullptr, {})
      .tell(notice_kind::warning,
            {"the lent handle was moved to another stream, but this context stays on the "
             "first one; make a sibling for the new stream"});
}

/// For the exception that is being handled.
[[noreturn]] inline void raise_as_error(stream_state& on, const problem* p, std::string_view label,
                                        const std::optional<call_options>& how) try {
  report r;
  if (p != nullptr) r.problem = *p;
  r.label = label;
  r.output_touched = on.output_touched;
  rethrow_as_error(r, {on.shared->device});
} catch (const error& failure) {
  log_error(on.settings(), failure.report(), policy_of_call(on, how));
  throw;
}

/// Runs `work` with the stream's state locked, its device current and its handle on its stream, and puts all
/// that back. Every failure leaves it as an `error`.
template <class Work>
auto enter(call_owner& caller, const problem* p, std::string_view label, Work work,
           const call_options* how = nullptr) {
  stream_state& on = *caller.on;
  const call_lock lock(caller);
  const traced_range range(on.tracer, p, label);
  std::optional<call_options> for_errors;  // a copy, since a callback may destroy the caller's
  if (how != nullptr) for_errors = *how;
  try {
    const device_scope on_device(on.device_to_select);
    const call_scope brought(on, how);
    const bool moves_for_now = on.has_foreign_stream && !on.handle_is_private.load(std::memory_order_relaxed);
    if (!moves_for_now && (on.has_foreign_stream || on.handle_is_elsewhere)) on.move_handle();
    const stream_scope on_stream(moves_for_now ? on.handle.get() : on.lent_handle(), on.stream);
    if (on_stream.has_moved() && on.follows_handle && (how == nullptr || !how->stream))
      warn_of_moved_handle(on);
    return work(on);
  } catch (const std::exception&) {
    raise_as_error(on, p, label, for_errors);
  }
}

template <class State>
State& require_state(const std::shared_ptr<State>& state) {
  if (!state)
    refuse(cause::invalid_usage, {"this object was moved from"}, {"use the one that it was moved to"});
  return *state;
}

inline void require_device_pointer(stream_state& on, const char* name, const void* at) {
  if (at == nullptr) invalid({name, " is a null pointer"}, {"give it device memory"});
  if (on.pointers.reachable(at)) return;
  invalid({name, " points to memory that this device cannot reach, such as the CPU's"},
          {"allocate it on this device, with cudaMalloc or its like"});
}

}  // namespace convguard::detail
