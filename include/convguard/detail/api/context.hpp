// Defines what <convguard/context.hpp> declares.
#pragma once

#include <algorithm>

#include <convguard/context.hpp>
#include <convguard/detail/execution/call_memory.hpp>
#include <convguard/detail/execution/enter.hpp>
#include <convguard/detail/execution/plan_finder.hpp>
#include <convguard/detail/execution/settings.hpp>

namespace convguard {
namespace detail {

CONVGUARD_DETAIL_API std::shared_ptr<context_state> state_of(const context& gpu) {
  return require_state(gpu.state_);
}

/// Runs `work` on the record of a call that has to wait for the context's stream.
template <class Work>
auto waiting_call(const context& gpu, Work work) {
  return enter(*state_of(gpu), {}, [&](const call& c) {
    call_record record(c, nullptr);
    record.require_no_capture("wait for it", "make this call before or after the capture");
    return record.run([&] { return work(record); });
  });
}

}  // namespace detail

CONVGUARD_DETAIL_API context::context(const options& settings)
    : state_(detail::open_context(detail::diagnosed([&] { return detail::effective(settings); }),
                                  settings.host, nullptr)) {}

CONVGUARD_DETAIL_API context context::sibling(const host_resources& host) const {
  const std::shared_ptr<detail::shared_state> shared = detail::state_of(*this)->shared;
  return context(detail::open_context(shared->settings, host, shared));
}

CONVGUARD_DETAIL_API int context::device() const { return detail::state_of(*this)->shared->device; }
CONVGUARD_DETAIL_API cudaStream_t context::stream() const {
  return detail::diagnosed([this] { return detail::state_of(*this)->current_stream(); });
}
CONVGUARD_DETAIL_API cudnnHandle_t context::handle() const {
  detail::context_state& state = *detail::require_state(state_);
  if (state.handle_is_private.exchange(false) && state.handle_is_elsewhere) {
    detail::diagnosed([&] { detail::set_stream(state.handle, state.stream); });
    state.handle_is_elsewhere = false;
  }
  return state.handle;
}
CONVGUARD_DETAIL_API counters context::counters() const {
  convguard::counters own;
  detail::state_of(*this)->counts.add_to(own);
  return own;
}
CONVGUARD_DETAIL_API counters context::total_counters() const {
  return detail::state_of(*this)->shared->counts.sum();
}
CONVGUARD_DETAIL_API memory_usage context::memory() const {
  return detail::state_of(*this)->shared->budget->usage();
}

CONVGUARD_DETAIL_API plan_info context::plan(const problem& p) const {
  return detail::enter(*detail::state_of(*this), {&p},
                       [&](const detail::call& c) { return detail::dry_run(c, p); });
}

CONVGUARD_DETAIL_API std::size_t context::largest_workspace(const std::vector<problem>& problems,
                                                            const call_options& how) const {
  call_options numerics = how;
  numerics.stream.reset();
  numerics.workspace.reset();
  std::size_t largest = 0;
  for (problem p : problems) {
    detail::enter(*detail::state_of(*this), {&p, {}, nullptr, &numerics}, [&](const detail::call& c) {
      largest = std::max(largest, detail::dry_run(c, p).workspace_bytes);
      for (const double beta : {p.beta == 0 ? 1.0 : 0.0, 1.0}) {
        if (std::exchange(p.beta, beta) != beta)
          largest = std::max(largest, detail::dry_run(c, p).workspace_bytes);
      }
    });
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
  detail::waiting_call(*this, [](detail::call_record& record) {
    record.has_launched = record.call.context.output_touched = true;
    CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(detail::explicit_stream(record.call.stream))).check();
  });
}

CONVGUARD_DETAIL_API std::size_t context::trim() {
  return detail::waiting_call(*this,
                              [](detail::call_record& record) { return detail::call_memory(record).trim(); });
}

}  // namespace convguard
