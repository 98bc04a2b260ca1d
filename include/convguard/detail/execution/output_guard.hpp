// A retry never writes twice. An output that is also an input is put back before the next launch, or there is
// none.
#pragma once

#include <optional>

#include <convguard/detail/execution/call.hpp>
#include <convguard/detail/execution/decision.hpp>
#include <convguard/detail/gpu/strided_copy.hpp>

namespace convguard::detail {

/// For one call. Whether the output is touched is kept in the context, where any report finds it.
class output_guard {
 public:
  output_guard(const call& c, const problem& p)
      : call_(c),
        output_(p.output()),
        at_(c.at != nullptr ? (*c.at)[index(output_role(p.direction))] : nullptr),
        is_input_(reads_output(p)) {}

  /// Keeps a copy, once: in `on_device` if that is given and has room, and otherwise on the CPU, which waits.
  /// Not during a capture.
  CONVGUARD_COLD void save(workspace* on_device) {
    if (!is_input_ || is_saved()) return;
    if (on_device != nullptr && !on_device->grow(compacted(output_).span_bytes(), headroom::keep)) {
      rectangles(output_).copy(rectangles::way::gather, at_, on_device->span().data, call_.stream);
      on_device_ = on_device;
    } else {
      on_cpu_.emplace(output_).fetch(at_, call_.stream);
    }
  }

  [[nodiscard]] output_state state() const {
    return state_of_output(is_input_, call_.context.output_touched, is_saved());
  }

  /// Makes a restorable output usable again. Making room may then free a copy on the device, so that is used
  /// up, and the next `save` takes a new one.
  CONVGUARD_COLD void restore() {
    if (state() == output_state::restorable) {
      if (on_cpu_) on_cpu_->send(at_, call_.stream);
      if (on_device_ != nullptr)
        rectangles(output_).copy(rectangles::way::scatter, at_, on_device_->span().data, call_.stream);
      call_.context.output_touched = false;
    }
    on_device_ = nullptr;
  }

  /// What the output held, once it is saved on the CPU; null if it is no input.
  [[nodiscard]] cpu_copy* saved_on_cpu() { return on_cpu_ ? &*on_cpu_ : nullptr; }

 private:
  [[nodiscard]] bool is_saved() const { return on_cpu_ || on_device_ != nullptr; }

  const call& call_;
  const tensor_desc& output_;
  void* at_;
  bool is_input_;
  workspace* on_device_ = nullptr;
  std::optional<cpu_copy> on_cpu_;
};

}  // namespace convguard::detail
