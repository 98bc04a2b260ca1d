// The shapes to allocate for.
#pragma once

#include <cstdint>

#include <convguard/core/errors.hpp>
#include <convguard/core/problem.hpp>

namespace convguard {

/// The shape of a forward convolution's output. Throws `invalid_problem`.
dims output_shape(const dims& x, const dims& w, const geometry& g = {});

/// The smallest output of a transposed convolution. Each spatial extent may be up to stride - 1 larger, which
/// other libraries call output padding. Throws `invalid_problem`.
dims transposed_output_shape(const dims& x, const dims& w, const geometry& g = {});

/// The same layer at another batch size.
inline problem with_batch(problem p, std::int64_t batch) {
  p.x.shape[0] = p.y.shape[0] = batch;
  if (p.residual) p.residual->shape[0] = batch;
  return p;
}

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/shape.hpp>
#endif
