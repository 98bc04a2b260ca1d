// Gets an entry a plan and the memory to run it in, settling for less each time that memory is refused.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <convguard/detail/execution/decision.hpp>
#include <convguard/detail/execution/recall.hpp>

namespace convguard::detail {

/// Lives for one call.
class plan_acquirer {
 public:
  plan_acquirer(stream_state& on, plan_entry& entry, const problem& valid, call_record& call,
                tries_so_far& tried)
      : on_(on), entry_(entry), p_(valid), call_(call), tried_(tried) {}

  /// Whether an allocation, a plan or a launch has failed in this call.
  [[nodiscard]] bool met_failure() const { return met_failure_; }
  [[nodiscard]] bool has_new_plan() const { return has_new_plan_; }

  /// Made on first use, since most calls that come here need no search.
  ladder& search() {
    if (!ladder_) {
      call_.require_live_context();
      known_ = on_.shared->learned.recall(p_);
      ladder_ = std::make_unique<ladder>(p_, on_.rules(), call_.log());
      const std::vector<engine_ban>& more = entry_.bans_until_memory_returns;
      std::vector<engine_ban>& bans = ladder_->engines.bans = known_.bans;
      bans.insert(bans.end(), more.begin(), more.end());
      has_older_bans_ = !bans.empty();
      ladder_->engines.puts_off_compiling = !compiles_now_ && puts_off_compiling(known_, on_.policy);
      if (!more.empty()) wanted_bytes_ = wanted_bytes_.value_or(0);
    }
    return *ladder_;
  }

  /// The last rung. If memory is all that keeps an engine from serving, the entry looks again now and then.
  void adopt_builtin() {
    selection own{search().builtin()};
    own.why_slow = evident_slowness(*own.plan, p_);
    adopt(std::move(own));
  }

  void rebuild_inherited() {
    selection same = std::exchange(entry_.inherited, {});
    if (!same.plan) return;
    try {
      same.plan = ladder(p_, on_.rules(), call_.log()).rebuild(same.plan->to_choice(), on_.limit());
    } catch (const call_failure&) {
      return;  // a search will find one
    }
    if (!same.plan) return;
    install(std::move(same));
  }

  /// False when no rung with an engine is left. Once cuDNN is at fault, only the present plan counts.
  bool secure() {
    while (entry_.plan() || (!on_.cudnn_fault && choose())) {
      const std::size_t bytes = entry_.plan()->workspace_bytes();
      if (on_.has_memory_for(*entry_.plan()) || obtain(bytes)) return true;
      wanted_bytes_ = wanted_bytes_.value_or(bytes);
      ceiling_ = std::min(bytes - 1, on_.memory.room(margin_));
      entry_.drop();
    }
    return false;
  }

  /// In the workspace as it is, and with no wait, as a capture demands.
  void secure_in_capture() {
    const relaxed_capture_scope relaxed;
    known_ = on_.shared->learned.recall(p_);
    ladder rungs(p_, on_.rules(), call_.log());
    rungs.engines.bans = known_.bans;
    const std::size_t room = std::min(on_.limit(), on_.memory.size());
    selection found{on_.cudnn_fault ? nullptr : rungs.best(room)};
    if (!found.plan) found.plan = rungs.builtin();
    found.why_slow = why_slow(rungs, *found.plan, p_, room, false);
    install(std::move(found));
  }

  /// After the entry's plan has failed. `sub_problem` tells whose engine, if that is known; otherwise all are
  /// meant.
  void apply(plan_change change, std::optional<std::size_t> sub_problem) {
    met_failure_ = true;
    if (change == plan_change::none) return;
    const plan& failed = *entry_.plan();
    if (change == plan_change::steps_on_cpu) search().keep_steps_on_cpu();
    for (std::size_t i = 0; change != plan_change::steps_on_cpu && i < failed.sub_problems().size(); ++i) {
      if (sub_problem.value_or(i) != i) continue;
      const engine_ban ban{failed.engine(i).number(), failed.sub_problems()[i],
                           change == plan_change::ban_for_wrong_results};
      search().engines.bans.push_back(ban);
      if (change == plan_change::ban_until_memory_returns) {
        entry_.bans_until_memory_returns.push_back(ban);
        wanted_bytes_ = wanted_bytes_.value_or(failed.workspace_bytes());
      } else {
        on_.shared->learned.update(p_, [&](choice_record& known) {
          known.bans.push_back(ban);
          known.best.reset();
        });
      }
    }
    entry_.drop();
  }

