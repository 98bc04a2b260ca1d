// The search for a plan: goes down the list of rungs, and takes the first that serves.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <convguard/detail/execution/plan.hpp>
#include <convguard/detail/planning/rungs.hpp>
#include <convguard/detail/planning/splits.hpp>

namespace convguard::detail {

/// One search for one valid problem. It allocates no device memory and launches nothing; whoever does, and
/// fails, adds a ban or lowers the limit and asks again.
class ladder {
 public:
  CONVGUARD_COLD ladder(const problem& valid, const planning_rules& rules, std::vector<attempt>& log)
      : engines(rules, log), p_(canonical(valid)), device_(rules.device), policy_(rules.policy) {
    engines.keeps_f32_accuracy = is_half(input_type(p_)) && !is_half(p_.output().type);
  }

  selector engines;

  /// For when a kernel of ours keeps failing to launch.
  void keep_steps_on_cpu() { steps_on_cpu_ = true; }

  /// The plan of the highest rung with an engine that needs at most `limit`, or null.
  CONVGUARD_COLD std::unique_ptr<plan> best(std::size_t limit) {
    why_not unpacked = why_not::no_engine;
    for (const rung& r : rungs_for(p_, policy_)) {
      found tried = r.cuts == cuts::for_speed ? fewest_slices(r, limit, unpacked) : any_slices(r, limit);
      if (tried.plan) return std::move(tried.plan);
      unpacked = r.form.repacked ? why_not::no_engine : tried.reason;
    }
    return nullptr;
  }

  /// The last rung, which serves every problem and calls no cuDNN.
  CONVGUARD_COLD std::unique_ptr<plan> builtin() {
    recipe how;
    how.builtin = true;
    return std::make_unique<plan>(how, rewriter::apply(p_, how).value(), plan::engines{}, device_,
                                  steps_on_cpu_);
  }

  /// The plan for one recipe, or null if it does not serve within `limit`.
  CONVGUARD_COLD std::unique_ptr<plan> plan_for(const recipe& how, const engine_filter& filter,
                                                std::size_t limit) {
    return try_recipe(how, filter, limit, false).plan;
  }

  /// The plan for a stored choice, or null if that no longer applies, is allowed, fits or builds.
  CONVGUARD_COLD std::unique_ptr<plan> rebuild(const choice& stored, std::size_t limit) {
    const recipe& how = stored.recipe;
    std::int64_t slices = 1;
    for (const auto cut : all_cuts) {
      if (how.*cut < 1 || how.*cut > most_slices / slices) return nullptr;
      slices *= how.*cut;
    }
    if (how.widened && !is_half(input_type(p_))) return nullptr;
    std::optional<schedule> steps = rewriter::apply(p_, how);
    if (!steps || steps->scratch_bytes > limit || steps->sub_problems.size() != stored.engines.size())
      return nullptr;
    if (has_oversized(*steps) && can_avoid_oversize()) return nullptr;
    plan::engines chosen;
    for (const problem& part : steps->sub_problems) {
      chosen.push_back(engines.recall(part, stored.engines[chosen.size()], limit - steps->scratch_bytes));
      if (!chosen.back()) return nullptr;
    }
    return std::make_unique<plan>(how, std::move(*steps), std::move(chosen), device_, steps_on_cpu_);
  }

  /// The least that any plan needs, within a factor of two, and what the best one needs. Both are `unlimited`
  /// if there is no plan at all.
  CONVGUARD_COLD std::pair<std::size_t, std::size_t> memory_range() {
    std::size_t least = unlimited, of_best = unlimited;
    while (least > 0) {
      const std::unique_ptr<plan> smaller = best(least == unlimited ? unlimited : least / 2);
      if (!smaller) break;
      least = smaller->workspace_bytes();
      if (of_best == unlimited) of_best = least;
    }
    return {least, of_best};
  }

 private:
  struct found {
    std::unique_ptr<detail::plan> plan;
    why_not reason = why_not::no_engine;
  };

