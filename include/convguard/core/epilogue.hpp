// What happens to a convolution's result on its way into the output.
#pragma once

#include <optional>

#include <convguard/core/tensor.hpp>

namespace convguard {

/// output = relu(alpha * convolution + beta * output + scale * residual + bias), each part optional:
/// `epilogue{}.bias(b).relu()`. A filter gradient takes only alpha and beta.
struct epilogue {
  double convolution_scale = 1;
  double output_scale = 0;
  double residual_scale = 1;
  std::optional<tensor> bias_tensor;
  std::optional<tensor> residual_tensor;
  bool applies_relu = false;

  /// Scales the convolution; 1 by default.
  [[nodiscard]] epilogue alpha(double scale) const { return with(&epilogue::convolution_scale, scale); }
  /// With 0, the default, the output is never read and may hold anything.
  [[nodiscard]] epilogue beta(double scale) const { return with(&epilogue::output_scale, scale); }
  /// One value for each output channel, shaped {K} or {1, K, 1, ...}.
  [[nodiscard]] epilogue bias(const tensor& values) const { return with(&epilogue::bias_tensor, values); }
  /// Shaped like the output. It may be the output itself.
  [[nodiscard]] epilogue residual(const tensor& values, double scale = 1) const {
    return with(&epilogue::residual_tensor, values).with(&epilogue::residual_scale, scale);
  }
  /// Sets negative results to zero, after all else.
  [[nodiscard]] epilogue relu() const { return with(&epilogue::applies_relu, true); }

 private:
  template <class Member, class T>
  [[nodiscard]] epilogue with(Member epilogue::*member, const T& value) const {
    epilogue changed = *this;
    changed.*member = value;
    return changed;
  }
};

}  // namespace convguard
