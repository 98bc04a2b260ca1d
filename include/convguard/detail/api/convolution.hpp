// Defines what <convguard/convolution.hpp> declares.
#pragma once

#include <list>
#include <utility>

#include <convguard/convolution.hpp>
#include <convguard/detail/execution/launch.hpp>
#include <convguard/detail/util/resized.hpp>

namespace convguard {
namespace detail {

struct prepared_state : call_owner {
  struct variant {
    problem what;
    plan_entry entry;
  };

  CONVGUARD_COLD prepared_state(std::shared_ptr<stream_state> stream, const problem& valid, std::string name)
      : call_owner(std::move(stream), true), label(std::move(name)), main{valid, plan_entry(valid)} {}

  /// Addresses that are less aligned than promised, or a residual that now is the output, get a plan of their
  /// own.
  CONVGUARD_COLD variant& variant_for(const addresses& at) {
    const problem actual = suited(main.what, at);
    for (variant& known : others) {
      if (known.what == actual) return known;
    }
    validate(actual);
    return others.emplace_back(variant{actual, plan_entry(actual)});
  }

  /// Inside `enter`.
  CONVGUARD_COLD void resize(const problem& valid) {
    constexpr std::size_t most_sizes = 32;
    if (valid == main.what) return;
    auto known = earlier.begin();
    while (known != earlier.end() && !(known->what == valid)) ++known;
    std::list<variant> made;
    if (known == earlier.end()) known = made.insert(made.end(), variant{valid, plan_entry(valid)});
    if (!made.empty() || !known->entry.plan() || !on->has_memory_for(*known->entry.plan()))
      recovery(*on, known->entry, valid, nullptr, label).run(false, nullptr);
    std::swap(main, *known);
    earlier.splice(earlier.begin(), made.empty() ? earlier : made, known);
    ran_last = &main;
    if (on->can_capture() && is_capturing(on->stream)) return;  // destroying a plan is not allowed then
    others.clear();
    if (earlier.size() >= most_sizes) earlier.pop_back();
  }

  std::string label;
  variant main;
  std::list<variant> others;
  std::list<variant> earlier;  ///< Of other sizes, the latest first.
  const variant* ran_last = &main;
};

}  // namespace detail

CONVGUARD_DETAIL_API convolution::convolution(context& gpu, const convguard::problem& p, std::string label) {
  detail::context_state& parent = detail::state_of(gpu);
  detail::enter(parent, &p, label, [&](detail::stream_state& on) {
    detail::validate(p);
    state_ = std::make_shared<detail::prepared_state>(parent.on, p, label);
    detail::recovery(on, state_->main.entry, p, nullptr, label).run(false, nullptr);
  });
}

CONVGUARD_DETAIL_API void convolution::operator()(const buffers& data) {
  detail::prepared_state& state = detail::require_state(state_);
  const detail::addresses at = detail::addresses_of(data, state.main.what);
  detail::enter(state, &state.main.what, state.label, [&](detail::stream_state& on) {
    detail::prepared_state::variant& v =
        detail::suits(state.main.what, at) ? state.main : state.variant_for(at);
    detail::launch(on, v.entry, v.what, at, state.label);
    state.ran_last = &v;
  });
}

CONVGUARD_DETAIL_API void convolution::resize(const dims& input) {
  detail::prepared_state& state = detail::require_state(state_);
  detail::enter(state, &state.main.what, state.label, [&](detail::stream_state& /*unused*/) {
    state.resize(detail::resized(state.main.what, input));
  });
}

CONVGUARD_DETAIL_API const problem& convolution::problem() const {
  return detail::require_state(state_).main.what;
}

CONVGUARD_DETAIL_API const plan_info& convolution::plan() const {
  return detail::require_state(state_).ran_last->entry.info();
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
