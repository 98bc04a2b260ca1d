// The bias gradient: a sum over each channel, with no engine to choose. A kernel of ours does it.
#pragma once

#include <cstddef>
#include <memory>

#include <convguard/detail/planning/plan.hpp>
#include <convguard/detail/problem/validate.hpp>

namespace convguard::detail {

/// The sum is cached, launched and recovered as a problem without a filter, whose `x` is dy and whose `y` is
/// db.
inline bool is_channel_sum(const problem& p) { return p.w.shape.empty(); }

/// Throws `invalid_problem`.
inline problem channel_sum_of(const tensor& dy, const tensor& db, const epilogue& e) {
  const problem given = problem::forward(dy, dy, db, {}, e);
  if (has_epilogue(given)) {
    invalid({"a bias gradient cannot have a bias, a residual, a channel scale or an activation"},
            {"set only alpha and beta in its epilogue"});
  }
  problem p;
  p.x = dy.desc();
  p.y = db.desc();
  p.alpha = given.alpha;
  p.beta = given.beta;
  if (is_integer(p.x.type)) invalid({"dy is ", to_string(p.x.type)}, {"use a floating-point type"});
  validate_scale("alpha", p.alpha, p.x.type);
  validate_scale("beta", p.beta, p.x.type);
  validate_shape("dy", p.x.shape, p.x.shape.size(), true);
  validate_memory("dy", p.x, false);
  validate_per_channel("db", p.y, p.x.shape, p.x.type, true);
  if (db.read_only()) invalid({"db is written, but its pointer is const"}, {"pass a non-const pointer"});
  spread_per_channel(p.y, p.x.shape.size());
  return p;
}

/// It sums in parts, through scratch memory, if `limit` has room for those.
CONVGUARD_COLD inline std::shared_ptr<plan> plan_channel_sum(const problem& p, std::size_t limit,
                                                             const target& device) {
  view from{p.x, {role::x}};
  const view to{p.y, {role::y}};
  schedule steps;
  if (p.x.shape[0] == 0) {
    steps.scale(to, p.beta);
  } else if (p.x.type != dtype::f64) {
    steps.add(kernel_work::channel_sum, blend_task(&from, to, p.alpha, p.beta), {0, false, limit});
  } else {
    const std::int64_t parts = kernels::parts_for_sum(p.x);
    const view partial{tensor(row_of(p.x.type).compute, {parts, p.x.shape[1], 1}).desc(), {}};
    if (parts > 1 && partial.desc.span_bytes() <= limit) {
      steps.add(kernel_work::channel_sum, blend_task(&from, partial, 1, 0));
      steps.scratch_bytes = partial.desc.span_bytes();
      from = partial;
    }
    steps.add(kernel_work::channel_sum, blend_task(&from, to, p.alpha, p.beta));
  }
  return std::make_shared<plan>(recipe{}, steps, plan::engines{}, device);
}

}  // namespace convguard::detail
