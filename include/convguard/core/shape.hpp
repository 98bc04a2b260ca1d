// The shapes to allocate for.
#pragma once

#include <cstdint>

#include <convguard/core/errors.hpp>
#include <convguard/core/problem.hpp>

namespace convguard {

/// The shape of a forward convolution's output. Throws `invalid_problem`.
dims output_shape(const dims& x, const dims& w, const geometry& g = {});

/// The smallest output of a transposed convolution. Throws `invalid_problem`.
dims transposed_output_shape(const dims& x, const dims& w, const geometry& g = {});

/// The same, longer by an output padding for each spatial axis or one for all. As in PyTorch, that is less
/// than the stride or the dilation. Throws `invalid_problem`.
dims transposed_output_shape(const dims& x, const dims& w, const geometry& g, const dims& output_padding);

/// The same layer at another batch size.
inline problem with_batch(problem p, std::int64_t batch) {
  p.x.shape[0] = p.y.shape[0] = batch;
  for (std::optional<tensor_desc>* bias : {&p.bias, &p.second_bias}) {
    if (*bias && detail::is_per_sample(**bias)) (*bias)->shape[0] = batch;
  }
  if (p.residual) p.residual->shape[0] = batch;
  if (p.second_residual) p.second_residual->shape[0] = batch;
  return p;
}

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/shape.hpp>
#endif
