// What captured CUDA graphs own.
//
// A CUDA user object ties the resources to their graph and its copies. Its destructor may not call CUDA, so
// it only marks them dead, and a later call on any context frees them.
#pragma once

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include <convguard/detail/gpu/capture.hpp>
#include <convguard/detail/gpu/workspace.hpp>
#include <convguard/detail/os/system.hpp>

namespace convguard::detail {

/// The plans and the workspace of the calls that were captured on one stream into one graph.
class graph_resources {
 public:
  explicit graph_resources(std::shared_ptr<memory_budget> budget) : budget_(std::move(budget)) {}
  graph_resources(const graph_resources&) = delete;
  graph_resources& operator=(const graph_resources&) = delete;
  /// CUDA reports a graph dead only after its last launch has finished.
  ~graph_resources() {
    for (workspace& block : blocks_) block.release_without_stream(side_stream_, true);
    if (!blocks_.empty() && !budget_->source().retains()) budget_->source().trim();
  }

  /// Keeps a plan, and the handle that launched it, for as long as the graph lives.
  void keep(std::shared_ptr<const void> plan, std::shared_ptr<const void> handle) {
    handles_.insert(std::move(handle));
    plans_.insert(std::move(plan));
  }

  [[nodiscard]] memory_span span() const { return blocks_.empty() ? memory_span{} : blocks_.back().span(); }

  /// The most that it could grow to now.
  [[nodiscard]] std::size_t room(headroom margin) const {
    return std::max(span().bytes, workspace(budget_, nullptr).room(margin));
  }

  /// Earlier nodes hold the old block's address, so that stays. To keep such blocks few, a later one is as
  /// large as `likely_bytes` if those suffice, and otherwise at least twice the last.
  CONVGUARD_COLD std::optional<shortage> grow(std::size_t bytes, headroom margin, std::size_t likely_bytes) {
    const std::size_t before = span().bytes;
    if (bytes <= before) return std::nullopt;
    const std::size_t ample = before > 0 && likely_bytes >= bytes ? likely_bytes : 2 * before;

    // On the captured stream the allocation would become a node, and fail at a replay that nobody guards.
    side_stream_ = budget_->source().side_stream();
    std::list<workspace> added;
    workspace& block = added.emplace_back(budget_, side_stream_);
    if (ample <= bytes || block.grow(ample, headroom::keep)) {
      if (std::optional<shortage> refused = block.grow(bytes, margin)) return refused;
    }
    CONVGUARD_DETAIL_RETRIED(cudaStreamSynchronize(side_stream_));
    blocks_.splice(blocks_.end(), added);
    return std::nullopt;
  }

 private:
  std::shared_ptr<memory_budget> budget_;
  cudaStream_t side_stream_ = nullptr;
  std::set<std::shared_ptr<const void>> handles_, plans_;  // the plans go first
  std::list<workspace> blocks_;
};

/// The resources of all graphs in the process. Thread-safe.
class graph_registry {
 public:
  /// Never destroyed, since a graph may outlive every static object.
  static graph_registry& all() {
    static auto* const registry = new graph_registry;
    return *registry;
  }

  /// For an active capture, which keeps the result alive. Throws `call_failure`.
  CONVGUARD_COLD graph_resources& of(const capture& active, cudaStream_t stream,
                                     const std::shared_ptr<memory_budget>& budget) {
    std::unique_lock lock(mutex_);
    for (row& known : newest_first_) {
      if (known.capture_id == active.id && known.stream == stream && known.budget == budget.get() &&
          (stream != cudaStreamPerThread || known.thread == std::this_thread::get_id()) && !known.is_dead)
        return known.resources;
    }
    row& added = newest_first_.emplace_front(active.id, stream, budget);
    lock.unlock();
    attach(added, active.graph);
    return added.resources;
  }

  [[nodiscard]] static bool has_dead() { return has_dead_.load(std::memory_order_relaxed); }

  /// Frees the resources of the graphs that have died.
  void collect() noexcept {
    if (!has_dead() || !has_dead_.exchange(false)) return;
    const relaxed_capture_scope relaxed;
    std::list<row> dead;  // destroyed outside the lock, since that calls the caller's allocator
    const std::lock_guard lock(mutex_);
    for (auto at = newest_first_.begin(); at != newest_first_.end();) {
      const auto each = at++;
      if (each->is_dead) dead.splice(dead.end(), newest_first_, each);
    }
  }

 private:
  struct row {
    row(unsigned long long id, cudaStream_t captured, const std::shared_ptr<memory_budget>& from)
        : capture_id(id), stream(captured), budget(from.get()), resources(from) {}

    std::atomic<unsigned long long> capture_id;
    cudaStream_t stream;
    std::thread::id thread = std::this_thread::get_id();  // tells apart the per-thread streams
    const memory_budget* budget;
    graph_resources resources;
    std::atomic<bool> is_dead{false};
  };

  static void mark_dead(void* data) {
    static_cast<row*>(data)->is_dead = true;
    has_dead_ = true;
  }

  static void attach(row& added, cudaGraph_t graph) {
    [[maybe_unused]] static const bool pinned = (os::pin_module(mark_dead), true);
    cudaUserObject_t object = nullptr;
    try {
      CONVGUARD_DETAIL_RETRIED(
          cudaUserObjectCreate(&object, &added, mark_dead, 1, cudaUserObjectNoDestructorSync));
      CONVGUARD_DETAIL_RETRIED(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
    } catch (...) {
      added.capture_id = 0;  // no later call may take it for the graph's
      if (object == nullptr) mark_dead(&added);
      if (object != nullptr) static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaUserObjectRelease(object, 1)));
      throw;
    }
  }

  std::mutex mutex_;
  std::list<row> newest_first_;
  static inline std::atomic<bool> has_dead_{false};
};

}  // namespace convguard::detail
