// A context's device memory: a workspace for each stream that it runs on.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include <convguard/detail/gpu/capture.hpp>
#include <convguard/detail/gpu/workspace.hpp>

namespace convguard::detail {

struct stream_memory {
  stream_memory(const std::shared_ptr<memory_budget>& budget, cudaStream_t stream,
                unsigned long long stream_id)
      : id(stream_id), for_plans(budget, stream), for_snapshots(budget, stream) {}

  unsigned long long id;
  workspace for_plans, for_snapshots;
};

/// Most contexts have one stream. One that follows a lent handle may meet many, which run side by side and so
/// cannot share memory. Any of those may be gone by the next call, and a new stream may have its address.
class context_memory {
 public:
  static constexpr std::size_t most_streams = 16;

  /// Without a `stream`, the context follows a handle.
  context_memory(std::shared_ptr<memory_budget> budget, std::optional<cudaStream_t> stream)
      : budget_(std::move(budget)), follows_handle_(!stream) {
    if (stream) newest_first_.emplace_front(budget_, *stream, 0);
  }
  context_memory(const context_memory&) = delete;
  context_memory& operator=(const context_memory&) = delete;
  ~context_memory() {
    if (follows_handle_ && origin_.alive()) release_all_but(nullptr);
  }

  /// For the context's present stream, which must not be capturing. Null if it has had none.
  stream_memory* find(cudaStream_t stream) {
    if (!follows_handle_) return &newest_first_.front();
    const unsigned long long id = id_of_stream(stream);
    for (auto at = newest_first_.begin(); at != newest_first_.end(); ++at) {
      if (at->id != id) continue;
      newest_first_.splice(newest_first_.begin(), newest_first_, at);
      return &*at;
    }
    return nullptr;
  }

  /// The same, made if need be.
  CONVGUARD_COLD stream_memory& of(cudaStream_t stream) {
    if (stream_memory* const known = find(stream)) return *known;
    if (newest_first_.size() == most_streams) {
      release_without_stream(newest_first_.back());
      newest_first_.pop_back();
    }
    return newest_first_.emplace_front(budget_, stream, id_of_stream(stream));
  }

  [[nodiscard]] std::size_t largest_workspace() const {
    std::size_t largest = 0;
    for (const stream_memory& each : newest_first_) largest = std::max(largest, each.for_plans.size());
    return largest;
  }

  [[nodiscard]] std::size_t total_bytes() const {
    std::size_t total = 0;
    for (const stream_memory& each : newest_first_)
      total += each.for_plans.size() + each.for_snapshots.size();
    return total;
  }

  /// It touches none of their streams, and waits for the device instead.
  void release_all_but(const stream_memory* kept) noexcept {
    for (stream_memory& each : newest_first_) {
      if (&each != kept) release_without_stream(each);
    }
  }

 private:
  static unsigned long long id_of_stream(cudaStream_t stream) {
    unsigned long long id = ~0ULL;
    if (can_capture(stream)) CONVGUARD_DETAIL_RETRIED(cudaStreamGetId(stream, &id));
    return id;
  }

  CONVGUARD_COLD void release_without_stream(stream_memory& memory) noexcept {
    cudaStream_t for_allocator = cudaStreamLegacy;
    if (budget_->source().is_callers() && memory.for_plans.size() + memory.for_snapshots.size() > 0)
      exception_from([&] { for_allocator = budget_->source().side_stream(); });
    memory.for_plans.release_without_stream(for_allocator);
    memory.for_snapshots.release_without_stream(for_allocator);
  }

  std::shared_ptr<memory_budget> budget_;
  bool follows_handle_;
  std::list<stream_memory> newest_first_;
  process_origin origin_;
};

}  // namespace convguard::detail
