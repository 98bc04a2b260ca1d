// Making room on the device: first from our own pool, then from the caller's.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <convguard/detail/gpu/memory_budget.hpp>

namespace convguard::detail {

/// Hands the pool's idle memory back to the device, and returns how much that was.
inline std::size_t trim_pool(const memory_budget& budget) noexcept {
  const std::size_t before = budget.source().reserved_bytes();
  budget.source().trim();
  return before - std::min(before, budget.source().reserved_bytes());
}

/// A hook that throws is noted, and the others still run.
CONVGUARD_COLD inline void run_hooks(const std::vector<reclaim_hook>& hooks, std::size_t wanted,
                                     std::vector<attempt>& log) {
  const last_error_scope clean;
  for (const reclaim_hook& hook : hooks) {
    if (const auto thrown = exception_from([&] { hook(wanted); }))
      log.push_back(own_step("reclaim", {"a hook threw: ", *thrown}));
  }
  log.push_back(own_step("reclaim", {"ran ", hooks.size(), hooks.size() == 1 ? " hook" : " hooks"}));
}

}  // namespace convguard::detail
