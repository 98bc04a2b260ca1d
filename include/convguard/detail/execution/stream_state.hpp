// Where plans run: a stream with its handle and workspace, and what sibling streams share.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <convguard/detail/execution/counts.hpp>
#include <convguard/detail/execution/start.hpp>
#include <convguard/detail/gpu/pointer_check.hpp>
#include <convguard/detail/gpu/workspace.hpp>
#include <convguard/detail/planning/choice_cache.hpp>
#include <convguard/detail/planning/plan.hpp>

namespace convguard::detail {

struct shared_state {
  shared_state(effective_options chosen, const started& first)
      : settings(std::move(chosen)),
        device(first.device),
        gpu(figures_of(device)),
        cudnn_fault(first.cudnn_fault),
        budget(device, settings.memory, settings.allocator),
        learned(settings.cache_capacity * 4) {}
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
      cudnn_fault;  ///< Of the first context, which spares its siblings the retries.
  memory_budget budget;
  choice_cache learned;
  total_counts counts;
  const process_origin origin;
};

struct call_owner;

struct stream_state {
  /// With the device current.
  stream_state(std::shared_ptr<shared_state> with_siblings, started begun, const host_resources& host,
               null_stream null_means)
      : shared(std::move(with_siblings)),
        null(null_means),
        handle(std::move(begun.handle)),
        cudnn_fault(std::move(begun.cudnn_fault)),
        stream(choose_stream(host)),
        device_to_select(begun.device_count > 1 ? shared->device : -1),
        device(cudnn_fault ? target() : target(handle.get(), shared->gpu)),
        memory(shared->budget, stream, host.workspace),
        snapshots(shared->budget, stream, std::nullopt),
        follows_handle(lent_handle() != nullptr && !cudnn_fault &&
                       explicit_stream(stream_of(handle.get())) == explicit_stream(stream)) {
    for (int i = 0; i < begun.retries; ++i) ++counts.handle_retries;
    if (cudnn_fault) handle = {};  // a lent one has told its stream, and is of no further use
    if (handle.owns()) set_stream(handle.get(), stream);
    if (host.workspace && host.workspace->bytes > 0 && !pointers.reachable(host.workspace->data)) {
      refuse(cause::invalid_usage, {"the lent workspace is not device memory"},
             {"allocate it with cudaMalloc"});
    }
    shared->counts.join(counts);
  }
  stream_state(const stream_state&) = delete;
  stream_state& operator=(const stream_state&) = delete;

  /// In a forked child, another thread may have held the lock.
  ~stream_state() {
    if (!origin.process().forked()) shared->counts.leave(counts);
  }

  [[nodiscard]] const effective_options& settings() const { return shared->settings; }
  [[nodiscard]] cudnnHandle_t lent_handle() const { return handle.owns() ? nullptr : handle.get(); }
  /// Puts a private handle on the present call's stream, and leaves it there.
  void move_handle() {
    handle_is_elsewhere = true;
    set_stream(handle.get(), stream);
    handle_is_elsewhere = has_foreign_stream;
  }
  [[nodiscard]] planning_rules rules() const { return {device, policy, settings().errata}; }
  [[nodiscard]] std::size_t limit() const { return std::min(policy.workspace_limit, memory.limit()); }
  [[nodiscard]] convguard::policy policy_with_limit() const {
    convguard::policy limited = policy;
    limited.workspace_limit = limit();
    return limited;
  }
  /// The legacy default stream cannot be captured.
  [[nodiscard]] bool can_capture() const { return explicit_stream(stream) != cudaStreamLegacy; }
  [[nodiscard]] bool has_memory_for(const plan& p) const { return p.workspace_bytes() <= memory.size(); }

  [[nodiscard]] memory_figures figures() const {
    const std::size_t cap = shared->budget.cap();
    return {0, shared->budget.held(), memory.limit() == cap ? settings().policy.workspace_limit : limit(),
            cap};
  }