  /// When no rung is left, engines that failed to launch get another try, unless they failed in this very
  /// call and failures `persist`. False if that changes nothing.
  bool lift_bans(bool persist) {
    const auto lift = [](std::vector<engine_ban>& bans) {
      const auto liftable =
          std::remove_if(bans.begin(), bans.end(), [](const engine_ban& b) { return !b.wrong_results; });
      const bool any = liftable != bans.end();
      bans.erase(liftable, bans.end());
      return any;
    };
    std::vector<engine_ban>& bans = search().engines.bans;
    if ((!std::exchange(has_older_bans_, false) && persist) || !lift(bans)) return false;
    entry_.bans_until_memory_returns.clear();
    on_.shared->learned.update(p_, [&](choice_record& known) { lift(known.bans); });
    return true;
  }

  /// Replaces a degraded plan if the best one fits again, has become worth compiling, or has twice the room.
  /// It only takes memory that is free already: no trimming, and no hooks. True if the reason is that memory
  /// came back.
  bool improve() {
    upgrade_backoff& upgrade = entry_.upgrade;
    compiles_now_ = std::exchange(upgrade.awaits_compiling, false);
    upgrade.wait();
    if (!entry_.bans_until_memory_returns.empty() && check_device().memory_is_tight) return false;
    if (on_.memory.grow(upgrade.wanted_bytes, headroom::keep)) {
      const std::size_t room = on_.memory.room(headroom::keep);
      if (room >= upgrade.wanted_bytes || room / 2 <= upgrade.room_bytes) return false;
      wanted_bytes_ = upgrade.wanted_bytes;
      ceiling_ = room;
    }
    entry_.bans_until_memory_returns.clear();
    selection better = select();
    if (!better.plan) return false;
    const plan_info found = better.plan->info();
    const plan_info& present = entry_.info();
    if (found.engine == present.engine && found.rung == present.rung && found.slices == present.slices) {
      if (!wanted_bytes_) upgrade = {};
      met_failure_ = false;
      return false;
    }
    adopt(std::move(better));
    return !compiles_now_;
  }

  /// Shares the choice of a plan that this call made or verified. A degraded plan waits for its upgrade
  /// instead.
  void remember(bool verified_now) {
    if (has_new_plan_) note_terms();
    if (wanted_bytes_) {
      entry_.upgrade.wanted_bytes = *wanted_bytes_;
      entry_.upgrade.room_bytes = ceiling_;
      return entry_.upgrade.wait();
    }
    if (chose_) entry_.upgrade = {};
    if (entry_.plan()->recipe().builtin) return;
    if (!chose_ && !verified_now) return;
    known_choice made{{},
                      on_.limit(),
                      numerics_of(on_.policy),
                      entry_.verified(),
                      entry_.was_tuned(),
                      entry_.info().why_slow};
    try {
      made.how = entry_.plan()->to_choice();
    } catch (const call_failure&) {
      return;  // a sibling will search for itself
    }
    if (chose_ && !entry_.info().cached && search().engines.puts_off_compiling) {
      // By then the slower engine has lost about as much time as compiling takes.
      constexpr double fewest = 16, most = 100'000;
      const double calls =
          std::clamp(cost::compile_seconds / entry_.plan()->estimated_seconds(), fewest, most);
      entry_.upgrade.put_off_compiling(static_cast<std::uint32_t>(calls));
    }
    const bool is_final = !entry_.upgrade.pending();
    const auto& store = on_.settings().cache;
    if (store && chose_ && is_final && !entry_.info().cached)
      store->keep(request(on_.limit()), made.how, made.tuned);
    const bool compiled = entry_.info().runtime_compiled;
    on_.shared->learned.update(p_, [&](choice_record& known) {
      known.compiles_each_size = known.compiles_each_size || (compiled && !has_cached_kernel(made.how));
      if (made.tuned || made.verified || compiled) known.share(made);
      if (is_final) known.best = std::move(made);
    });
  }

 private:
  /// A plan that no lack of room has shaped is the best for any workspace that it fits. Any other will do for
  /// a slightly larger one.
  void note_terms() {
    const std::size_t limit = on_.limit();
    const auto was_too_large = [limit](const attempt& a) { return a.workspace_bytes > limit; };
    const bool is_best = entry_.info().cached
                             ? entry_.info().why_slow.empty() && !entry_.was_tuned()
                             : std::none_of(call_.log().begin(), call_.log().end(), was_too_large);
    entry_.terms = {numerics_of(on_.policy), wanted_bytes_ ? limit : entry_.plan()->workspace_bytes(),
                    is_best && !wanted_bytes_ ? unlimited : limit + std::min(limit / 4, unlimited - limit)};
  }

