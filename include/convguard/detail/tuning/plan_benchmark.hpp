// Finds the fastest plan for one problem: screens each candidate briefly, the likeliest first, then times the
// best few in turns.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <convguard/detail/execution/ban_engine.hpp>
#include <convguard/detail/execution/call_memory.hpp>
#include <convguard/detail/execution/scratch_tensors.hpp>
#include <convguard/detail/tuning/choice_text.hpp>

namespace convguard::detail {

using banned_engines = std::vector<std::pair<std::int64_t, ban_reason>>;

/// All times are in milliseconds.
class plan_benchmark {
 public:
  /// Each engine that it bans is added to `banned` too.
  plan_benchmark(const plan_request& request, double budget, banned_engines& banned)
      : request_(request),
        record_(request.record),
        p_(canonical(request.what)),
        budget_(budget),
        banned_(banned),
        scratch_(record_.call.context, record_.call.stream, request.what, call_memory(record_).span()) {}

  /// Null, with `why_not_tuned` set, if nothing could be timed. Throws `call_failure` if the clock fails, and
  /// an `error` if the context is lost.
  std::shared_ptr<plan> run(std::shared_ptr<plan> ladders_pick) {
    if (const std::optional<shortage> refused = scratch_.lay_out()) {
      lack(*refused, "its scratch tensors");
      return nullptr;
    }
    for (int tries = 1; ladders_pick; ++tries) {
      constexpr int most_picks = 8;
      const std::size_t before = banned_.size();
      screen(std::move(ladders_pick));
      if (!candidates_.empty()) {
        candidates_[0].is_ladders_pick = true;
        screen_all(candidates_[0].plan->recipe());
        final_rounds();
        while (std::shared_ptr<plan> winner = take_winner()) {
          if (is_right(winner)) return winner;
        }
        candidates_.clear();
        entered_.clear();
      }
      if (banned_.size() > before && tries < most_picks) ladders_pick = request_.search.best(request_.limit);
    }
    return nullptr;
  }

  std::string why_not_tuned;

 private:
  using clock = std::chrono::steady_clock;

  struct candidate {
    std::shared_ptr<detail::plan> plan;
    double time = 0;
    bool is_ladders_pick = false;
    std::vector<double> times;
  };

  static constexpr double never = 1e30;
  static constexpr std::size_t finalists = 5;
  static constexpr double clearly_slower = 1.5;
  static constexpr double about_equal = 1.02;
  static constexpr double tie = 1.005;                   // what a candidate must gain on the ladder's pick
  static constexpr std::size_t workspace_grain = 65536;  // less than this is not worth any time
  static constexpr double share_of_screening = 0.8;      // of the budget

  /// In the order of promise, so that a short budget loses the least.
  void screen_all(const recipe first) {
    constexpr std::size_t leading = 8;
    std::vector<recipe> whole = forms_beside(first);
    if (first.flattened || first.padded) {  // only the estimate has said that these pay
      recipe as_given = first;
      as_given.flattened = as_given.padded = false;
      for (const recipe& form : forms_beside(as_given)) whole.push_back(form);
    }
    if (candidates_[0].plan->info().generic) {
      std::shared_ptr<plan> own = request_.search.builtin(request_.limit);
      if (own->info().kernel != "plain") screen(std::move(own));
    }
    screen_engines(first, leading);
    for (const recipe& form : whole) screen_engines(form, leading);
    // Splitting pays when it brings an engine within the limit. Otherwise it can only help by keeping slices
    // in the card's cache, and the coarsest splits show whether it does.
    for (const recipe& form : whole) {
      const bool limited = first.slices() > 1 || limit_matters(form);
      for (const recipe& split : splits_for_speed(p_, form)) {
        if (limited || (split.slices() == split.batch_slices && split.slices() <= 4))
          screen_engines(split, 2);
      }
    }
    if (!candidates_.empty()) screen_engines(fastest().plan->recipe(), unlimited);
    for (const cudnnBackendHeurMode_t ranking :
         {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const recipe& form : whole) screen_engines(form, unlimited, ranking);
    }
  }

  /// Fused or not, and repacked or not. The other rewrites stay as they are.
  [[nodiscard]] std::vector<recipe> forms_beside(recipe r) const {
    for (const auto cut : all_cuts) r.*cut = 1;
    std::vector<recipe> forms;
    for (const bool repacked : {false, true}) {
      for (const bool unfused : {false, true}) {
        r.repacked = repacked;
        r.unfused = unfused;
        if (unfused ? has_epilogue(p_) : !has_epilogue(p_) || may_fuse(p_, record_.call.policy))
          forms.push_back(r);
      }
    }
    return forms;
  }

