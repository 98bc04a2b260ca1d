// The sum of each channel, for a bias gradient. The order of the additions depends on the shape alone.
#pragma once

#include <convguard/detail/kernels/epilogue.hpp>

namespace convguard::detail::kernels {

/// The input has its channels first, and the other axes in their order in memory. The output's last two axes
/// are parts and channels, and an item is one of its elements. The parts take the terms in turns.
template <class Real, class Machine>
void channel_sum(const Machine& m, const arguments& a) {
  const operand& input = a.first;
  const uint32_t parts = a.output.extents[rank - 2], channels = a.output.extents[rank - 1];
  CONVGUARD_ROLLED
  for (int64_t item = a.items.first + m.thread / a.lanes; item < a.items.last; item += m.threads / a.lanes) {
    // Threads that are neighbours read elements that are.
    const auto part = static_cast<uint32_t>(a.lanes > 1 ? item % parts : item / channels);
    const auto channel = static_cast<uint32_t>(a.lanes > 1 ? item / parts : item % channels);
    const auto sum_of_lane = [&](uint32_t lane) {
      std::array<Real, 1> sum{};
      int64_t term = a.terms.first + int64_t{part} * a.lanes + lane;
      position at = locate<1>(term, input.extents);
      at[0] = channel;
      with_input_format<Real>(input.type, [&](auto found) {
        CONVGUARD_ROLLED
        while (term < a.terms.last) {
          std::array<Real, 4> values{};  // loads that are under way together
          CONVGUARD_UNROLLED
          for (Real& value : values) {
            if (term < a.terms.last) value = load_one<decltype(found)>(m, input, offset(input, at));
            term += int64_t{parts} * a.lanes;
            advance<1>(at, a.step, input.extents);
          }
          sum[0] += (values[0] + values[1]) + (values[2] + values[3]);
        }
      });
      return sum;
    };
    const Real sum = m.sum_over_lanes(a.lanes, sum_of_lane)[0];
    if (m.thread % a.lanes == 0) accumulate(m, a, {0, 0, 0, part, channel}, sum);
  }
}

}  // namespace convguard::detail::kernels
