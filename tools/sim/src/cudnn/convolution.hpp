// Launching a convolution and its epilogue under the test's rules, for the backend and legacy APIs alike.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "cudnn/kernel.hpp"

namespace sim {

/// value = operation(scale * value, operand_scale * operand)
struct pointwise {
  enum class operation { identity, add, multiply, relu, sigmoid, tanh, elu, swish, gelu, gelu_tanh };

  operation what = operation::identity;
  double scale = 1;
  std::optional<tensor> operand;
  double operand_scale = 1;
  double lower = 0, lower_slope = 0, upper = std::numeric_limits<double>::infinity();  ///< Of a ReLU.
  double factor = 1;  ///< The alpha of an ELU, or the beta of a swish.

  [[nodiscard]] double apply(double value, double other) const;
};

/// The output tensor of `c` is where the last step of the epilogue writes.
void launch_convolution(cudnn_call_state& state, const cudnn_handle& handle, convolution c,
                        std::vector<pointwise> epilogue);

bool is_removed(const world& w, const convolution& c);
/// The workspace size that a rule puts in place of the true one.
std::optional<std::size_t> inflated_workspace(const world& w, const convolution& c);
/// Made up: it grows with the work, falls with tensor cores, and differs a little between engines.
double made_up_milliseconds(const world& w, const convolution& c);

}  // namespace sim
