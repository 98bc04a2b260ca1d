// Convolution as Winograd and FFT engines do it, so that it rounds as they do.
#pragma once

#include <convguard_sim/rules.hpp>

#include <array>
#include <vector>

namespace sim {

/// x, w and y, each packed in the order of its dimensions.
using packed_tensors = std::array<std::vector<float>*, 3>;

/// Adds the convolution to whichever tensor is the output of `c`. `c.method` must not be `direct`.
void convolve_transformed(const convolution& c, const packed_tensors& tensors);

}  // namespace sim
