// What a call's addresses change in its problem: the alignments, and which residuals are the output.
#pragma once

#include <convguard/core/problem.hpp>

namespace convguard::detail {

/// Whether a plan for `p` can run at these addresses.
inline bool suits(const problem& p, const addresses& at) {
  const auto aligned = [&](role r) {
    const tensor_desc* const t = find_tensor(p, r);
    return t == nullptr || (address_of(at[index(r)]) & (t->alignment - 1)) == 0;
  };
  const auto placed = [&](role r) {
    return find_tensor(p, r) == nullptr ||
           (aligned(r) && is_in_place(p, r) == (at[index(r)] == at[index(output_role(p.direction))]));
  };
  return aligned(role::x) && aligned(role::w) && aligned(role::y) && aligned(role::bias) &&
         aligned(role::scale) && aligned(role::second_bias) && placed(role::residual) &&
         placed(role::second_residual);
}

/// `p` as it is at these addresses.
inline problem suited(problem p, const addresses& at) {
  for (const role r : all_roles) {
    if (tensor_desc* t = find_tensor(p, r)) t->alignment = alignment_of(address_of(at[index(r)]));
  }
  const void* output = at[index(output_role(p.direction))];
  p.residual_is_output = p.residual && output != nullptr && at[index(role::residual)] == output;
  p.second_residual_is_output =
      p.second_residual && output != nullptr && at[index(role::second_residual)] == output;
  return p;
}

}  // namespace convguard::detail