  /// Splits only where size is the obstacle. Repacking may change nothing in the whole and yet help its
  /// slices, so `unpacked` tells how the whole fared without it.
  CONVGUARD_COLD found fewest_slices(rung r, std::size_t limit, why_not unpacked) {
    if (r.engines != preference::any) {
      const bool tensor_core =
          first_choice_has_tensor_cores(r.form) == (r.engines == preference::like_first_choice);
      r.filter.kind = tensor_core ? engine_class::tensor_core : engine_class::other;
    }
    found whole = try_recipe(r.form, r.filter, limit, false);
    if (whole.reason == why_not::changes_nothing) whole.reason = unpacked;
    if (whole.plan || (whole.reason == why_not::no_engine && !is_large(p_))) return whole;
    const std::vector<recipe> splits = splits_for_speed(p_, r.form);
    for (const recipe& how : splits) {
      if (found split = try_recipe(how, r.filter, limit, false); split.plan) return split;
    }
    if (!splits.empty())
      engines.note({rung_name(r.form)}, "no split that is worth making fits this class of engine");
    return whole;
  }

  CONVGUARD_COLD found any_slices(rung r, std::size_t limit) {
    // An engine that compiles at run time costs half a second: too much to try them all where others exist
    // and fail.
    const bool others_failed = !engines.bans.empty() && engines.seen().precompiled;
    if (r.filter.forgiving ? engines.bans.empty() : r.filter.runtime_compiled && others_failed) return {};
    r.filter.runtime_compiled = r.filter.runtime_compiled && !others_failed;
    if (r.cuts == cuts::single_samples)
      r.form.batch_slices = std::clamp<std::int64_t>(p_.x.shape[0], 1, most_slices);
    bool too_large = false;
    for (const recipe& how : r.cuts == cuts::any ? all_splits(p_, r.form) : std::vector{r.form}) {
      // The last cuts of the list only make a halo smaller, so they are for when size is the obstacle.
      if ((how.cross_slices > 1 || how.phases > 1) && !too_large) break;
      for (const cudnnBackendHeurMode_t ranking : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
        r.filter.ranking = ranking;
        found split = try_recipe(how, r.filter, limit, true);
        if (split.plan) return split;
        too_large = too_large || split.reason == why_not::too_large;
      }
    }
    return {};
  }

  /// Of what cuDNN would pick if neither strides, alignment nor size stood in its way.
  CONVGUARD_COLD bool first_choice_has_tensor_cores(recipe form) {
    form.repacked = true;
    for (const recipe& how : splits_of(p_, form, 1)) {
      const std::optional<schedule> steps = rewriter::apply(p_, how);
      if (steps && !steps->sub_problems.empty() && !is_large(steps->sub_problems[0]))
        return engines.first_allowed_has_tensor_cores(steps->sub_problems[0], {rung_name(form), true});
    }
    return true;
  }

  /// Whether some cut leaves no tensor oversized. If so, no oversized one is ever launched.
  CONVGUARD_COLD bool can_avoid_oversize() {
    if (!can_avoid_oversize_) {
      recipe form;
      form.repacked = form.unfused = true;
      const std::vector<recipe> splits = all_splits(p_, form);
      can_avoid_oversize_ = std::any_of(splits.begin(), splits.end(), [this](const recipe& how) {
        const std::optional<schedule> steps = rewriter::apply(p_, how);
        return steps && !has_oversized(*steps);
      });
    }
    return *can_avoid_oversize_;
  }

  CONVGUARD_COLD found try_recipe(const recipe& how, const engine_filter& filter, std::size_t limit,
                                  bool as_last_resort) {
    std::optional<schedule> steps = rewriter::apply(p_, how);
    if (!steps || (how.repacked && !steps->copies)) return {nullptr, why_not::changes_nothing};
    const log_context where{rung_name(how), how.slices() > 1};
    const bool oversized = has_oversized(*steps) && (!as_last_resort || can_avoid_oversize());
    if (oversized || steps->scratch_bytes > limit) {
      engines.note(where, oversized ? "a tensor spans 2^32 bytes or more" : "its copies do not fit", -1,
                   steps->scratch_bytes);
      return {nullptr, why_not::too_large};
    }
    plan::engines chosen;
    for (const problem& part : steps->sub_problems) {
      picked_engine picked = engines.pick(part, filter, limit - steps->scratch_bytes, where);
      if (!picked.engine) return {nullptr, picked.reason};
      chosen.push_back(std::move(picked.engine));
    }
    return {std::make_unique<plan>(how, std::move(*steps), std::move(chosen), device_, steps_on_cpu_)};
  }

  problem p_;
  const target& device_;
  const policy& policy_;
  bool steps_on_cpu_ = false;
  std::optional<bool> can_avoid_oversize_;
};

}  // namespace convguard::detail
