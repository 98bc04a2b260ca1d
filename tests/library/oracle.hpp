// The definition of a convolution, written out once more. It calls nothing of the library's, so that a
// mistake there cannot hide in the check as well.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include <convguard/core/problem.hpp>

namespace test::oracle {

using convguard::dtype;
using position = std::array<std::int64_t, 5>;
using contents = std::array<std::vector<char>, 5>;  // x, w, y, bias, residual

inline double element(const std::vector<char>& bytes, dtype type, std::int64_t at) {
  const auto read = [&](auto value) {
    std::memcpy(&value, &bytes.at(static_cast<std::size_t>(at) * sizeof value), sizeof value);
    return value;
  };
  if (type == dtype::f64) return read(0.0);
  if (type == dtype::f32) return static_cast<double>(read(0.0F));
  const int bits = read(std::uint16_t{});
  const int fraction = type == dtype::f16 ? 10 : 7;
  const int exponent = (bits & 0x7fff) >> fraction;
  const int significand = (bits & ((1 << fraction) - 1)) + (exponent > 0 ? 1 << fraction : 0);
  return std::ldexp(bits > 0x7fff ? -significand : significand,
                    std::max(exponent, 1) - (type == dtype::f16 ? 15 : 127) - fraction);
}

inline std::int64_t offset(const convguard::tensor_desc& t, const position& at) {
  std::int64_t sum = 0;
  for (std::size_t axis = 0; axis < t.shape.size(); ++axis) sum += at[axis] * t.strides[axis];
  return sum;
}

/// Visits the positions whose axes below `first` are those of `at`.
template <class Visit>
void each(const convguard::dims& shape, position at, std::size_t first, const Visit& visit) {
  if (first == shape.size()) return visit(at);
  for (at[first] = 0; at[first] < shape[first]; ++at[first]) each(shape, at, first + 1, visit);
}

/// Calls `visit` with the offsets in x, w and y of each product of the forward convolution.
template <class Visit>
void each_product(const convguard::problem& p, const Visit& visit) {
  const convguard::geometry& g = p.geometry;
  const auto of = [](const convguard::dims& values, std::size_t axis) {
    return values[values.size() == 1 ? 0 : axis - 2];
  };
  each(p.y.shape, {}, 0, [&](const position& y) {
    each(p.w.shape, {y[1]}, 1, [&](const position& w) {
      position x{y[0], y[1] / (p.w.shape[0] / g.group_count) * p.w.shape[1] + w[1]};
      for (std::size_t axis = 2; axis < p.x.shape.size(); ++axis) {
        const std::int64_t tap =
            g.mode == convguard::filter_mode::convolution ? p.w.shape[axis] - 1 - w[axis] : w[axis];
        x[axis] = y[axis] * of(g.strides, axis) - of(g.pad_begin, axis) + tap * of(g.dilations, axis);
        if (x[axis] < 0 || x[axis] >= p.x.shape[axis]) return;
      }
      visit(std::array{offset(p.x, x), offset(p.w, w), offset(p.y, y)});
    });
  });
}

/// Empty if `result` is right. The tolerance is plain and loose: it is to find terms that are missing or
/// counted twice, and not to judge rounding.
inline std::string fault(const convguard::problem& p, const contents& before, const std::vector<char>& result,
                         bool transforms) {
  const dtype type = p.x.type;
  const std::size_t out = p.direction == convguard::direction::forward         ? 2
                          : p.direction == convguard::direction::backward_data ? 0
                                                                               : 1;
  const convguard::tensor_desc& output = out == 0 ? p.x : out == 1 ? p.w : p.y;
  std::vector<double> sums(result.size());
  std::vector<double> squares(result.size());
  each_product(p, [&](const std::array<std::int64_t, 3>& at) {
    double term = p.alpha;
    for (std::size_t i = 0; i < 3; ++i) term *= i == out ? 1 : element(before[i], type, at[i]);
    sums[static_cast<std::size_t>(at[out])] += term;
    squares[static_cast<std::size_t>(at[out])] += term * term;
  });
  const double share = type == dtype::f64 ? 1e-9 : type == dtype::bf16 ? 0x1p-5 : 0x1p-7;
  const double spread =
      transforms && !result.empty() ? 0.1 * std::sqrt(*std::max_element(squares.begin(), squares.end())) : 0;
  std::string found;
  each(output.shape, {}, 0, [&](const position& at) {
    const std::int64_t here = offset(output, at);
    double expected = sums[static_cast<std::size_t>(here)];
    const double size = 1 + std::fabs(expected) + std::sqrt(squares[static_cast<std::size_t>(here)]);
    expected += p.beta * element(before[out], type, here);
    if (p.residual)
      expected +=
          p.residual_scale * element(before[p.residual_is_output ? out : 4], type, offset(*p.residual, at));
    if (p.bias)
      expected += element(before[3], type, at[1] * p.bias->strides[p.bias->shape.size() == 1 ? 0 : 1]);
    if (p.relu) expected = std::max(expected, 0.0);
    const double got = element(result, type, here);
    if (std::fabs(got - expected) <= share * size + spread) return;
    found = "offset " + std::to_string(here) + " holds " + std::to_string(got) + ", not " +
            std::to_string(expected);
  });
  return found;
}

}  // namespace test::oracle
