// Which problems count as one layer at nearby sizes. What is learned of one holds for its whole size class.
#pragma once

#include <cstddef>
#include <cstdint>

#include <convguard/detail/problem/canonical.hpp>

namespace convguard::detail {

/// The nearest power of two, by ratio. The usual sizes thus lie in the middle of their classes.
inline std::int64_t nominal_size(std::int64_t extent) {
  constexpr double root_of_two = 1.4142135623730951;
  std::int64_t power = extent > 0 ? 1 : 0;
  while (static_cast<double>(extent) > root_of_two * static_cast<double>(power)) power *= 2;
  return power;
}

/// Rounds the sizes of a canonical tensor and reduces its strides to a layout, to make a cache key.
CONVGUARD_COLD inline void erase_sizes(tensor_desc& t, role r) {
  if (r == role::w) return;
  const layout order = evident_layout(t).value_or(layout::nchw);
  t.strides = {static_cast<std::int64_t>(order), t.strides == packed_strides(t.shape, order) ? 1 : 0};
  t.shape[0] = nominal_size(t.shape[0]);
  // The other extents follow from those of x, and would only add boundaries between classes.
  for (std::size_t axis = 2; axis < t.shape.size(); ++axis)
    t.shape[axis] = r == role::x ? nominal_size(t.shape[axis]) : 0;
}

/// A key that is equal for all problems of a size class, whatever their scales.
inline problem size_class(const problem& valid) {
  problem p = with_typical_scales(canonical(valid));
  for (const role r : all_roles) {
    if (tensor_desc* t = find_tensor(p, r)) erase_sizes(*t, r);
  }
  return p;
}

}  // namespace convguard::detail
