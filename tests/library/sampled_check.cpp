#include "library/sampled_check.hpp"

namespace test {

// Flattened, or the linker would pick the test's own unoptimised copies of the inline functions.
[[gnu::flatten]] std::string sampled_fault(const convguard::problem& p,
                                           const convguard::detail::addresses& before, const void* result,
                                           convguard::detail::arithmetic how) {
  return convguard::detail::find_mismatch(p, before, result, how, 1 << 17).value_or("");
}

}  // namespace test
