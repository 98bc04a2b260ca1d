// The workspace of one call, whoever owns it: the caller, the graph that is being captured, or the context.
#pragma once

#include <cstddef>
#include <optional>

#include <convguard/detail/execution/call_record.hpp>

namespace convguard::detail {

class call_memory {
 public:
  explicit call_memory(call_record& record)
      : record_(record), call_(record.call), budget_(*call_.context.shared->budget) {
    if (record.capture.now == capture::state::active && call_.at != nullptr)
      graph_ = &call_.context.graphs.of(record.capture, call_.stream, call_.context.shared->budget);
    if (!record.capture && !call_.has_foreign_stream) own_ = &call_.context.memory.of(call_.stream);
  }

  /// Null unless the call is being captured.
  [[nodiscard]] graph_resources* graph() const { return graph_; }
  /// Null if the context's memory cannot serve this call.
  [[nodiscard]] workspace* for_snapshots() const { return own_ != nullptr ? &own_->for_snapshots : nullptr; }

  [[nodiscard]] memory_span span() const {
    if (call_.lent_workspace) return *call_.lent_workspace;
    return graph_ != nullptr ? graph_->span() : own_ != nullptr ? own_->for_plans.span() : memory_span{};
  }

  /// The most that it could grow to now.
  [[nodiscard]] CONVGUARD_COLD std::size_t room(headroom margin) const {
    if (!can_grow()) return span().bytes;
    return graph_ != nullptr ? graph_->room(margin) : own_->for_plans.room(margin);
  }

  /// Takes only memory that is free already.
  std::optional<shortage> grow(std::size_t bytes, headroom margin) {
    if (bytes <= span().bytes) return std::nullopt;
    if (!can_grow()) return shortage{own_step("allocate", {"the workspace is lent"}), shortage::source::cap};
    return graph_ != nullptr ? graph_->grow(bytes, margin, call_.context.memory.largest_workspace())
                             : own_->for_plans.grow(bytes, margin);
  }

  /// Grows to the plan's workspace, making room if it has to. False if that does not help.
  CONVGUARD_COLD bool obtain(const plan& needy, headroom margin) {
    const std::size_t before = span().bytes;
    const std::optional<shortage::source> refused_by = try_for(needy, margin);
    if (!refused_by) return true;
    // A refusal that was only worked out has already counted the block that grows, and the pool.
    const std::size_t growing = graph_ == nullptr ? before : 0;
    if (refused_by == shortage::source::allocation || call_.context.memory.total_bytes() > growing) {
      log_trim();
      if (!try_for(needy, margin)) return true;
    }
    if (record_.symptom.allocation_failed && !call_.context.settings().reclaim_hooks.empty()) {
      reclaim(needy.workspace_bytes());
      if (!try_for(needy, margin)) return true;
    }
    grow(before, headroom::use);  // the other plans of this stream count on it
    return false;
  }

  /// For cuDNN's and CUDA's own needs.
  void make_room() {
    log_trim();
    reclaim(0);
  }

  /// Gives the context's memory back to the device, and returns how much went. Graphs keep theirs.
  CONVGUARD_COLD std::size_t trim() {
    const std::size_t before = budget_.usage().reserved_bytes;
    if (own_ != nullptr) {
      own_->for_plans.release();
      own_->for_snapshots.release();
      CONVGUARD_DETAIL_RETRIED(cudaStreamSynchronize(explicit_stream(call_.stream)));
    }
    call_.context.memory.release_all_but(own_);
    call_.context.graphs.collect();
    budget_.source().trim();
    return before - std::min(before, budget_.usage().reserved_bytes);
  }

 private:
  [[nodiscard]] bool can_grow() const {
    return !call_.lent_workspace && (graph_ != nullptr || own_ != nullptr);
  }

  CONVGUARD_COLD void log_trim() {
    record_.log().push_back(own_step("trim", {"gave back ", format_bytes(trim())}));
  }
  void reclaim(std::size_t bytes) {
    run_hooks(call_.context.settings().reclaim_hooks, bytes + budget_.headroom_bytes(), record_.log());
  }

  /// What refused, if anything did.
  CONVGUARD_COLD std::optional<shortage::source> try_for(const plan& needy, headroom margin) {
    std::optional<shortage> refused = grow(needy.workspace_bytes(), margin);
    if (!refused) return std::nullopt;
    refused->refusal.engine = needy.info().engine;
    refused->refusal.rung = rung_name(needy.recipe());
    record_.log().push_back(refused->refusal);
    record_.symptom.allocation_failed = refused->by != shortage::source::cap;
    record_.require_live_context();
    return refused->by;
  }

  call_record& record_;
  const call& call_;
  memory_budget& budget_;
  graph_resources* graph_ = nullptr;
  stream_memory* own_ = nullptr;
};

}  // namespace convguard::detail
