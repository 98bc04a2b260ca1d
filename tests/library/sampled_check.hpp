// The library's own check of a result, in a copy that is optimised whatever the test is.
#pragma once

#include <string>

#include <convguard/detail/verify/compare.hpp>

namespace test {

/// Empty if the sampled elements of `result` are right.
std::string sampled_fault(const convguard::problem& p, const convguard::detail::addresses& before,
                          const void* result, convguard::detail::arithmetic how);

}  // namespace test
