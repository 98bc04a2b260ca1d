// Defines what <convguard/context.hpp> declares.
#pragma once

#include <algorithm>

#include <convguard/context.hpp>
#include <convguard/detail/execution/context_state.hpp>
#include <convguard/detail/execution/dry_run.hpp>
#include <convguard/detail/execution/enter.hpp>
#include <convguard/detail/execution/settings.hpp>

namespace convguard {

CONVGUARD_DETAIL_API detail::context_state& detail::state_of(const context& gpu) {
  return require_state(gpu.state_);
}

CONVGUARD_DETAIL_API std::shared_ptr<detail::context_state> context::open(const options& wishes,
                                                                          detail::null_stream null) {
  const detail::effective_options settings = detail::diagnosed([&] { return detail::effective(wishes); });
  return detail::open_or_explain(settings, wishes.host, null, nullptr);
}

CONVGUARD_DETAIL_API std::shared_ptr<detail::context_state> context::open_sibling(
    const host_resources& host, detail::null_stream null) const {
  const std::shared_ptr<detail::shared_state> shared = detail::state_of(*this).on->shared;
  return detail::open_or_explain(shared->settings, host, null, shared);
}

CONVGUARD_DETAIL_API int context::device() const { return detail::state_of(*this).on->shared->device; }
CONVGUARD_DETAIL_API cudaStream_t context::stream() const { return detail::state_of(*this).on->stream; }
CONVGUARD_DETAIL_API cudnnHandle_t context::handle() const {
  detail::stream_state& on = *detail::state_of(*this).on;
  if (on.handle_is_private.exchange(false) && on.handle_is_elsewhere)
    detail::diagnosed([&] { on.move_handle(); });
  return on.handle.get();
}
CONVGUARD_DETAIL_API counters context::counters() const {
  convguard::counters own;
  detail::state_of(*this).on->counts.add_to(own);
  return own;
}
CONVGUARD_DETAIL_API counters context::total_counters() const {
  return detail::state_of(*this).on->shared->counts.sum();
}
CONVGUARD_DETAIL_API memory_usage context::memory() const {
  return detail::state_of(*this).on->shared->budget.usage();
}

CONVGUARD_DETAIL_API plan_info context::plan(const problem& p) const {
  return detail::enter(detail::state_of(*this), &p, {},
                       [&](detail::stream_state& on) { return detail::dry_run_on(on, p); });
}

CONVGUARD_DETAIL_API std::size_t context::largest_workspace(const std::vector<problem>& problems,
                                                            const call_options& how) const {
  call_options numerics = how;
  numerics.stream.reset();
  numerics.workspace.reset();
  std::size_t largest = 0;
  for (problem p : problems) {
    const auto measure = [&](detail::stream_state& on) {
      largest = std::max(largest, detail::dry_run_on(on, p).workspace_bytes);
      for (const double beta : {p.beta == 0 ? 1.0 : 0.0, 1.0}) {
        if (std::exchange(p.beta, beta) != beta)
          largest = std::max(largest, detail::dry_run_on(on, p).workspace_bytes);
      }
    };
    detail::enter(detail::state_of(*this), &p, {}, measure, &numerics);
  }
  return largest;
}

CONVGUARD_DETAIL_API std::size_t context::largest_workspace(const std::vector<problem>& problems) const {
  return largest_workspace(problems, {});
}

CONVGUARD_DETAIL_API std::size_t context::largest_workspace(const problem& p, std::int64_t first,
                                                            std::int64_t last) const {
  if (first > last)
    detail::invalid({"the batch range is ", first, " to ", last}, {"give the smaller size first"});
  std::size_t largest = 0;
  for (std::int64_t n = first; n <= last; ++n)
    largest = std::max(largest, largest_workspace({with_batch(p, n)}));
  return largest;
}

CONVGUARD_DETAIL_API void context::synchronize() const {
  detail::enter(detail::state_of(*this), nullptr, {}, [](detail::stream_state& on) {
    detail::call_record call(on, nullptr, {});
    call.require_can_wait();
    const detail::relaxed_capture_scope relaxed;
    call.has_launched = on.output_touched = true;
    const detail::cuda_result waited =
        CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(detail::explicit_stream(on.stream)));
    if (!waited.ok()) call.give_up(waited.failure());
  });
}

CONVGUARD_DETAIL_API std::size_t context::trim() {
  return detail::enter(detail::state_of(*this), nullptr, {}, [](detail::stream_state& on) {
    detail::call_record(on, nullptr, {}).require_can_wait();
    const detail::relaxed_capture_scope relaxed;
    return on.trim();
  });
}

}  // namespace convguard
