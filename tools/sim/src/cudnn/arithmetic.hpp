// The convolution itself, as matrix products over gathered patches.
#pragma once

#include <convguard_sim/rules.hpp>

#include "cudnn/values.hpp"

namespace sim {

/// The output of `c`, before alpha and beta. The inputs come in the order x, w, y, less the output.
/// Sums are kept in f32 (f64 for f64, and exactly for int8), and f32 inputs are rounded to TF32 on tensor
/// cores.
values convolve(const convolution& c, const values& first, const values& second);

}  // namespace sim
