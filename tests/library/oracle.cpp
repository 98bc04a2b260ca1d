#include "library/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace test::oracle {
namespace {

using position = std::array<std::int64_t, 5>;

std::int64_t offset(const convguard::tensor_desc& t, const position& at) {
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

/// Of a bias or a scale, which is {K}, {N, K} or either with more axes of one position.
double channel_value(const convguard::tensor_desc& t, const std::vector<char>& bytes, const position& at) {
  return element(bytes, t.type,
                 t.shape.size() == 1 ? at[1] * t.strides[0] : offset(t, {at[0] % t.shape[0], at[1]}));
}

}  // namespace

double element(const std::vector<char>& bytes, dtype type, std::int64_t at) {
  const auto read = [&](auto value) {
    std::memcpy(&value, &bytes.at(static_cast<std::size_t>(at) * sizeof value), sizeof value);
    return value;
  };
  if (type == dtype::f64) return read(0.0);
  if (type == dtype::f32) return static_cast<double>(read(0.0F));
  if (type == dtype::int8) return read(std::int8_t{});
  if (type == dtype::int32) return read(std::int32_t{});
  const int bits = read(std::uint16_t{});
  const int fraction = type == dtype::f16 ? 10 : 7;
  const int exponent = (bits & 0x7fff) >> fraction;
  if (exponent == 0x7fff >> fraction)
    return (bits & ((1 << fraction) - 1)) != 0 ? std::nan("") : bits > 0x7fff ? -HUGE_VAL : HUGE_VAL;
  const int significand = (bits & ((1 << fraction) - 1)) + (exponent > 0 ? 1 << fraction : 0);
  return std::ldexp(bits > 0x7fff ? -significand : significand,
                    std::max(exponent, 1) - (type == dtype::f16 ? 15 : 127) - fraction);
}

long double activate(convguard::activation function, long double parameter, long double x) {
  using convguard::activation;
  const long double pi = std::acos(-1.0L);
  switch (function) {
    case activation::none: return x;
    case activation::relu: return std::max(x, 0.0L);
    case activation::relu6: return std::clamp(x, 0.0L, 6.0L);
    case activation::leaky_relu: return x >= 0 ? x : parameter * x;
    case activation::sigmoid: return 1 / (1 + std::exp(-x));
    case activation::tanh: return std::tanh(x);
    case activation::elu: return x > 0 ? x : parameter * std::expm1(x);
    case activation::silu: return x / (1 + std::exp(-x));
    case activation::gelu: return x * std::erfc(-x / std::sqrt(2.0L)) / 2;
    case activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715L * x * x * x))) / 2;
    case activation::hardswish: return x <= -3 ? 0 : x >= 3 ? x : x * (x + 3) / 6;
    case activation::mish: return x * std::tanh(std::log1p(std::exp(x)));
  }
  return std::nanl("");
}

std::string fault(const convguard::problem& p, const contents& before, const std::vector<char>& result,
                  bool transforms) {
  const std::size_t out = p.direction == convguard::direction::forward         ? 2
                          : p.direction == convguard::direction::backward_data ? 0
                                                                               : 1;
  const convguard::tensor_desc& output = out == 0 ? p.x : out == 1 ? p.w : p.y;
  const dtype type = out == 0 ? p.y.type : p.x.type;
  std::vector<double> sums(result.size());
  std::vector<double> squares(result.size());
  each_product(p, [&](const std::array<std::int64_t, 3>& at) {
    double term = p.alpha;
    for (std::size_t i = 0; i < 3; ++i) term *= i == out ? 1 : element(before[i], type, at[i]);
    sums[static_cast<std::size_t>(at[out])] += term;
    squares[static_cast<std::size_t>(at[out])] += term * term;
  });
  const double share = type == dtype::f64    ? 1e-9
                       : type == dtype::int8 ? 1e-6
                       : type == dtype::bf16 ? 0x1p-5
                                             : 0x1p-7;
  const double spread = transforms && type != dtype::int8 && !result.empty()
                            ? 0.1 * std::sqrt(*std::max_element(squares.begin(), squares.end()))
                            : 0;
  std::string found;
  each(output.shape, {}, 0, [&](const position& at) {
    const std::int64_t here = offset(output, at);
    const double scale = p.scale ? channel_value(*p.scale, before[5], at) : 1;
    double expected = scale * sums[static_cast<std::size_t>(here)];
    double size = 1 + std::fabs(expected) + std::sqrt(squares[static_cast<std::size_t>(here)]);
    const double residual = p.residual ? p.residual_scale * element(before[p.residual_is_output ? out : 4],
                                                                    p.residual->type, offset(*p.residual, at))
                                       : 0;
    expected += p.beta * element(before[out], output.type, here) + (p.residual_after ? 0 : residual);
    if (p.bias) expected += channel_value(*p.bias, before[3], at);
    size += std::fabs(expected);
    expected = static_cast<double>(
        activate(p.relu ? convguard::activation::relu : p.activation, p.activation_parameter, expected));
    if (p.residual_after) expected += residual;
    if (output.type == dtype::int8) expected = std::clamp(expected, -128.0, 127.0);
    const double rounding = output.type == dtype::int8 || output.type == dtype::int32 ? 0.5 : 0;
    const double got = element(result, output.type, here);
    if (std::fabs(got - expected) <= share * size + spread + rounding) return;
    found = "offset " + std::to_string(here) + " holds " + std::to_string(got) + ", not " +
            std::to_string(expected);
  });
  return found;
}

}  // namespace test::oracle
