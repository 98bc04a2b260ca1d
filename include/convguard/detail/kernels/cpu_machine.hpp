// Runs a kernel on the CPU, one thread after another.
#pragma once

#include <cmath>
#include <cstring>

#include <convguard/detail/kernels/kernels.hpp>
#include <convguard/detail/problem/element.hpp>

namespace convguard::detail::kernels {

struct cpu_machine {
  /// They gain nothing here, and their kernels would only add to the time that this header takes to compile.
  static constexpr bool has_wide_accesses = false;

  int64_t thread = 0, threads = 0;

  template <size_t Bytes>
  [[nodiscard]] words<Bytes> load(uint64_t address, int64_t byte) const {
    words<Bytes> raw{};
    std::memcpy(raw.data(), reinterpret_cast<const char*>(address) + byte, Bytes);
    return raw;
  }
  template <size_t Bytes>
  void store(uint64_t address, int64_t byte, const words<Bytes>& raw) const {
    std::memcpy(reinterpret_cast<char*>(address) + byte, raw.data(), Bytes);
  }

  static float from_f16(std::uint16_t bits) {
    return static_cast<float>(half_format(dtype::f16).decode(bits));
  }
  static std::uint16_t to_f16(float value) {
    return half_format(dtype::f16).encode(static_cast<double>(value));
  }
  static float exp2(float x) { return std::exp2(x); }
  static float larger(float x, float least) { return x < least ? least : x; }
  template <class Real>
  static Real divide(Real a, Real b) {
    return a / b;
  }
  template <class Real>
  static Real round(Real x) {
    return std::nearbyint(x);
  }
  template <class Real>
  static bool is_nan(Real x) {
    return detail::is_nan(static_cast<double>(x));
  }

  /// The sum of `of_lane` over the lanes, for the first of them. It adds in the order of a warp's shuffles.
  template <class OfLane>
  [[nodiscard]] auto sum_over_lanes(uint32_t lanes, OfLane of_lane) const {
    using sums = decltype(of_lane(0));
    if (thread % lanes != 0) return sums{};
    std::array<sums, warp_size> all{};
    for (uint32_t lane = 0; lane < lanes; ++lane) all[lane] = of_lane(lane);
    for (uint32_t distance = lanes / 2; distance > 0; distance /= 2) {
      for (uint32_t lane = 0; lane < distance; ++lane) {
        for (size_t i = 0; i < all[lane].size(); ++i) all[lane][i] += all[lane + distance][i];
      }
    }
    return all[0];
  }
};

inline void run_grid(kernel which, uint32_t blocks, const arguments& a) {
  cpu_machine m{0, int64_t{blocks} * block_size};
  for (m.thread = 0; m.thread < m.threads; ++m.thread) run_thread(which, m, a);
}

}  // namespace convguard::detail::kernels
