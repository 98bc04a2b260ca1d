// Defines what <convguard/core/shape.hpp> declares.
#pragma once

#include <convguard/core/shape.hpp>
#include <convguard/detail/problem/validate.hpp>

namespace convguard {

CONVGUARD_DETAIL_API dims output_shape(const dims& x, const dims& w, const geometry& g) {
  dims y = detail::checked_output_shape("x", x, "w", w, g);
  detail::validate_shape("the output", y, y.size(), true);
  return y;
}

CONVGUARD_DETAIL_API dims transposed_output_shape(const dims& x, const dims& w, const geometry& g) {
  return transposed_output_shape(x, w, g, {0});
}

CONVGUARD_DETAIL_API dims transposed_output_shape(const dims& x, const dims& w, const geometry& g,
                                                  const dims& output_padding) {
  detail::validate_shape("x", x, x.size(), true);
  detail::validate_shape("w", w, x.size(), false);
  detail::validate_geometry(g, x.size());
  if (x[1] != w[0]) {
    detail::invalid(
        {"w has ", w[0], w[0] == 1 ? " input channel" : " input channels", ", but x has ", x[1]},
        {"make w's first dimension ", x[1], "; a transposed filter has its input channels first"});
  }
  detail::validate_per_axis("output padding", output_padding, x.size(), 0);
  dims y = detail::transposed_shape(x, w, g);
  for (std::size_t axis = 2; axis < y.size(); ++axis) {
    const std::int64_t added = output_padding[output_padding.size() == 1 ? 0 : axis - 2];
    if (const std::int64_t most = detail::most_output_padding(g, axis); added > most) {
      detail::invalid({"the output padding is ", added, " on axis ", axis,
                       ", but must be less than the stride or the dilation"},
                      {"make it ", most, " or less"});
    }
    y[axis] += added;
  }
  detail::checked_output_shape("the output", y, "w", w, g);
  return y;
}

}  // namespace convguard
