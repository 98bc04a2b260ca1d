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

/// The addresses that go with a `problem`, named as there.
struct buffers {
  void* x = nullptr;
  void* w = nullptr;
  void* y = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;  ///< May stay null if the problem says that it is the output.
  const void* scale = nullptr;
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
  bool relu = false;
  bool residual_is_output = false;
  bool is_transposed = false;  ///< Backward-data that the caller knows as a transposed convolution.
  convguard::activation activation = convguard::activation::none;  ///< The factories give ReLU as `relu`.
  double activation_parameter = 0;                                 ///< Leaky ReLU's slope, or ELU's factor.
  bool residual_after = false;                                     ///< It is added after the activation.
  std::optional<tensor_desc> scale = std::nullopt;                 ///< Of the convolution, for each channel.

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
    return a.direction == b.direction && a.x == b.x && a.w == b.w && a.y == b.y && a.geometry == b.geometry &&
           detail::same_number(a.alpha, b.alpha) && detail::same_number(a.beta, b.beta) &&
           detail::same_number(a.residual_scale, b.residual_scale) && a.bias == b.bias &&
           a.residual == b.residual && a.relu == b.relu && a.residual_is_output == b.residual_is_output &&
           a.is_transposed == b.is_transposed && a.activation == b.activation &&
           detail::same_number(a.activation_parameter, b.activation_parameter) &&
           a.residual_after == b.residual_after && a.scale == b.scale;
  }

 private:
  static problem make(convguard::direction way, const tensor& x, const tensor& w, const tensor& y,
                      const convguard::geometry& g, const epilogue& e, const tensor& output) {
    const auto describe = [](const std::optional<tensor>& t) {
      return t ? std::optional(t->desc()) : std::nullopt;
    };
    const bool aliased =
        e.residual_tensor && output.data() != nullptr && e.residual_tensor->data() == output.data();
    return {way,
            x.desc(),
            w.desc(),
            y.desc(),
            g,
            e.convolution_scale,
            e.output_scale,
            e.residual_scale,
            describe(e.bias_tensor),
            e.residual_is_output ? output.desc() : describe(e.residual_tensor),
            e.applies_relu,
            aliased || e.residual_is_output,
            false,
            e.function,
            e.function_parameter,
            e.residual_follows_activation,
            describe(e.scale_tensor)};
  }
};

namespace detail {

/// The tensors of a problem, for code that treats them alike. `scratch` is our own memory.
enum class role { x, w, y, bias, residual, scale, scratch };

inline constexpr std::array all_roles{role::x, role::w, role::y, role::bias, role::residual, role::scale};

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
    default: return nullptr;
  }
}

/// One address for each of `all_roles`.
using addresses = std::array<void*, all_roles.size()>;

/// `==` calls memcmp, whose wide loads stall on addresses that were just stored one by one.
inline bool same(const addresses& a, const addresses& b) {
  return a[0] == b[0] && a[1] == b[1] && a[2] == b[2] && a[3] == b[3] && a[4] == b[4] && a[5] == b[5];
}

inline addresses addresses_of(const buffers& b) {
  return {
      b.x, b.w, b.y, const_cast<void*>(b.bias), const_cast<void*>(b.residual), const_cast<void*>(b.scale)};
}

/// The same, with the output's for a residual in place that has no address of its own.
inline addresses addresses_of(const buffers& b, const problem& p) {
  // Without an index, so that the addresses stay in registers.
  void* const output = p.direction == direction::forward         ? b.y
                       : p.direction == direction::backward_data ? b.x
                                                                 : b.w;
  const void* const residual = p.residual_is_output && b.residual == nullptr ? output : b.residual;
  return addresses_of({b.x, b.w, b.y, b.bias, residual, b.scale});
}

/// Puts two inputs and an output, in the order of the public calls, into their roles.
inline buffers arrange(direction way, const void* first, const void* second, void* output, const void* bias,
                       const void* residual, const void* scale) {
  void* const a = const_cast<void*>(first);
  void* const b = const_cast<void*>(second);
  if (way == direction::forward) return {a, b, output, bias, residual, scale};
  if (way == direction::backward_data) return {output, b, a, bias, residual, scale};
  return {a, output, b, bias, residual, scale};
}

/// What the caller calls this tensor.
inline const char* argument_name(const problem& p, role r) {
  using names = std::array<const char*, all_roles.size()>;
  static constexpr std::array table{
      names{"x", "w", "y", "bias", "residual", "scale"}, names{"dx", "w", "dy", "bias", "residual", "scale"},
      names{"x", "dw", "dy", "bias", "residual", "scale"}, names{"y", "w", "x", "bias", "residual", "scale"}};
  return table[p.is_transposed ? 3 : static_cast<std::size_t>(p.direction)][index(r)];
}

/// The type of the two tensors that are multiplied.
inline dtype input_type(const problem& p) {
  return p.direction == direction::backward_data ? p.y.type : p.x.type;
}

inline activation activation_of(const problem& p) { return p.relu ? activation::relu : p.activation; }

/// For messages about problems that may not be valid.
inline const char* activation_name(const problem& p) {
  return static_cast<std::size_t>(p.activation) < activation_table.size() ? to_string(activation_of(p))
                                                                          : "unknown";
}

/// Anything beyond alpha and beta.
inline bool has_epilogue(const problem& p) {
  return p.bias || p.residual || p.scale || activation_of(p) != activation::none;
}

/// Whether a bias has a value for each sample. With one sample, only {1, K} says so.
inline bool is_per_sample(const tensor_desc& bias) {
  return bias.shape.size() == 2 || (bias.shape.size() > 2 && bias.shape[0] != 1);
}

/// Whether the result depends on what the output held, so that a launch cannot simply be repeated.
inline bool reads_output(const problem& p) { return p.beta != 0 || p.residual_is_output; }

}  // namespace detail
}  // namespace convguard
