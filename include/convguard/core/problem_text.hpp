// A problem in words.
#pragma once

#include <string>

#include <convguard/core/config.hpp>
#include <convguard/core/problem.hpp>

namespace convguard {

/// Such as "forward f32, x 32x64x56x56, w 128x64x3x3, y 32x128x56x56, pad 1". Defaults are left out.
std::string to_string(const problem& p);

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/problem_text.hpp>
#endif
