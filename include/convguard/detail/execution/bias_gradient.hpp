// The bias gradient: a sum with no engine to choose, so its ladder is cuDNN's one call and then the CPU.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include <convguard/detail/execution/enter.hpp>
#include <convguard/detail/execution/failed_launch.hpp>

namespace convguard::detail {

CONVGUARD_COLD inline schedule schedule_bias_gradient(stream_state& on, const tensor& dy, const tensor& db,
                                                      const epilogue& e) {
  if (e.bias_tensor || e.residual_tensor || e.applies_relu) {
    invalid({"a bias gradient cannot have a bias, a residual or ReLU"},
            {"set only alpha and beta in its epilogue"});
  }
  view from{dy.desc(), {role::y}};
  view to{db.desc(), {role::bias}};
  validate_scale("alpha", e.convolution_scale, from.desc.type);
  validate_scale("beta", e.output_scale, from.desc.type);
  validate_shape("dy", from.desc.shape, from.desc.shape.size(), true);
  validate_memory("dy", from.desc, from.desc.type, false);
  validate_bias("db", to.desc, from.desc, true);
  if (db.read_only()) invalid({"db is written, but its pointer is const"}, {"pass a non-const pointer"});
  const bool empty = from.desc.shape[0] == 0;
  if (!empty) require_device_pointer(on, "dy", dy.data());
  require_device_pointer(on, "db", db.data());
  validate_apart("db", to.desc, db.data(), "dy", from.desc, dy.data());

  raise_to_2d(from.desc);
  spread_bias(to.desc, from.desc.shape.size());
  schedule steps;
  if (empty) {
    steps.scale(to, e.output_scale);
  } else {
    steps.apply(elementwise_op::kind::channel_sum, from, to, e.convolution_scale, e.output_scale);
  }
  return steps;
}

/// Inside `enter`.
CONVGUARD_COLD inline void bias_gradient(stream_state& on, const tensor& dy, const tensor& db,
                                         const epilogue& e, std::string_view label) {
  const schedule steps = schedule_bias_gradient(on, dy, db, e);
  const addresses at = addresses_of({nullptr, nullptr, dy.data(), db.data()});
  const tensor_desc written = db.desc();
  call_record call(on, nullptr, label);
  call.require_no_reset();
  const bool capturing = is_capturing(on.stream);
  const relaxed_capture_scope relaxed;
  output_guard output(on, written, db.data(), e.output_scale != 0);
  if (on.settings().policy.snapshot && !capturing) output.save(true);
  tries_so_far tried;
  for (bool on_cpu = false;;) {
    plan sum({}, steps, {}, on.device, on_cpu);
    if (capturing && sum.uses_host())
      call.refuse_capture("wait for work on the CPU", "compute this bias gradient outside the graph");
    const std::optional<call_failure> failure = output.launch(sum, at, nullptr);
    if (!failure) {
      if (sum.uses_host() && !std::exchange(on.warned_of_bias_gradient, true))
        call.tell(notice_kind::warning,
                  {"cuDNN cannot compute this bias gradient, so it runs on the CPU, which is slow"});
      break;
    }
    const decision next = after_failed_launch(call, sum, *failure, output, tried, capturing);
    output.restore();
    if (output.state() == output_state::lost) call.details.remedy = how_to_keep_output;
    if (!next.launch_again) call.give_up(*failure);
    on_cpu = on_cpu || next.change == plan_change::steps_on_cpu;
  }
  if (call.log().empty()) return;
  ++on.counts.recoveries;
  call.tell(notice_kind::recovery, {"recovered from a failed launch while computing a bias gradient"});
}

}  // namespace convguard::detail
