// What happens to a convolution's result on its way into the output.
#pragma once

#include <optional>

#include <convguard/core/activation.hpp>
#include <convguard/core/tensor.hpp>

namespace convguard {

/// output = activation(alpha * channel scale * convolution + beta * output + residual scale * residual +
/// bias), each part optional: `epilogue{}.bias(b).activate(activation::silu)`. The residual may come after
/// the activation instead. A filter gradient takes only alpha and beta.
struct epilogue {
  double convolution_scale = 1;
  double output_scale = 0;
  double residual_scale = 1;
  std::optional<tensor> bias_tensor;
  std::optional<tensor> residual_tensor;
  bool applies_relu = false;
  activation function = activation::none;  ///< Any but ReLU.
  double function_parameter = 0;
  std::optional<tensor> scale_tensor;
  bool residual_follows_activation = false;
  bool residual_is_output = false;

  /// Scales the convolution; 1 by default.
  [[nodiscard]] epilogue alpha(double scale) const { return with(&epilogue::convolution_scale, scale); }
  /// With 0, the default, the output is never read and may hold anything.
  [[nodiscard]] epilogue beta(double scale) const { return with(&epilogue::output_scale, scale); }
  /// One value for each output channel, shaped {K} or {1, K, 1, ...}; or for each sample too, {N, K} or
  /// {N, K, 1, ...}.
  [[nodiscard]] epilogue bias(const tensor& values) const { return with(&epilogue::bias_tensor, values); }
  /// Scales the convolution by one value for each output channel, as quantised layers do.
  [[nodiscard]] epilogue channel_scale(const tensor& values) const {
    return with(&epilogue::scale_tensor, values);
  }

  /// Shaped like the output, and added before the activation. It may be the output itself.
  [[nodiscard]] epilogue residual(const tensor& values, double scale = 1) const {
    return with_residual(values, scale, false);
  }
  /// The same, added after the activation.
  [[nodiscard]] epilogue residual_after(const tensor& values, double scale = 1) const {
    return with_residual(values, scale, true);
  }
  /// The output is the residual. This says so where tensors have no addresses yet.
  [[nodiscard]] epilogue residual_in_place(double scale = 1) const { return with_residual({}, scale, false); }
  /// The same, added after the activation.
  [[nodiscard]] epilogue residual_after_in_place(double scale = 1) const {
    return with_residual({}, scale, true);
  }

  /// Sets negative results to zero.
  [[nodiscard]] epilogue relu() const { return activate(activation::relu); }
  /// Applies this function. Leaky ReLU gets the slope 0.01, and ELU the factor 1.
  [[nodiscard]] epilogue activate(activation chosen) const {
    const bool known = static_cast<std::size_t>(chosen) < detail::activation_table.size();
    return activate(chosen, known ? detail::row_of(chosen).usual_parameter : 0);
  }
  /// The same with leaky ReLU's slope, or ELU's factor.
  [[nodiscard]] epilogue activate(activation chosen, double parameter) const {
    epilogue changed = *this;
    changed.applies_relu = chosen == activation::relu;
    changed.function = changed.applies_relu ? activation::none : chosen;
    changed.function_parameter = parameter;
    return changed;
  }

 private:
  [[nodiscard]] epilogue with_residual(const std::optional<tensor>& values, double scale, bool after) const {
    epilogue changed = *this;
    changed.residual_tensor = values;
    changed.residual_scale = scale;
    changed.residual_follows_activation = after;
    changed.residual_is_output = !values;
    return changed;
  }

  template <class Member, class T>
  [[nodiscard]] epilogue with(Member epilogue::*member, const T& value) const {
    epilogue changed = *this;
    changed.*member = value;
    return changed;
  }
};

}  // namespace convguard
