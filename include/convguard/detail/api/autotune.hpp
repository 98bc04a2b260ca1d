// Defines what <convguard/autotune.hpp> declares.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <convguard/autotune.hpp>
#include <convguard/detail/tuning/plan_benchmark.hpp>

namespace convguard {
namespace detail {

class timing_tuner {
 public:
  explicit timing_tuner(std::chrono::milliseconds budget) : budget_(budget) {}

  std::shared_ptr<plan> operator()(const plan_request& request) const {
    std::shared_ptr<plan> ladders_pick = request.search.best(request.limit);
    if (!ladders_pick || ladders_pick->sub_problems().empty()) return nullptr;
    banned_engines banned;
    std::string why_not_tuned = "no candidate ran";
    std::shared_ptr<plan> winner = run_benchmark(request, std::move(ladders_pick), banned, why_not_tuned);
    if (!winner) {
      // When every launch fails the engines are hardly to blame. The real launch will find out what is.
      if (!banned.empty()) request.record.call.context.bans.lift(request.what);
      request.record.tell(notice_kind::warning, {"this convolution is not tuned: ", why_not_tuned});
    }
    for (const auto& [engine, why] : banned) {
      const bool is_wrong = why == ban_reason::wrong_results;
      if (!winner && !is_wrong) continue;
      request.record.tell(notice_kind::warning,
                          {"engine ", engine, is_wrong ? " gave wrong results" : " failed to launch",
                           " while tuning, and is banned"});
    }
    return winner;
  }

 private:
  std::shared_ptr<plan> run_benchmark(const plan_request& request, std::shared_ptr<plan> ladders_pick,
                                      banned_engines& banned, std::string& why_not_tuned) const {
    const last_error_scope clean;
    const bool had_launched = request.record.has_launched;
    std::shared_ptr<plan> winner;
    try {
      // A fault in the work that the caller has queued must not be put down to a candidate.
      CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(explicit_stream(request.record.call.stream))).check();
      request.record.has_launched = true;
      plan_benchmark benchmark(request, static_cast<double>(budget_.count()), banned);
      winner = benchmark.run(std::move(ladders_pick));
      if (!benchmark.why_not_tuned.empty()) why_not_tuned = benchmark.why_not_tuned;
    } catch (const call_failure& failure) {
      why_not_tuned = concat({failure.what_failed.call, " gave ", failure.what_failed.status_name});
    } catch (const std::bad_alloc&) {
      why_not_tuned = "there is too little CPU memory to check the fastest plan's result";
    }
    request.record.require_live_context();
    request.record.has_launched = had_launched;
    return winner;
  }

  std::chrono::milliseconds budget_;
};

}  // namespace detail

CONVGUARD_DETAIL_API std::shared_ptr<tuner> autotune(std::chrono::milliseconds budget_per_problem) {
  if (budget_per_problem.count() <= 0) {
    detail::refuse(cause::invalid_usage,
                   {"the time budget for tuning is ", budget_per_problem.count(), " ms"},
                   {"make it 1 ms or more, or leave options.tuning unset"});
  }
  return std::make_shared<tuner>(tuner{detail::timing_tuner(budget_per_problem)});
}

}  // namespace convguard
