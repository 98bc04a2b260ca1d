// Defines what <convguard/convolution.hpp> declares.
#pragma once

#include <memory>
#include <utility>

#include <convguard/convolution.hpp>
#include <convguard/detail/execution/prepared_state.hpp>
#include <convguard/detail/problem/resized.hpp>

namespace convguard {
namespace detail {

inline std::shared_ptr<prepared_state> make_prepared(context& gpu, const call_options* how, const problem& p,
                                                     const std::string& label) {
  const std::shared_ptr<context_state> owner = state_of(gpu);
  return enter(*owner, {&p, label, nullptr, how}, [&](const call& c) {
    auto made = std::make_shared<prepared_state>(owner, p, label);
    made->calls_bring_workspace = how != nullptr && how->workspace;
    made->prepare(c, made->as_described);
    return made;
  });
}

/// `state` is a copy, since a callback may destroy the convolution.
inline const plan_info& run_prepared(const std::shared_ptr<prepared_state> state, const call_options* how,
                                     const buffers& data) {
  const addresses at = addresses_of(data, state->what());
  return enter(*state->context, {&state->what(), state->label, &at, how},
               [&](const call& c) -> const plan_info& {
                 require_writable(state->what(), data);
                 return state->run(c);
               });
}

}  // namespace detail

CONVGUARD_DETAIL_API convolution::convolution(context& gpu, const convguard::problem& p,
                                              const std::string& label)
    : state_(detail::make_prepared(gpu, nullptr, p, label)) {}

CONVGUARD_DETAIL_API convolution::convolution(context& gpu, const call_options& how,
                                              const convguard::problem& p, const std::string& label)
    : state_(detail::make_prepared(gpu, &how, p, label)) {}

CONVGUARD_DETAIL_API const plan_info& convolution::operator()(const buffers& data) {
  return detail::run_prepared(detail::require_state(state_), nullptr, data);
}

CONVGUARD_DETAIL_API const plan_info& convolution::operator()(const call_options& how, const buffers& data) {
  return detail::run_prepared(detail::require_state(state_), &how, data);
}

CONVGUARD_DETAIL_API void convolution::resize(const dims& input) {
  const std::shared_ptr<detail::prepared_state> state = detail::require_state(state_);
  detail::enter(*state->context, {&state->what(), state->label}, [&](const detail::call& c) {
    const convguard::problem valid = detail::resized(state->as_described, input);
    if (valid == state->what()) return;
    state->calls_bring_workspace ? state->change_to(valid) : state->prepare(c, valid);
  });
}

CONVGUARD_DETAIL_API const problem& convolution::problem() const {
  return detail::require_state(state_)->what();
}

CONVGUARD_DETAIL_API const plan_info& convolution::plan() const {
  return detail::require_state(state_)->last_plan();
}

CONVGUARD_DETAIL_API void convolution::refuse_types() const {
  detail::enter(*state_->context, {&problem(), state_->label}, [this](const detail::call& /*unused*/) {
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
