// A convolution as a value: everything about it but the addresses.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <convguard/core/epilogue.hpp>
#include <convguard/core/geometry.hpp>
#include <convguard/core/tensor.hpp>
#include <convguard/detail/base/finite.hpp>

namespace convguard {

/// Which of a layer's three convolutions is meant.
enum class direction { forward, backward_data, backward_filter };

/// Such as "backward-data".
inline const char* to_string(direction way) {
  static constexpr std::array names{"forward", "backward-data", "backward-filter"};
  return names[static_cast<std::size_t>(way)];
}

/// The addresses that go with a `problem`. `x`, `w` and `y` are the layer's input, filter and output, or
/// their gradients; so a transposed layer reads `x` and writes `y`. Only the one that is written must not be
/// const.
struct buffers {
  device_pointer x = nullptr;
  device_pointer w = nullptr;
  device_pointer y = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;  ///< May stay null if the problem says that it is the output.
  const void* scale = nullptr;
  const void* second_bias = nullptr;
  const void* second_residual = nullptr;  ///< Of two residuals, the one after the activation.
};

/// `x`, `w` and `y` always stand for the forward convolution's input, filter and output, so backward-data
/// writes `x` and backward-filter writes `w`. The factories take the inputs first and the output last.
struct problem {
  convguard::direction direction = convguard::direction::forward;
  tensor_desc x, w, y;
  convguard::geometry geometry;
  double alpha = 1;
  double beta = 0;
  double residual_scale = 1;
  std::optional<tensor_desc> bias;
  std::optional<tensor_desc> residual;
  bool residual_is_output = false;
  bool is_transposed = false;  ///< Backward-data that the caller knows as a transposed convolution.
  convguard::activation activation = convguard::activation::none;
  double activation_parameter = 0;                  ///< Leaky ReLU's slope, or ELU's factor.
  bool residual_after = false;                      ///< It is added after the activation.
  std::optional<tensor_desc> scale = std::nullopt;  ///< Of the convolution, for each channel.
  std::optional<tensor_desc> second_bias = std::nullopt;
  std::optional<tensor_desc> second_residual = std::nullopt;  ///< Of two, the one after the activation.
  double second_residual_scale = 1;
  bool second_residual_is_output = false;
  epilogue::surplus refused = epilogue::surplus::none;  ///< Any other value makes the problem invalid.

  /// The convolution itself, which writes `y`.
  static problem forward(const tensor& x, const tensor& w, const tensor& y, const convguard::geometry& g = {},
                         const epilogue& e = {}) {
    return make(convguard::direction::forward, x, w, y, g, e, y);
  }
  /// The gradient with respect to the input, which writes `dx`.
  static problem backward_data(const tensor& dy, const tensor& w, const tensor& dx,
                               const convguard::geometry& g = {}, const epilogue& e = {}) {
    return make(convguard::direction::backward_data, dx, w, dy, g, e, dx);
  }
  /// The gradient with respect to the filter, which writes `dw`.
  static problem backward_filter(const tensor& x, const tensor& dy, const tensor& dw,
                                 const convguard::geometry& g = {}, const epilogue& e = {}) {
    return make(convguard::direction::backward_filter, x, dw, dy, g, e, dw);
  }
  /// The filter is {input channels, output channels / groups, ...}, as in ONNX and PyTorch.
  static problem transposed(const tensor& x, const tensor& w, const tensor& y,
                            const convguard::geometry& g = {}, const epilogue& e = {}) {
    problem result = backward_data(x, w, y, g, e);
    result.is_transposed = true;
    return result;
  }

  /// The one of `x`, `w` and `y` that is written.
  [[nodiscard]] const tensor_desc& output() const {
    if (direction == convguard::direction::forward) return y;
    return direction == convguard::direction::backward_data ? x : w;
  }

