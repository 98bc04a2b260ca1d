// Questions about a number that are answered from its bits. With -ffast-math, a compiler assumes the answers
// of std::isfinite and its like, and a comparison with NaN may come out either way.
#pragma once

#include <cstdint>
#include <cstring>

namespace convguard::detail {

inline std::uint64_t bits_of(double value) {
  const volatile double unknown_to_the_compiler = value;
  value = unknown_to_the_compiler;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline bool is_finite(double value) { return bits_of(value) << 1 < std::uint64_t{0x7ff} << 53; }
inline bool is_nan(double value) { return bits_of(value) << 1 > std::uint64_t{0x7ff} << 53; }

/// As `==`, except that a NaN equals itself.
inline bool same_number(const double& a, const double& b) {
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::memcpy(&first, &a, sizeof first);
  std::memcpy(&second, &b, sizeof second);
  return first == second || (first | second) << 1 == 0;
}

}  // namespace convguard::detail
