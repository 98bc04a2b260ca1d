// Between strided tensors of any type and packed arrays of doubles, which hold every such value exactly.
#pragma once

#include <convguard_sim/rules.hpp>

#include <cstddef>
#include <vector>

namespace sim {

/// A tensor's elements in the order of its dimensions, the last fastest.
using values = std::vector<double>;

values load(const tensor& layout, const std::byte* data);
/// Rounds to nearest, ties to even.
void store(const tensor& layout, std::byte* data, const values& elements);

/// Rounds to the ten fraction bits that a tensor core keeps of an f32.
float to_tf32(float value);

}  // namespace sim
