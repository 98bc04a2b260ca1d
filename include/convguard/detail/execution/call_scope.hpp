// A call that brings its own stream, workspace or numerical policy.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include <convguard/detail/execution/plan_entry.hpp>
#include <convguard/detail/execution/stream_state.hpp>

namespace convguard::detail {

inline void set_numerics(policy& rules, const policy& usual, const call_options& how) {
  rules.deterministic = how.deterministic.value_or(usual.deterministic);
  rules.allow_tf32 = how.allow_tf32.value_or(usual.allow_tf32);
  rules.allow_reduced_precision_sums =
      how.allow_reduced_precision_sums.value_or(usual.allow_reduced_precision_sums);
}

/// The policy and limit that held for a call whose `call_scope` has ended.
inline policy policy_of_call(const stream_state& on, const std::optional<call_options>& how) {
  policy rules = on.policy_with_limit();
  if (!how) return rules;
  set_numerics(rules, on.policy, *how);
  if (how->workspace) rules.workspace_limit = std::min(on.policy.workspace_limit, how->workspace->bytes);
  return rules;
}

/// Puts what a call has brought in the place of the context's own, and then puts that back. Null brings
/// nothing.
class call_scope {
 public:
  call_scope(stream_state& on, const call_options* how) : on_(how != nullptr ? &on : nullptr) {
    if (how == nullptr) return;
    cudaStream_t stream = how->stream ? on.null.resolve(*how->stream) : on.stream;
    const bool is_foreign = explicit_stream(stream) != explicit_stream(on.stream);
    if (how->workspace ? how->workspace->bytes > 0 && !on.pointers.reachable(how->workspace->data)
                       : is_foreign)
      refuse_workspace(how->workspace.has_value());
    own_stream_ = std::exchange(on.stream, stream);
    on.has_foreign_stream = is_foreign;
    if (how->workspace) on.memory.borrow(*how->workspace);
    set_numerics(on.policy, on.settings().policy, *how);
  }
  call_scope(const call_scope&) = delete;
  call_scope& operator=(const call_scope&) = delete;

  ~call_scope() {
    if (on_ == nullptr) return;
    on_->stream = own_stream_;
    on_->has_foreign_stream = false;
    on_->memory.end_borrowing();
    on_->policy = on_->settings().policy;
  }

 private:
  [[noreturn]] static void refuse_workspace(bool is_given) {
    if (is_given)
      refuse(cause::invalid_usage, {"the call's workspace is not device memory"},
             {"allocate it with cudaMalloc"});
    refuse(cause::invalid_usage,
           {"the call brings a stream but no workspace, and the context's may be in use on its own stream"},
           {"bring a workspace too, if only an empty one, or make a sibling for that stream"});
  }

  stream_state* on_;
  cudaStream_t own_stream_ = nullptr;
};

inline plan_entry& add_variant(stream_state& on, plan_entry& usual, const problem& valid) {
  constexpr std::size_t most = 8;
  if (usual.variants.size() >= most && !(on.can_capture() && is_capturing(on.stream)))
    usual.variants.pop_back();
  plan_entry& made = usual.variants.emplace_front(valid);
  made.terms = {numerics_of(on.policy), on.limit(), on.limit()};
  return made;
}

/// The entry whose plan suits what the call has brought: the usual one of its problem if it can.
inline plan_entry& entry_for_call(stream_state& on, plan_entry& usual, const problem& valid) {
  const unsigned numerics = numerics_of(on.policy);
  const std::size_t limit = on.limit();
  if (usual.terms.cover(numerics, limit)) return usual;
  for (plan_entry& variant : usual.variants) {
    if (variant.terms.cover(numerics, limit)) return variant;
  }
  return add_variant(on, usual, valid);
}

}  // namespace convguard::detail
