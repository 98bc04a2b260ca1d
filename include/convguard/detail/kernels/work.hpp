// The kinds of work that our kernels do.
#pragma once

#include <convguard/detail/problem/task.hpp>

namespace convguard::detail {

/// What a kernel of ours does with a task.
enum class kernel_work {
  convolution,  ///< The whole problem, in any direction.
  epilogue,     ///< y = the epilogue of x, which has y's shape or none. There is no w.
  channel_sum,  ///< y = alpha * (x summed for each channel) + beta * y. The samples of y are partial sums.
};

/// What a convolution or a channel sum may use. Its workspace is the start of the plan's scratch memory.
struct kernel_terms {
  int capability = 0;
  bool allow_tf32 = false;
  std::size_t workspace_limit = 0;
};

struct kernel_step {
  kernel_work work = kernel_work::epilogue;
  task what;  ///< Its problem is canonical.
  kernel_terms terms{};
};

/// y = alpha * x + beta * y, with nothing else yet. Without `from`, x counts as 0.
CONVGUARD_COLD inline task blend_task(const view* from, const view& to, double alpha, double beta) {
  task t;
  if (from != nullptr) t.set(role::x, *from);
  t.set(role::y, to);
  t.p.alpha = alpha;
  t.p.beta = beta;
  return t;
}

}  // namespace convguard::detail