  /// Whether all fields are equal.
  friend bool operator==(const problem& a, const problem& b) {
    const auto same = [&](std::optional<tensor_desc> problem::*t) {
      return (!(a.*t) && !(b.*t)) || a.*t == b.*t;
    };
    return a.direction == b.direction && a.x == b.x && a.w == b.w && a.y == b.y && a.geometry == b.geometry &&
           detail::same_number(a.alpha, b.alpha) && detail::same_number(a.beta, b.beta) &&
           detail::same_number(a.residual_scale, b.residual_scale) && same(&problem::bias) &&
           same(&problem::residual) && a.residual_is_output == b.residual_is_output &&
           a.is_transposed == b.is_transposed && a.activation == b.activation &&
           detail::same_number(a.activation_parameter, b.activation_parameter) &&
           a.residual_after == b.residual_after && same(&problem::scale) && same(&problem::second_bias) &&
           same(&problem::second_residual) &&
           detail::same_number(a.second_residual_scale, b.second_residual_scale) &&
           a.second_residual_is_output == b.second_residual_is_output && a.refused == b.refused;
  }

 private:
  static problem make(convguard::direction way, const tensor& x, const tensor& w, const tensor& y,
                      const convguard::geometry& g, const epilogue& e, const tensor& output) {
    problem p;
    p.direction = way;
    p.x = x.desc(), p.w = w.desc(), p.y = y.desc();
    p.geometry = g;
    p.alpha = e.convolution_scale, p.beta = e.output_scale;
    p.activation = e.function, p.activation_parameter = e.function_parameter;
    p.residual_scale = e.residual_scale, p.second_residual_scale = e.second_residual_scale;
    p.residual_after = e.residual_follows_activation;
    p.refused = e.refused;
    // True if the term is the output itself.
    const auto add = [&output](std::optional<tensor_desc>& term, const std::optional<tensor>& t,
                               bool in_place) {
      if (t || in_place) term = in_place ? output.desc() : t->desc();
      return in_place || (t && output.data() != nullptr && t->data() == output.data());
    };
    add(p.bias, e.bias_tensor, false), add(p.second_bias, e.second_bias_tensor, false);
    add(p.scale, e.scale_tensor, false);
    p.residual_is_output = add(p.residual, e.residual_tensor, e.residual_is_output);
    p.second_residual_is_output =
        add(p.second_residual, e.second_residual_tensor, e.second_residual_is_output);
    return p;
  }
};

namespace detail {

/// The tensors of a problem, for code that treats them alike. `scratch` is our own memory.
enum class role { x, w, y, bias, residual, scale, second_bias, second_residual, scratch };

inline constexpr std::array all_roles{role::x,        role::w,     role::y,           role::bias,
                                      role::residual, role::scale, role::second_bias, role::second_residual};
inline constexpr std::array<const char*, all_roles.size()> role_names{
    "x", "w", "y", "bias", "residual", "scale", "second_bias", "second_residual"};
inline constexpr std::array bias_roles{role::bias, role::second_bias};
inline constexpr std::array residual_roles{role::residual, role::second_residual};

constexpr std::size_t index(role r) { return static_cast<std::size_t>(r); }

constexpr role output_role(direction way) {
  return way == direction::forward ? role::y : way == direction::backward_data ? role::x : role::w;
}

/// Null when the problem has no such tensor. `Problem` is `problem`, const or not.
template <class Problem>
auto find_tensor(Problem& p, role r) -> decltype(&p.x) {
  switch (r) {
    case role::x: return &p.x;
    case role::w: return &p.w;
    case role::y: return &p.y;
    case role::bias: return p.bias ? &*p.bias : nullptr;
    case role::residual: return p.residual ? &*p.residual : nullptr;
    case role::scale: return p.scale ? &*p.scale : nullptr;
    case role::second_bias: return p.second_bias ? &*p.second_bias : nullptr;
    case role::second_residual: return p.second_residual ? &*p.second_residual : nullptr;
    default: return nullptr;
  }
}

/// Whether `r` is a residual that is the output itself.
inline bool is_in_place(const problem& p, role r) {
  return r == role::residual ? p.residual_is_output
                             : r == role::second_residual && p.second_residual_is_output;
}

/// The factor of a bias or a residual.
inline double scale_of(const problem& p, role r) {
  return r == role::residual ? p.residual_scale : r == role::second_residual ? p.second_residual_scale : 1;
}

/// Whether a bias or a residual is added after the activation.
inline bool follows_activation(const problem& p, role r) {
  return r == role::second_residual || (r == role::residual && p.residual_after);
}

/// One address for each of `all_roles`.
using addresses = std::array<void*, all_roles.size()>;

/// `==` calls memcmp, whose wide loads stall on addresses that were just stored one by one.
inline bool same(const addresses& a, const addresses& b) {
  return a[0] == b[0] && a[1] == b[1] && a[2] == b[2] && a[3] == b[3] && a[4] == b[4] && a[5] == b[5] &&
         a[6] == b[6] && a[7] == b[7];
}

/// The direction as the caller sees it, to whom a transposed layer runs forward.
inline direction callers_direction(const problem& p) {
  return p.is_transposed && p.direction == direction::backward_data ? direction::forward : p.direction;
}

inline const device_pointer& output_of(const buffers& b, const problem& p) {
  const direction way = callers_direction(p);
  return way == direction::forward ? b.y : way == direction::backward_data ? b.x : b.w;
}

inline bool output_is_const(const buffers& b, const problem& p) { return output_of(b, p).read_only(); }

/// A residual in place that has no address gets the output's.
inline addresses addresses_of(const buffers& b, const problem& p) {
  const bool swapped = callers_direction(p) != p.direction;
  const auto input = [&](const void* data, bool in_place = false) -> void* {
    if (in_place && data == nullptr) return output_of(b, p);
    return const_cast<void*>(data);
  };
  return {swapped ? b.y : b.x,
          b.w,
          swapped ? b.x : b.y,
          input(b.bias),
          input(b.residual, p.residual_is_output),
          input(b.scale),
          input(b.second_bias),
          input(b.second_residual, p.second_residual_is_output)};
}

/// The inverse of `addresses_of`.
inline buffers buffers_of(const addresses& at, const problem& p) {
  const bool swapped = callers_direction(p) != p.direction;
  return {at[swapped ? 2 : 0], at[1], at[swapped ? 0 : 2], at[3], at[4], at[5], at[6], at[7]};
}

/// Names pointers that come in the order of the public calls: two inputs, the output, then the epilogue's.
template <class... Epilogue>
buffers arrange(direction way, device_pointer first, device_pointer second, device_pointer output,
                Epilogue... rest) {
  if (way == direction::forward) return {first, second, output, rest...};
  if (way == direction::backward_data) return {output, second, first, rest...};
  return {first, output, second, rest...};
}

/// The buffers of a one-line call, whose arguments made `p`.
inline buffers buffers_of_call(const problem& p, const tensor& first, const tensor& second,
                               const tensor& output, const epilogue& e) {
  const auto data = [](const std::optional<tensor>& t) { return t ? t->data() : nullptr; };
  const void* const read_only = output.data();
  return arrange(callers_direction(p), first.data(), second.data(),
                 output.read_only() ? device_pointer(read_only) : device_pointer(output.data()),
                 data(e.bias_tensor), data(e.residual_tensor), data(e.scale_tensor),
                 data(e.second_bias_tensor), data(e.second_residual_tensor));
}

/// What the caller calls this tensor.
inline const char* argument_name(const problem& p, role r) {
  using names = std::array<const char*, 3>;
  static constexpr std::array table{names{"x", "w", "y"}, names{"dx", "w", "dy"}, names{"x", "dw", "dy"},
                                    names{"y", "w", "x"}};
  if (r > role::y) return role_names[index(r)];
  return table[p.is_transposed ? 3 : static_cast<std::size_t>(p.direction)][index(r)];
}

/// The type of the two tensors that are multiplied.
inline dtype input_type(const problem& p) {
  return p.direction == direction::backward_data ? p.y.type : p.x.type;
}

/// For messages about problems that may not be valid.
inline const char* activation_name(const problem& p) {
  return static_cast<std::size_t>(p.activation) < activation_table.size() ? to_string(p.activation)
                                                                          : "unknown";
}

/// Anything beyond alpha and beta.
inline bool has_epilogue(const problem& p) {
  return p.bias || p.residual || p.scale || p.second_bias || p.second_residual ||
         p.activation != activation::none;
}

/// Whether a bias has a value for each sample. With one sample, only {1, K} says so.
inline bool is_per_sample(const tensor_desc& bias) {
  return bias.shape.size() == 2 || (bias.shape.size() > 2 && bias.shape[0] != 1);
}

/// Whether the result depends on what the output held, so that a launch cannot simply be repeated.
inline bool reads_output(const problem& p) {
  return p.beta != 0 || p.residual_is_output || p.second_residual_is_output;
}

}  // namespace detail
}  // namespace convguard