  /// Nothing can be allocated during a capture, so `trim` leaves room for this plan while it lives.
  void keep_room_for(const std::shared_ptr<plan>& prepared) {
    if (memory.is_borrowing()) return;
    const auto is_stale = [&](const std::weak_ptr<plan>& p) { return p.expired() || p.lock() == prepared; };
    capturable_.erase(std::remove_if(capturable_.begin(), capturable_.end(), is_stale), capturable_.end());
    capturable_.emplace_back(prepared);
  }

  /// Waits for the stream, and returns what went back to the device.
  std::size_t trim() {
    const std::size_t before = shared->budget.usage().reserved_bytes;
    std::size_t needed = 0;
    for (const std::weak_ptr<plan>& known : capturable_) {
      if (const std::shared_ptr<plan> p = known.lock()) needed = std::max(needed, p->workspace_bytes());
    }
    memory.shrink(needed);
    snapshots.release();
    CONVGUARD_DETAIL_RETRIED(cudaStreamSynchronize(explicit_stream(stream)));
    shared->budget.source().trim();
    return before - std::min(before, shared->budget.usage().reserved_bytes);
  }

  /// Takes what the policy allows, or half of that if the device refuses, and so on.
  void reserve() {
    constexpr std::size_t grain = std::size_t{32} << 20;  // in which CUDA's pools grow
    const std::size_t spare = shared->budget.reported_room();
    std::size_t bytes = std::min(shared->budget.cap(), spare / grain * grain);
    while (memory.grow(bytes, headroom::keep)) bytes /= 2;
    if (shared->budget.source().retains()) memory.release();  // into the pool, where siblings find it too
  }

  std::shared_ptr<shared_state> shared;
  const null_stream null;
  convguard::policy policy = shared->settings.policy;  ///< As it holds for the call in progress.
  handle_owner handle;
  std::shared_ptr<const report> cudnn_fault;  ///< If so, our own convolution serves every new problem.
  cudaStream_t stream;
  int device_to_select;  ///< -1 when it is the only one.
  device_origin origin = device_origin::here();
  const convguard::tracer* const tracer = shared->settings.tracer;
  stream_counts counts;
  target device;
  workspace memory;
  workspace snapshots;
  pointer_check pointers;
  bool follows_handle;  ///< A lent handle was on this stream, and nobody has been warned of a change.
  bool warned_of_bias_gradient = false;
  bool plans_in_capture = false;  ///< For the drop-ins, whose callers cannot be asked to prepare.
  std::atomic<bool> handle_is_private{handle.owns()};  ///< Nobody else relies on its stream.
  bool handle_is_elsewhere = false;                    ///< A private one was left on the stream of a call.

  // The call in progress.
  std::atomic<bool> busy{false};
  bool output_touched = false;
  bool has_foreign_stream = false;
  call_owner* caller = nullptr;
  std::shared_ptr<call_owner> keepalive;  ///< Of `caller`, once a callback may run, which could destroy it.

 private:
  [[nodiscard]] cudaStream_t choose_stream(const host_resources& host) const {
    if (host.stream || lent_handle() == nullptr) return null.resolve(host.stream.value_or(nullptr));
    return null.per_thread ? explicit_stream(stream_of(handle.get())) : stream_of(handle.get());
  }

  std::vector<std::weak_ptr<plan>> capturable_;
};

/// What a call is made on: a context, or a prepared convolution.
struct call_owner : std::enable_shared_from_this<call_owner> {
  call_owner(std::shared_ptr<stream_state> stream, bool prepared)
      : on(std::move(stream)), is_prepared(prepared) {}

  /// For a plan or a workspace that a captured graph refers to.
  void keep_for_graph(std::shared_ptr<const void> used) {
    if (std::find(in_graphs_.begin(), in_graphs_.end(), used) == in_graphs_.end())
      in_graphs_.push_back(std::move(used));
  }

  const std::shared_ptr<stream_state> on;
  const bool is_prepared;

 private:
  std::vector<std::shared_ptr<const void>> in_graphs_;
};

}  // namespace convguard::detail