  /// Whether one of the engines that cuDNN ranks highest needs more than the limit.
  bool limit_matters(const recipe& form) {
    constexpr std::size_t highest = 4;
    engine_filter filter;
    for (; request_.limit != unlimited && filter.skipped < highest && has_time(); ++filter.skipped) {
      const std::shared_ptr<plan> free = request_.search.plan_for(form, filter, unlimited);
      if (!free) break;
      if (free->workspace_bytes() > request_.limit) return true;
    }
    return false;
  }

  /// For the first `count` engines that serve a recipe.
  void screen_engines(const recipe how, std::size_t count,
                      cudnnBackendHeurMode_t ranking = CUDNN_HEUR_MODE_A) {
    engine_filter filter{ranking};
    while (!how.builtin && filter.skipped < count && has_time()) {
      std::shared_ptr<plan> next = request_.search.plan_for(how, filter, request_.limit);
      if (!next) return;
      const std::size_t before = banned_.size();
      screen(std::move(next));
      filter.skipped = banned_.size() > before ? 0 : filter.skipped + 1;  // a ban shifts the ranks
    }
  }

  /// Whether a candidate as fast as the fastest could still warm up and be timed.
  bool has_time() {
    return spent() + (candidates_.empty() ? 0 : 2 * fastest().time) < share_of_screening * budget_;
  }

  [[nodiscard]] double spent() const {
    return std::chrono::duration<double, std::milli>(clock::now() - start_).count();
  }

  candidate& fastest() {
    return *std::min_element(candidates_.begin(), candidates_.end(),
                             [](const candidate& a, const candidate& b) { return a.time < b.time; });
  }

  void screen(std::shared_ptr<plan> next) {
    std::string name = write_choice(next->to_choice());
    if (std::find(entered_.begin(), entered_.end(), name) != entered_.end()) return;
    entered_.push_back(std::move(name));

    // A first launch also loads the kernel, so it counts only against a plan that is hopeless even so.
    constexpr double longest_load = 250;
    const double to_beat = candidates_.empty() ? never : clearly_slower * fastest().time;
    std::optional<double> time = measure(next, 1);
    if (!std::exchange(has_begun_, true))
      start_ = clock::now();  // loading cuDNN's libraries is not the tuner's time
    if (time && *time < 2 * to_beat + longest_load) time = measure(next, 1);
    if (time && *time < to_beat && launches_for(*time) > 1) time = measure(next, launches_for(*time));
    if (!time) return;
    log(*next, own_step("time", {std::round(*time * 1e4) / 10, " us"}));
    if (*time < to_beat || candidates_.empty()) candidates_.push_back({std::move(next), *time, false, {}});
  }

  /// Enough in a row that the events' own cost, some microseconds, does not blur the time.
  static int launches_for(double time) {
    constexpr double sample = 0.25;
    constexpr int most = 8;
    return time * most > sample ? std::max(1, static_cast<int>(sample / time)) : most;
  }

  /// The best few take turns, so that a clock that ramps up or a busy neighbour affects all alike. The
  /// ladder's pick ran first, on a card that may have been idle, so it always takes part.
  void final_rounds() {
    constexpr int rounds = 5;
    std::stable_sort(candidates_.begin(), candidates_.end(), [](const candidate& a, const candidate& b) {
      return a.is_ladders_pick != b.is_ladders_pick ? a.is_ladders_pick : a.time < b.time;
    });
    candidates_.resize(std::min(candidates_.size(), finalists));
    double round_time = 0;
    for (const candidate& r : candidates_) round_time += r.time * launches_for(r.time);
    for (int left = candidates_.size() > 1 ? rounds : 0; left > 0 && spent() + round_time < budget_; --left) {
      for (candidate& r : candidates_) {
        if (!is_banned(*r.plan)) r.times.push_back(measure(r.plan, launches_for(r.time)).value_or(never));
      }
    }
    for (candidate& r : candidates_) {
      std::sort(r.times.begin(), r.times.end());
      if (!r.times.empty()) r.time = r.times[r.times.size() / 2];
    }
  }

  /// Of the finalists that are about as fast as the fastest, the one with the least workspace. Null if none
  /// is left.
  std::shared_ptr<plan> take_winner() {
    const auto is_out = [this](const candidate& r) {
      return !r.plan || is_banned(*r.plan) || r.time >= never;
    };
    candidates_.erase(std::remove_if(candidates_.begin(), candidates_.end(), is_out), candidates_.end());
    if (candidates_.empty()) return nullptr;
    const auto rank = [longest = about_equal * fastest().time](const candidate& r) {
      return std::tuple(r.time > longest, r.plan->workspace_bytes() / workspace_grain,
                        r.time / (r.is_ladders_pick ? tie : 1));
    };
    const auto is_better = [&](const candidate& a, const candidate& b) { return rank(a) < rank(b); };
    return std::move(std::min_element(candidates_.begin(), candidates_.end(), is_better)->plan);
  }

