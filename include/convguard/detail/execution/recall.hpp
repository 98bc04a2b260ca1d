// Getting a plan without a search, from what a context, its siblings or a cache file know.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <convguard/detail/execution/call_record.hpp>
#include <convguard/detail/execution/choice_sources.hpp>
#include <convguard/detail/execution/plan_entry.hpp>
#include <convguard/detail/planning/slow_plan.hpp>

namespace convguard::detail {

/// Timings differ from run to run, and so would the engine, and with it the bits.
inline bool tunes(const stream_state& on) { return on.settings().tuning && !on.policy.deterministic; }

/// A program whose sizes keep changing would otherwise compile for each. Under a deterministic policy, no
/// choice may depend on what came before.
inline bool puts_off_compiling(const choice_record& known, const policy& rules) {
  return known.compiles_each_size && !rules.deterministic && !rules.allow_runtime_compiled;
}

inline bool has_cached_kernel(const choice& how) {
  return !how.engines.empty() && how.engines[0].has_cached_kernel;
}

/// A choice for this very size comes first. Of those for nearby sizes, only the ones that were costly to make
/// are taken over: a search of its own gives any other problem cuDNN's first choice.
inline selection recall(const plan_request& request, const choice_record& known) {
  const options& o = request.on.settings();
  selection found;
  found.cached = true;
  const auto applies = [&](const known_choice& c) {
    return c.limit == request.limit && c.numerics == numerics_of(request.on.policy);
  };
  const auto rebuilds = [&](const choice& how, bool same_size, bool tuned) {
    found.plan = request.search.rebuild(how, request.limit, same_size);
    found.was_tuned = tuned;
    return found.plan != nullptr;
  };
  if (known.best && applies(*known.best) && rebuilds(known.best->how, true, known.best->tuned)) {
    found.verified = known.best->verified;
    found.why_slow = known.best->why_slow;
    return found;
  }
  const std::optional<stored_choice> stored =
      o.cache ? o.cache->recall(request, tunes(request.on)) : std::nullopt;
  const bool takes_nearby = !request.on.policy.deterministic;
  if (!stored || !(stored->same_size || takes_nearby) ||
      !rebuilds(stored->how, stored->same_size, stored->tuned)) {
    for (const known_choice& other : known.nearby) {
      const bool was_costly = other.tuned || (has_cached_kernel(other.how) && !tunes(request.on));
      if (takes_nearby && was_costly && applies(other) && rebuilds(other.how, false, other.tuned)) break;
    }
  }
  if (found.plan && !found.was_tuned) found.why_slow = evident_slowness(*found.plan, request.what);
  return found;
}

}  // namespace convguard::detail
