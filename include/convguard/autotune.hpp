// Choosing plans by timing them: `options.tuning = autotune()`. See docs/tuning.md.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <chrono>
#include <memory>

#include <convguard/options.hpp>

namespace convguard {

/// For `options.tuning`. The first use of each problem then waits for the stream and times candidates on
/// scratch tensors, for about `budget_per_problem` at most. Throws `usage_error` unless that is positive.
std::shared_ptr<tuner> autotune(std::chrono::milliseconds budget_per_problem = std::chrono::seconds(2));

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/autotune.hpp>
#endif
#endif
