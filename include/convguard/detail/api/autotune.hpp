// Defines what <convguard/autotune.hpp> declares.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <convguard/autotune.hpp>
#include <convguard/detail/tuning/plan_benchmark.hpp>

namespace convguard {
namespace detail {

class timing_tuner final : public tuner {
 public:
  explicit timing_tuner(std::chrono::milliseconds budget) : budget_(budget) {}

  std::unique_ptr<plan> fastest(const plan_request& request) override {
    std::unique_ptr<plan> ladders_pick = request.search.best(request.limit);
    if (!ladders_pick || ladders_pick->sub_problems().empty()) return nullptr;
    std::vector<engine_ban>& bans = request.search.engines.bans;
    const std::size_t old_bans = bans.size();
    std::string why_not_tuned = "no candidate ran";
    std::unique_ptr<plan> winner = run_benchmark(request, std::move(ladders_pick), why_not_tuned);
    if (!winner) {
      // When everything fails the engines are hardly to blame. The real launch will find out what is.
      bans.resize(old_bans);
      request.call.tell(notice_kind::warning, {"this convolution is not tuned: ", why_not_tuned});
    }
    for (std::size_t i = old_bans; i < bans.size(); ++i) {
      request.on.shared->learned.update(request.what,
                                        [&](choice_record& known) { known.bans.push_back(bans[i]); });
      request.call.tell(
          notice_kind::warning,
          {"engine ", bans[i].engine, bans[i].wrong_results ? " gave wrong results" : " failed to launch",
           " while tuning, and is banned"});
    }
    return winner;
  }

 private:
  std::unique_ptr<plan> run_benchmark(const plan_request& request, std::unique_ptr<plan> ladders_pick,
                                      std::string& why_not_tuned) const {
    const last_error_scope clean;
    const bool had_launched = request.call.has_launched;
    std::unique_ptr<plan> winner;
    try {
      // A fault in the work that the caller has queued must not be put down to a candidate.
      CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(explicit_stream(request.on.stream))).check();
      request.call.has_launched = true;
      plan_benchmark benchmark(request, static_cast<double>(budget_.count()));
      winner = benchmark.run(std::move(ladders_pick));
      if (!benchmark.why_not_tuned.empty()) why_not_tuned = benchmark.why_not_tuned;
    } catch (const call_failure& failure) {
      why_not_tuned = concat({failure.what_failed.call, " gave ", failure.what_failed.status_name});
    } catch (const std::bad_alloc&) {
      why_not_tuned = "there is too little CPU memory to check the fastest plan's result";
    }
    request.call.require_live_context();
    request.call.has_launched = had_launched;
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
  return std::make_shared<detail::timing_tuner>(budget_per_problem);
}

}  // namespace convguard
