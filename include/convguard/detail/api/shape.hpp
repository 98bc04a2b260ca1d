// Defines what <convguard/core/shape.hpp> declares.
#pragma once

#include <convguard/core/shape.hpp>
#include <convguard/detail/util/validate.hpp>

namespace convguard {

CONVGUARD_DETAIL_API dims output_shape(const dims& x, const dims& w, const geometry& g) {
  dims y = detail::checked_output_shape("x", x, "w", w, g);
  detail::validate_shape("the output", y, y.size(), true);
  return y;
}

CONVGUARD_DETAIL_API dims transposed_output_shape(const dims& x, const dims& w, const geometry& g) {
  detail::validate_shape("x", x, x.size(), true);
  detail::validate_shape("w", w, x.size(), false);
  detail::validate_geometry(g, x.size());
  if (x[1] != w[0]) {
    detail::invalid(
        {"w has ", w[0], w[0] == 1 ? " input channel" : " input channels", ", but x has ", x[1]},
        {"make w's first dimension ", x[1], "; a transposed filter has its input channels first"});
  }
  dims y = detail::transposed_shape(x, w, g);
  detail::checked_output_shape("the output", y, "w", w, g);
  return y;
}

}  // namespace convguard
