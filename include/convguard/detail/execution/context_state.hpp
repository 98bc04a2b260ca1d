// The state behind a context: a stream to run on, and the plans of its one-line calls.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <convguard/detail/execution/plan_entry.hpp>
#include <convguard/detail/execution/stream_state.hpp>
#include <convguard/detail/problem/problem_map.hpp>

namespace convguard::detail {

struct context_state : call_owner {
  explicit context_state(std::shared_ptr<stream_state> stream)
      : call_owner(std::move(stream), false), plans(on->settings().cache_capacity) {}

  problem_map<plan_entry> plans;
  /// From a problem with typical scales to the latest of its kind, once one has fallen back. Made on first
  /// use.
  std::optional<problem_map<problem>> latest_fallbacks;
};

/// A sibling if `shared` is given. The handle is made before any memory is taken. Throws `call_failure` too.
inline std::shared_ptr<context_state> open_context(const effective_options& o, const host_resources& host,
                                                   null_stream null, std::shared_ptr<shared_state> shared) {
  const bool first = shared == nullptr;
  started begun = first ? start(o, o.device, host.handle, nullptr)
                        : start(o, shared->device, host.handle, &shared->budget, shared->cudnn_fault);
  const device_scope on_device(begun.device);
  const relaxed_capture_scope relaxed;
  if (first) shared = std::make_shared<shared_state>(o, begun);
  auto made = std::make_shared<context_state>(
      std::make_shared<stream_state>(std::move(shared), std::move(begun), host, null));
  if (!first || made->on->cudnn_fault) return made;
  if (o.memory.growth == growth::reserve && !host.workspace) made->on->reserve();
  for (const finding& f : preflight_warnings())
    warn(o, concat({f.message, " [", to_string(f.cause), "]; to fix: ", f.remedy}));
  return made;
}

/// The same, with every failure as an `error`.
inline std::shared_ptr<context_state> open_or_explain(const effective_options& o, const host_resources& host,
                                                      null_stream null,
                                                      const std::shared_ptr<shared_state>& shared) try {
  return diagnosed([&] { return open_context(o, host, null, shared); });
} catch (const error& failure) {
  log_error(o, failure.report(), o.policy);
  throw;
}

}  // namespace convguard::detail
