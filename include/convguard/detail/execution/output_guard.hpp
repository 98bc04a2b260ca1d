// A retry never writes twice. An output that is also an input is put back before the next launch, or there is
// none.
#pragma once

#include <memory>
#include <optional>

#include <convguard/detail/execution/decision.hpp>
#include <convguard/detail/execution/stream_state.hpp>
#include <convguard/detail/gpu/strided_copy.hpp>
#include <convguard/detail/planning/plan.hpp>

namespace convguard::detail {

inline constexpr const char* how_to_keep_output =
    "refill the output and call again, or set policy.snapshot so that such a launch can be undone";

/// For one call. Whether the output is touched is kept in the stream's state, where any report finds it.
class output_guard {
 public:
  output_guard(stream_state& on, const tensor_desc& output, void* at, bool is_input)
      : on_(on), output_(output), at_(at), is_input_(is_input) {}

  /// Keeps a copy, once: on the device if that is wanted and there is room, and otherwise on the CPU, which
  /// waits.
  void save(bool prefer_device) {
    if (!is_input_ || is_saved()) return;
    if (prefer_device && !on_.has_foreign_stream &&
        !on_.snapshots.grow(compacted(output_).span_bytes(), headroom::keep)) {
      rectangles(output_).copy(rectangles::way::gather, at_, on_.snapshots.data(), on_.stream);
      on_device_ = on_.snapshots.current();
      return;
    }
    on_cpu_.emplace(output_).fetch(at_, on_.stream);
  }

  /// Gives the failure, if there is one, and notes whether the launch may have written.
  std::optional<call_failure> launch(plan& steps, const addresses& at, void* workspace) {
    const bool was_touched = std::exchange(on_.output_touched, true);
    try {
      steps.launch(on_.handle.get(), on_.stream, at, workspace);
      return std::nullopt;
    } catch (const call_failure& failure) {
      on_.output_touched = was_touched || steps.touched_output(failure);
      return failure;
    }
  }

  [[nodiscard]] output_state state() const {
    return state_of_output(is_input_, on_.output_touched, is_saved());
  }

  /// Makes a restorable output usable again.
  void restore() {
    if (state() != output_state::restorable) return;
    if (on_cpu_) on_cpu_->send(at_, on_.stream);
    if (on_device_)
      rectangles(output_).copy(rectangles::way::scatter, at_, on_device_->usable.data, on_.stream);
    on_.output_touched = false;
  }

  /// What the output held, once it is saved on the CPU; null if it is no input.
  [[nodiscard]] cpu_copy* saved_on_cpu() { return on_cpu_ ? &*on_cpu_ : nullptr; }

 private:
  [[nodiscard]] bool is_saved() const { return on_cpu_ || on_device_; }

  stream_state& on_;
  const tensor_desc& output_;
  void* at_;
  bool is_input_;
  std::shared_ptr<block> on_device_;
  std::optional<cpu_copy> on_cpu_;
};

}  // namespace convguard::detail
