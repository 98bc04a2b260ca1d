// The same layer at another size.
#pragma once

#include <cstddef>

#include <convguard/core/shape.hpp>
#include <convguard/detail/problem/canonical.hpp>
#include <convguard/detail/problem/validate.hpp>

namespace convguard::detail {

/// Always start from the problem as first described: at a size of 1, another no longer tells its gaps or
/// whether its bias is for each sample. `input` is the shape of the layer's input. Throws `invalid_problem`.
inline problem resized(const problem& valid, const dims& input) {
  const dims& before = (valid.is_transposed ? valid.y : valid.x).shape;
  if (input.size() != before.size() || input[1] != before[1]) {
    invalid({"a convolution whose input is ", to_string(before), " cannot be resized to ", to_string(input)},
            {"keep the number of dimensions and of channels, or prepare another convolution"});
  }
  dims other = valid.is_transposed ? transposed_output_shape(input, valid.w.shape, valid.geometry)
                                   : output_shape(input, valid.w.shape, valid.geometry);
  if (valid.is_transposed) {
    const dims least = transposed_shape(before, valid.w.shape, valid.geometry);
    for (std::size_t axis = 2; axis < other.size(); ++axis) other[axis] += valid.x.shape[axis] - least[axis];
  }

  problem p = with_batch(valid, input[0]);
  const auto reshape = [&](role r, const dims& shape) {
    const tensor_desc& old = *find_tensor(valid, r);
    tensor_desc& t = *find_tensor(p, r);
    // Where the positions fit both layouts, as with a length of 1, the strides may still tell which was
    // meant.
    const auto is_spelt = [&](layout order) { return old.strides == packed_strides(old.shape, order); };
    const layout order = is_spelt(layout::nhwc) != is_spelt(layout::nchw)
                             ? (is_spelt(layout::nhwc) ? layout::nhwc : layout::nchw)
                             : evident_layout(old).value_or(common_layout(valid));
    const dims packed = packed_strides(old.shape, order);
    if (same_positions(old, {old.type, old.alignment, old.shape, packed}) && old.strides[0] <= packed[0]) {
      t.strides = packed_strides(shape, order);
    } else if (t.shape != shape) {
      invalid({argument_name(p, r), " is not packed, so its strides at the new size are unknown"},
              {"change only the batch size, or prepare another convolution"});
    }
    t.shape = shape;
  };
  reshape(role::x, p.is_transposed ? other : input);
  reshape(role::y, p.is_transposed ? input : other);
  if (p.residual) reshape(role::residual, p.output().shape);
  validate(p);
  return p;
}

}  // namespace convguard::detail