  plan_request request(std::size_t limit) { return {on_, p_, search(), limit, call_}; }

  selection select() {
    const plan_request asked = request(std::min(on_.limit(), ceiling_));
    if (selection known = met_failure_ ? selection{} : recall(asked, known_); known.plan) return known;
    selection found;
    if (tunes(on_) && !wanted_bytes_ && !search().engines.puts_off_compiling)
      found.plan = on_.settings().tuning->fastest(asked);
    found.tuned = found.was_tuned = found.plan != nullptr;
    if (!found.tuned) found.plan = search().best(asked.limit);
    if (found.plan) found.why_slow = why_slow(search(), *found.plan, p_, asked.limit, found.tuned);
    if (found.tuned) return found;
    met_failure_ = met_failure_ || search().engines.seen().last_fault;
    if (planning_lacked_memory()) wanted_bytes_ = wanted_bytes_.value_or(0);
    return found;
  }

  /// cuDNN loads kernels while it builds a plan, and that takes device memory.
  bool planning_lacked_memory() {
    const std::optional<call_failure>& fault = search().engines.seen().last_fault;
    return fault && call_.require_live_context().explains(*fault);
  }

  bool choose() {
    const std::optional<std::size_t> wanted_before = wanted_bytes_;
    selection found = select();
    if (planning_lacked_memory() && !std::exchange(tried_.made_room, true)) {
      call_.make_room();
      search().engines.forget_failures();
      wanted_bytes_ = wanted_before;
      found = select();
    }
    if (!found.plan && ceiling_ != unlimited && margin_ == headroom::keep) {
      // The headroom is a precaution, and no reason to fail.
      margin_ = headroom::use;
      ceiling_ = on_.memory.room(margin_);
      found = select();
    }
    if (!found.plan) return false;
    adopt(std::move(found));
    return true;
  }

  void adopt(selection found) {
    try {
      if (on_.policy.verify && !found.verified && !known_.nearby.empty())
        found.verified = known_.has_verified(found.plan->to_choice());
    } catch (const call_failure&) {  // NOLINT(bugprone-empty-catch): it is then verified again
    }
    install(std::move(found));
    chose_ = true;
  }

  void install(selection found) {
    entry_.adopt(std::move(found));
    has_new_plan_ = true;
    ++on_.counts.plans_built;
  }

  bool obtain(std::size_t bytes) {
    const std::optional<shortage::source> refused_by = try_grow(bytes);
    if (!refused_by) return true;
    met_failure_ = true;
    const std::size_t before = on_.memory.size();
    // A refusal that was only worked out has already counted our own workspace and pool.
    if (refused_by == shortage::source::allocation || on_.snapshots.size() > 0) {
      call_.trim();
      if (!try_grow(bytes)) return true;
    }
    if (call_.signs.allocation_failed && !on_.settings().reclaim_hooks.empty()) {
      call_.reclaim(bytes);
      if (!try_grow(bytes)) return true;
    }
    on_.memory.grow(before, headroom::use);  // the other plans of this stream count on it
    return false;
  }

  /// What refused, if anything did.
  std::optional<shortage::source> try_grow(std::size_t bytes) {
    std::optional<shortage> refused = on_.memory.grow(bytes, margin_);
    if (!refused) return std::nullopt;
    refused->refusal.engine = entry_.info().engine;
    refused->refusal.rung = entry_.info().rung;
    call_.log().push_back(refused->refusal);
    call_.signs.allocation_failed = refused->by != shortage::source::cap;
    call_.require_live_context();
    return refused->by;
  }

  stream_state& on_;
  plan_entry& entry_;
  const problem& p_;
  call_record& call_;
  tries_so_far& tried_;
  std::unique_ptr<ladder> ladder_;
  choice_record known_;
  bool met_failure_ = false;
  bool chose_ = false;
  bool has_new_plan_ = false;
  bool compiles_now_ = false;
  bool has_older_bans_ = false;
  std::optional<std::size_t>
      wanted_bytes_;  // of the best plan, if the entry's is degraded for lack of memory
  std::size_t ceiling_ = unlimited;
  headroom margin_ = headroom::keep;
};

}  // namespace convguard::detail
