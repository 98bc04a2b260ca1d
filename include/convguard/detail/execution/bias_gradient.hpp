// The bias gradient: a sum with no engine to choose, which a kernel of ours does.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include <convguard/detail/execution/enter.hpp>
#include <convguard/detail/execution/failed_launch.hpp>

namespace convguard::detail {

inline void validate_bias_gradient(stream_state& on, const tensor& dy, const tensor& db, const epilogue& e) {
  if (has_epilogue(problem::forward(dy, dy, db, {}, e))) {
    invalid({"a bias gradient cannot have a bias, a residual, a channel scale or an activation"},
            {"set only alpha and beta in its epilogue"});
  }
  const tensor_desc& from = dy.desc();
  if (is_integer(from.type)) invalid({"dy is ", to_string(from.type)}, {"use a floating-point type"});
  validate_scale("alpha", e.convolution_scale, from.type);
  validate_scale("beta", e.output_scale, from.type);
  validate_shape("dy", from.shape, from.shape.size(), true);
  validate_memory("dy", from, false);
  validate_per_channel("db", db.desc(), from.shape, from.type, true);
  if (db.read_only()) invalid({"db is written, but its pointer is const"}, {"pass a non-const pointer"});
  if (from.shape[0] > 0) require_device_pointer(on, "dy", dy.data());
  require_device_pointer(on, "db", db.data());
  validate_apart("db", db.desc(), db.data(), "dy", from, dy.data());
}

/// With more than one part, the partial sums go through scratch memory.
inline schedule schedule_bias_gradient(const tensor& dy, const tensor& db, const epilogue& e,
                                       std::int64_t parts) {
  view from{dy.desc(), {role::y}};
  view to{db.desc(), {role::bias}};
  spread_per_channel(to.desc, from.desc.shape.size());
  schedule steps;
  if (from.desc.shape[0] == 0) return steps.scale(to, e.output_scale), steps;
  if (parts > 1) {
    const view partial{tensor(row_of(from.desc.type).compute, {parts, from.desc.shape[1], 1}).desc(), {}};
    steps.add(kernel_work::channel_sum, blend_task(&from, partial, 1, 0));
    steps.scratch_bytes = partial.desc.span_bytes();
    from = partial;
  }
  steps.add(kernel_work::channel_sum, blend_task(&from, to, e.convolution_scale, e.output_scale));
  return steps;
}

/// The quick schedule if there is room for it, and otherwise one that needs none.
inline schedule schedule_bias_gradient(stream_state& on, const tensor& dy, const tensor& db,
                                       const epilogue& e, bool capturing) {
  schedule steps = schedule_bias_gradient(dy, db, e, kernels::parts_for_sum(dy.desc()));
  const std::size_t bytes = steps.scratch_bytes, before = on.memory.size();
  if (bytes <= on.limit() && (bytes <= before || (!capturing && !on.memory.grow(bytes, headroom::keep)))) {
    if (capturing && bytes > 0) on.caller->keep_for_graph(on.memory.current());
    return steps;
  }
  if (!capturing) on.memory.grow(before, headroom::use);  // the other plans of this stream count on it
  return schedule_bias_gradient(dy, db, e, 1);
}

/// Inside `enter`.
inline void bias_gradient(stream_state& on, const tensor& dy, const tensor& db, const epilogue& e,
                          std::string_view label) {
  validate_bias_gradient(on, dy, db, e);
  const addresses at = addresses_of({nullptr, nullptr, dy.data(), db.data()});
  const tensor_desc written = db.desc();
  call_record call(on, nullptr, label);
  call.require_no_reset();
  const bool capturing = is_capturing(on.stream);
  const relaxed_capture_scope relaxed;
  output_guard output(on, written, db.data(), e.output_scale != 0);
  if (on.policy.snapshot && !capturing) output.save(true);
  tries_so_far tried;
  for (bool on_cpu = false;;) {
    plan sum({}, schedule_bias_gradient(on, dy, db, e, capturing), {}, on.device, on_cpu);
    load_kernels(call, sum, tried, capturing);
    if (!on.has_memory_for(sum)) continue;
    if (capturing && sum.uses_host())
      call.refuse_capture("wait for work on the CPU", "compute this bias gradient outside the graph");
    const std::optional<call_failure> failure = output.launch(sum, at, on.memory.data());
    if (!failure) {
      if (sum.uses_host() && !std::exchange(on.warned_of_bias_gradient, true))
        call.tell(notice_kind::warning, {"this bias gradient", runs_on_cpu});
      break;
    }
    const decision next = after_failed_launch(call, sum, *failure, output, tried, capturing);
    output.restore();
    if (output.state() == output_state::lost) call.details.remedy = how_to_keep_output;
    if (!next.launch_again) call.give_up_on_logged(*failure);
    on_cpu = on_cpu || next.change == plan_change::steps_on_cpu;
  }
  if (tried.retries == 0 && !tried.made_room) return;
  ++on.counts.recoveries;
  call.tell(notice_kind::recovery, {"recovered from a failed launch while computing a bias gradient"});
}

}  // namespace convguard::detail