  /// An engine that skips part of its work is fast, so a winner is the likeliest to be wrong.
  bool is_right(const std::shared_ptr<plan>& winner) {
    if (!prepare(*winner)) return false;
    const std::optional<launch_error> failed = scratch_.verify(winner);
    if (failed) react_to(*winner, *failed);
    return !failed;
  }

  /// The time of each of `launches` in a row; nothing if the plan has no room or fails.
  std::optional<double> measure(const std::shared_ptr<plan>& timed, int launches) try {
    if (!prepare(*timed)) return std::nullopt;
    launcher runs(timed);
    cudaStream_t stream = explicit_stream(record_.call.stream);
    std::optional<launch_error> failed = scratch_.bind(runs);
    CONVGUARD_DETAIL_CUDA(cudaEventRecord(begin_.get(), stream)).check();
    for (int i = 0; i < launches && !failed; ++i) failed = scratch_.launch(runs);
    if (failed) {
      react_to(*timed, *failed);
      return std::nullopt;
    }
    CONVGUARD_DETAIL_CUDA(cudaEventRecord(end_.get(), stream)).check();
    CONVGUARD_DETAIL_CUDA(cudaEventSynchronize(end_.get())).check();
    float milliseconds = 0;
    CONVGUARD_DETAIL_CUDA(cudaEventElapsedTime(&milliseconds, begin_.get(), end_.get())).check();
    return static_cast<double>(milliseconds) / launches;
  } catch (const call_failure& failure) {
    log(*timed, failure.what_failed);  // a kernel's fault shows only now
    throw;
  }

  /// False if the plan has no room, or its kernels do not load.
  bool prepare(plan& p) {
    if (const std::optional<shortage> refused = scratch_.make_room_for(p)) {
      lack(*refused, "a workspace beside its scratch tensors");
      return false;
    }
    const std::optional<call_failure> failure = p.load_kernels();
    if (failure)
      why_not_tuned = concat({failure->what_failed.call, " gave ", failure->what_failed.status_name});
    return !failure && !p.has_failed_check();
  }

  void react_to(const plan& failed, const launch_error& error) {
    const attempt& cause = error.cause.what_failed;
    const bool is_wrong = error.kind == failure_kind::wrong_result;
    if (is_wrong) {
      log_wrong_result(record_, "check", failed, cause.reason);
      why_not_tuned = "the engines that were timed gave wrong results";
    } else {
      log(failed, cause);
      why_not_tuned = concat({cause.call, " gave ", cause.status_name});
      if (record_.require_live_context().explains(error.cause) || !error.sub_problem) return;
    }
    const ban_reason why = is_wrong ? ban_reason::wrong_results : ban_reason::failed_launch;
    ban_engines(record_, request_.what, failed, error.sub_problem, why);
    for (std::size_t i = 0; i < failed.sub_problems().size(); ++i) {
      if (error.sub_problem.value_or(i) == i) banned_.emplace_back(failed.engine(i).number(), why);
    }
  }

  /// A ban covers an engine with any knobs, those that ran well before it too.
  [[nodiscard]] bool is_banned(const plan& p) const {
    return detail::is_banned(record_.call.context.bans, request_.what, p);
  }

  void lack(const shortage& refused, const char* what) {
    record_.log().push_back(refused.refusal);
    why_not_tuned =
        concat({"there is no room for ", what, " (", format_bytes(refused.refusal.workspace_bytes), "; ",
                refused.refusal.reason, ")"});
  }

  void log(const plan& p, attempt step) {
    step.rung = rung_name(p.recipe());
    step.engine = p.sub_problems().empty() ? -1 : p.engine(0).number();
    step.workspace_bytes = p.workspace_bytes();
    record_.log().push_back(std::move(step));
  }

  const plan_request& request_;
  call_record& record_;
  problem p_;
  double budget_;
  banned_engines& banned_;
  clock::time_point start_ = clock::now();
  bool has_begun_ = false;
  std::vector<std::string> entered_;
  std::vector<candidate> candidates_;
  event_owner begin_ = make_event(), end_ = make_event();
  scratch_tensors scratch_;  // last, so that it waits for the stream before any plan goes
};

}  // namespace convguard::detail
