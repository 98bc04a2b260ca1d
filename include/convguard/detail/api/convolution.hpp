// Defines what <convguard/convolution.hpp> declares.
#pragma once

#include <list>
#include <utility>

#include <convguard/convolution.hpp>
#include <convguard/detail/execution/launch.hpp>
#include <convguard/detail/problem/resized.hpp>

namespace convguard {
namespace detail {

struct prepared_state : call_owner {
  struct variant {
    problem what;
    plan_entry entry;
  };

  struct sized {
    variant main;
    std::list<variant> others;
  };

  prepared_state(std::shared_ptr<stream_state> stream, const problem& valid, std::string name)
      : call_owner(std::move(stream), true),
        label(std::move(name)),
        main{valid, plan_entry(valid)},
        as_prepared(valid) {}

  /// Addresses that are less aligned than promised, or a residual that now is the output, get a plan of their
  /// own.
  variant& variant_for(const addresses& at) {
    const problem actual = suited(main.what, at);
    for (variant& known : others) {
      if (known.what == actual) return known;
    }
    validate(actual);
    return others.emplace_back(variant{actual, plan_entry(actual)});
  }

  /// Inside `enter`.
  void resize(const dims& input) {
    constexpr std::size_t most_sizes = 32;
    const problem valid = resized(as_prepared, input);
    if (valid == main.what) return;
    auto known = earlier.begin();
    while (known != earlier.end() && !(known->main.what == valid)) ++known;
    std::list<sized> made;
    if (known == earlier.end()) known = made.insert(made.end(), sized{{valid, plan_entry(valid)}, {}});
    plan_entry& entry = known->main.entry;
    if (!prepares_on_call && (!entry.plan() || !on->has_memory_for(*entry.plan())))
      recovery(*on, entry, valid, nullptr, label).run(false, nullptr);
    std::swap(main, known->main);
    others.swap(known->others);
    earlier.splice(earlier.begin(), made.empty() ? earlier : made, known);
    ran_last = &main.entry;
    // Destroying a plan is not allowed during a capture.
    if (earlier.size() >= most_sizes && !(on->can_capture() && is_capturing(on->stream))) earlier.pop_back();
  }

  std::string label;
  variant main;
  std::list<variant> others;
  const problem as_prepared;
  std::list<sized> earlier;       ///< The latest first.
  bool prepares_on_call = false;  ///< Its calls bring a workspace, so a resize must not allocate one.
  const plan_entry* ran_last = &main.entry;
};

inline std::shared_ptr<prepared_state> prepare(context& gpu, const call_options* how, const problem& p,
                                               std::string label) {
  context_state& parent = state_of(gpu);
  const auto work = [&](stream_state& on) {
    validate(p);
    auto made = std::make_shared<prepared_state>(parent.on, p, label);
    made->prepares_on_call = how != nullptr && how->workspace;
    plan_entry& entry = how != nullptr ? entry_for_call(on, made->main.entry, p) : made->main.entry;
    recovery(on, entry, p, nullptr, label).run(false, nullptr);
    made->ran_last = &entry;
    return made;
  };
  return enter(parent, &p, label, work, how);
}

template <bool BringsOptions>
void run_prepared(prepared_state& state, const call_options* how, const buffers& data) {
  const addresses at = addresses_of(data, state.main.what);
  const auto work = [&](stream_state& on) {
    prepared_state::variant& v = suits(state.main.what, at) ? state.main : state.variant_for(at);
    plan_entry& entry = BringsOptions ? entry_for_call(on, v.entry, v.what) : v.entry;
    if (BringsOptions) state.ran_last = &entry;  // the one that ran before may just have been dropped
    launch(on, entry, v.what, at, state.label);
    state.ran_last = &entry;
  };
  enter(state, &state.main.what, state.label, work, BringsOptions ? how : nullptr);
}

}  // namespace detail

CONVGUARD_DETAIL_API convolution::convolution(context& gpu, const convguard::problem& p, std::string label)
    : state_(detail::prepare(gpu, nullptr, p, std::move(label))) {}

CONVGUARD_DETAIL_API convolution::convolution(context& gpu, const call_options& how,
                                              const convguard::problem& p, std::string label)
    : state_(detail::prepare(gpu, &how, p, std::move(label))) {}

CONVGUARD_DETAIL_API void convolution::operator()(const buffers& data) {
  detail::run_prepared<false>(detail::require_state(state_), nullptr, data);
}

CONVGUARD_DETAIL_API void convolution::operator()(const call_options& how, const buffers& data) {
  detail::run_prepared<true>(detail::require_state(state_), &how, data);
}

CONVGUARD_DETAIL_API void convolution::resize(const dims& input) {
  detail::prepared_state& state = detail::require_state(state_);
  detail::enter(state, &state.main.what, state.label,
                [&](detail::stream_state& /*unused*/) { state.resize(input); });
}

CONVGUARD_DETAIL_API const problem& convolution::problem() const {
  return detail::require_state(state_).main.what;
}

CONVGUARD_DETAIL_API const plan_info& convolution::plan() const {
  return detail::require_state(state_).ran_last->info();
}

CONVGUARD_DETAIL_API void convolution::refuse_types() const {
  detail::enter(*state_, &problem(), state_->label, [this](detail::stream_state& /*unused*/) {
    std::string types;
    for (const detail::role r : detail::all_roles) {
      if (const tensor_desc* t = detail::find_tensor(problem(), r))
        detail::append(
            types, {types.empty() ? "" : ", ", detail::argument_name(problem(), r), " ", to_string(t->type)});
    }
    detail::invalid({"this convolution was prepared for ", to_string(detail::input_type(problem())),
                     ", but a pointer has another type"},
                    {"give each tensor its type (", types, "), or prepare another convolution"});
  });
}

}  // namespace convguard
