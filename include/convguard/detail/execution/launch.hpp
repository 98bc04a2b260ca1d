// The fast path: a few comparisons, then cuDNN's launch. All else is `recovery`.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include <convguard/detail/execution/context_state.hpp>
#include <convguard/detail/execution/enter.hpp>
#include <convguard/detail/execution/recovery.hpp>

namespace convguard::detail {

inline void check_addresses(stream_state& on, plan_entry& entry, const problem& p, const addresses& at) {
  const role written = output_role(p.direction);
  const std::uintptr_t begin = address_of(at[index(written)]);
  const std::uintptr_t end = begin + entry.spans[index(written)];
  for (const role r : all_roles) {
    const std::size_t i = index(r);
    if (entry.spans[i] == 0) {
      if (at[i] != nullptr && find_tensor(p, r) == nullptr) {
        invalid({argument_name(p, r), " was passed, but the problem has none"},
                {"name it in the problem's epilogue"});
      }
      continue;
    }
    if (at[i] == nullptr || !on.pointers.reachable(at[i]))
      require_device_pointer(on, argument_name(p, r), at[i]);
    const bool meets_output = address_of(at[i]) < end && begin < address_of(at[i]) + entry.spans[i];
    if (meets_output && r != written && !(r == role::residual && p.residual_is_output)) {
      validate_apart(argument_name(p, written), p.output(), at[index(written)], argument_name(p, r),
                     *find_tensor(p, r), at[i]);
    }
  }
  entry.checked = at;
}

/// Whether the last launch can be repeated: the workspace that it names must still be there.
inline bool can_repeat(const bound_launch& last, const workspace& memory) {
  return last.pack != nullptr &&
         (last.memory_bytes == 0 || (memory.data() == last.memory && memory.size() >= last.memory_bytes));
}

inline void recover(stream_state& on, plan_entry& entry, const problem& p, const addresses& at,
                    std::string_view label, bool upgrade_due, const call_failure* failed) {
  entry.bound = {};
  recovery(on, entry, p, &at, label).run(upgrade_due, failed);
}

/// Inside `enter`. The addresses must be at least as aligned as the problem says.
inline void launch(stream_state& on, plan_entry& entry, const problem& p, const addresses& at,
                   std::string_view label) {
  const bool moved = !same(at, entry.checked);
  const bool steady = entry.state() == plan_state::steady;
  if (moved || !steady) {
    entry.bound = {};
    check_addresses(on, entry, p, at);
  }
  const bool upgrade_due = entry.upgrade.due();
  const bool repeats = can_repeat(entry.bound, on.memory);
  // A graph goes on using the plan and the workspace, so a captured launch has to keep both.
  if (!steady || upgrade_due || !(repeats || on.has_memory_for(*entry.plan())) ||
      (on.can_capture() && is_capturing(on.stream))) {
    return recover(on, entry, p, at, label, upgrade_due, nullptr);
  }
  on.output_touched = true;
  std::unique_ptr<call_failure> failed;
  try {
    if (repeats) {
      const cudnnStatus_t status =
          cudnnBackendExecute(on.handle.get(), entry.bound.engine_plan, entry.bound.pack);
      if (status != CUDNN_STATUS_SUCCESS) entry.plan()->fail_bound_launch(status);
    } else {
      entry.bound = {};
      entry.plan()->launch(on.handle.get(), on.stream, at, on.memory.data());
      if (!moved) entry.bound = entry.plan()->last_launch();
    }
    ++on.counts.convolutions;
    return;
  } catch (const call_failure& failure) {
    on.output_touched = entry.plan()->touched_output(failure);
    failed = std::make_unique<call_failure>(failure);
  }
  recover(on, entry, p, at, label, false, failed.get());
}

/// Whether a plan for `p` can run at these addresses.
inline bool suits(const problem& p, const addresses& at) {
  const auto aligned = [&at](const tensor_desc& t, role r) {
    return (address_of(at[index(r)]) & (t.alignment - 1)) == 0;
  };
  if (!aligned(p.x, role::x) || !aligned(p.w, role::w) || !aligned(p.y, role::y)) return false;
  if (p.bias && !aligned(*p.bias, role::bias)) return false;
  if (p.scale && !aligned(*p.scale, role::scale)) return false;
  return !p.residual ||
         (aligned(*p.residual, role::residual) &&
          p.residual_is_output == (at[index(role::residual)] == at[index(output_role(p.direction))]));
}

/// `p` as it is at these addresses.
inline problem suited(problem p, const addresses& at) {
  for (const role r : all_roles) {
    if (tensor_desc* t = find_tensor(p, r)) t->alignment = alignment_of(address_of(at[index(r)]));
  }
  const void* output = at[index(output_role(p.direction))];
  p.residual_is_output = p.residual && output != nullptr && at[index(role::residual)] == output;
  return p;
}

/// Before a new entry is made, which can evict a plan. Destroying one is no more allowed in a capture than
/// building one.
inline void admit_new(context_state& state, const problem& p, std::string_view label) {
  validate(p);
  stream_state& on = *state.on;
  if (!on.plans_in_capture && on.can_capture() && is_capturing(on.stream))
    call_record(on, &p, label).refuse_capture("build a plan", how_to_prepare);
}

/// The entry of a one-line call, which may have no plan yet.
inline plan_entry& entry_of(context_state& state, const problem& p, std::string_view label) {
  if (plan_entry* const known = state.plans.find(p)) return *known;
  admit_new(state, p, label);
  return state.plans.insert(p, plan_entry(p));
}

inline const plan_info& launch_new(context_state& state, const problem& p, const addresses& at,
                                   std::string_view label) {
  admit_new(state, p, label);
  const problem exact = p, typical = with_typical_scales(p);  // copies, since a callback may destroy `p`
  std::optional<problem_map<problem>>& latest = state.latest_fallbacks;
  const problem* const similar = latest ? latest->find(typical) : nullptr;
  const plan_entry* const other = similar != nullptr ? state.plans.find(*similar) : nullptr;
  plan_entry made(p);
  if (other != nullptr && other->is_fallback()) made.continue_from(*other);
  plan_entry& entry = state.plans.insert(p, std::move(made));
  launch(*state.on, entry, p, at, label);
  if (similar != nullptr || entry.is_fallback()) {
    if (!latest) latest.emplace(state.on->settings().cache_capacity);
    (*latest)[typical] = exact;
  }
  return entry.info();
}

/// A one-line call, inside `enter`.
inline const plan_info& launch_cached(context_state& state, const problem& p, const addresses& at,
                                      std::string_view label) {
  plan_entry* entry = state.plans.find(p);
  if (entry == nullptr) return launch_new(state, p, at, label);
  entry->note_recalled();  // until a search says otherwise
  launch(*state.on, *entry, p, at, label);
  return entry->info();
}

/// A whole one-line call that brings its own options.
inline const plan_info& launch_with(context_state& state, const call_options& how, const problem& p,
                                    const buffers& data, std::string_view label) {
  const addresses at = addresses_of(data, p);
  const auto work = [&](stream_state& on) {
    const auto launch_as = [&](const problem& actual) {
      plan_entry& entry = entry_for_call(on, entry_of(state, actual, label), actual);
      launch(on, entry, actual, at, label);
      return &entry;
    };
    return suits(p, at) ? launch_as(p) : launch_as(suited(p, at));
  };
  return enter(state, &p, label, work, &how)->info();
}

}  // namespace convguard::detail
