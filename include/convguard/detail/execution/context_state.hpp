// The state behind a context, and what it shares with its siblings.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include <convguard/detail/execution/context_memory.hpp>
#include <convguard/detail/execution/counts.hpp>
#include <convguard/detail/execution/plan_cache.hpp>
#include <convguard/detail/execution/start.hpp>
#include <convguard/detail/gpu/graph_resources.hpp>
#include <convguard/detail/gpu/pointer_check.hpp>
#include <convguard/detail/planning/choice_cache.hpp>
#include <convguard/detail/planning/selector.hpp>

namespace convguard::detail {

struct shared_state {
  CONVGUARD_COLD shared_state(effective_options chosen, const started& first,
                              std::shared_ptr<ban_table> known_bans)
      : settings(std::move(chosen)),
        device(first.device),
        gpu(figures_of(device)),
        cudnn_fault(first.cudnn_fault),
        budget(std::make_shared<memory_budget>(device, settings.memory, settings.allocator)),
        bans(std::move(known_bans)),
        choices(settings.cache_capacity * 4) {}
  shared_state(const shared_state&) = delete;
  shared_state& operator=(const shared_state&) = delete;
  ~shared_state() {
    if (!settings.log || origin.forked()) return;
    exception_from([this] {
      json_writer event;
      event.begin_object().text("kind", "counters").object("counters", to_json(counts.sum()));
      settings.log->write(event.end_object().str());
    });
  }

  const effective_options settings;
  const int device;
  const card_figures gpu;
  const std::shared_ptr<const report>
      cudnn_fault;  ///< The first context's, which spares its siblings the retries.
  const std::shared_ptr<memory_budget> budget;
  const std::shared_ptr<ban_table> bans;
  choice_cache choices;
  total_counts counts;
  const process_origin origin;
};

struct context_state {
  /// With the device current.
  CONVGUARD_COLD context_state(std::shared_ptr<shared_state> with_siblings, started begun,
                               const host_resources& lent)
      : shared(std::move(with_siblings)),
        followed_handle(lent.stream ? nullptr : lent.handle),
        stream(callers_stream(lent.stream.value_or(nullptr))),
        lent_workspace(lent.workspace),
        device_to_select(begun.device_count > 1 ? shared->device : -1),
        cudnn_fault(std::move(begun.cudnn_fault)),
        handle(cudnn_fault ? nullptr : begun.handle.get()),
        handle_keeper(std::make_shared<handle_owner>(std::move(begun.handle))),
        device(cudnn_fault ? target(shared->gpu) : target(handle, shared->gpu)),
        memory(shared->budget, followed_handle != nullptr ? std::nullopt : std::optional(stream)),
        plans(shared->settings.cache_capacity) {
    for (int i = 0; i < begun.retries; ++i) ++counts.handle_retries;
    if (handle_keeper->owns()) set_stream(handle, stream);
    if (lent.workspace && lent.workspace->bytes > 0 && !pointers.reachable(lent.workspace->data)) {
      refuse(cause::invalid_usage, {"the lent workspace is not device memory"},
             {"allocate it with cudaMalloc"});
    }
    shared->counts.join(counts);
  }
  context_state(const context_state&) = delete;
  context_state& operator=(const context_state&) = delete;
  ~context_state() {
    // In a forked child, another thread may have held the locks.
    if (!origin.process().forked()) shared->counts.leave(counts);
    if (origin.process().alive()) graphs.collect();
    origin.if_alive([this] { plans.clear(); });  // cuDNN may unload kernels, which must not disturb a capture
  }

  [[nodiscard]] const effective_options& settings() const { return shared->settings; }

  [[nodiscard]] planning_rules rules(const policy& allowed) const {
    return {device, allowed, settings().errata, bans};
  }

  /// Where a call that brings no stream runs now. Throws `call_failure`.
  [[nodiscard]] cudaStream_t current_stream() const {
    if (followed_handle == nullptr) return stream;
    cudaStream_t found = stream_of(followed_handle);
    return null_stream_is_per_thread() ? explicit_stream(found) : found;
  }

  const std::shared_ptr<shared_state> shared;
  ban_table& bans = *shared->bans;
  graph_registry& graphs = graph_registry::all();
  cudnnHandle_t followed_handle;  ///< A handle that was lent without a stream, or null.
  cudaStream_t stream;            ///< Unless it follows a handle.
  const std::optional<memory_span> lent_workspace;
  const int device_to_select;  ///< -1 when it is the only one.
  const device_origin origin = device_origin::here();
  std::shared_ptr<const report> cudnn_fault;  ///< If set, our own convolution serves every new problem.

  cudnnHandle_t handle;  ///< Null if cuDNN did not start.
  const std::shared_ptr<const handle_owner> handle_keeper;
  std::atomic<bool> handle_is_private{handle_keeper->owns()};  ///< Nobody else relies on its stream.
  bool handle_is_elsewhere = false;  ///< A private one was left on the stream that a call brought.

  std::atomic<bool> busy{false};
  bool output_touched = false;  ///< By the call in progress.
  stream_counts counts;
  const target device;
  context_memory memory;
  plan_cache plans;
  pointer_check pointers;
};

/// Takes what the policy allows, or half of that if the device refuses, and so on.
CONVGUARD_COLD inline void reserve_memory(context_state& context) {
  constexpr std::size_t grain = std::size_t{32} << 20;  // in which CUDA's pools grow
  memory_budget& budget = *context.shared->budget;
  workspace& reserved = context.memory.of(context.current_stream()).for_plans;
  std::size_t bytes = std::min(budget.cap(), budget.reported_room() / grain * grain);
  while (reserved.grow(bytes, headroom::keep)) bytes /= 2;
  if (budget.source().retains()) reserved.release();  // into the pool, where siblings find it too
}

/// A sibling if `shared` is given. Otherwise it starts from `bans`, if those are. The handle is made before
/// any memory is taken. Throws `error`.
inline std::shared_ptr<context_state> open_context(const effective_options& settings,
                                                   const host_resources& lent,
                                                   std::shared_ptr<shared_state> shared,
                                                   std::shared_ptr<ban_table> bans = nullptr) try {
  return diagnosed([&] {
    const bool first = shared == nullptr;
    started begun =
        first ? start(settings, settings.device, lent.handle, nullptr)
              : start(settings, shared->device, lent.handle, shared->budget.get(), shared->cudnn_fault);
    const device_scope on_device(begun.device);
    const relaxed_capture_scope relaxed;
    if (first)
      shared = std::make_shared<shared_state>(settings, begun, bans ? bans : std::make_shared<ban_table>());
    auto made = std::make_shared<context_state>(shared, std::move(begun), lent);
    if (!first || made->cudnn_fault) return made;
    if (settings.memory.growth == growth::reserve && !lent.workspace && !is_capturing(made->current_stream()))
      reserve_memory(*made);
    for (const finding& f : preflight_warnings())
      warn(settings, concat({f.message, " [", to_string(f.cause), "]; to fix: ", f.remedy}));
    return made;
  });
} catch (const error& failure) {
  log_error(settings, failure.report(), settings.policy);
  throw;
}

}  // namespace convguard::detail
