// The legacy convolution algorithms. The real library cannot be asked about them without a device, so their
// limits follow cuDNN's documentation and their workspace sizes are only of a likely order.
#pragma once

#include <optional>

#include "core/world.hpp"

namespace sim {

int algorithm_count(direction pass);
bool is_deterministic(direction pass, int algorithm);

/// `problem` on that algorithm with its workspace size, or nothing if it is not supported.
std::optional<convolution> with_algorithm(const world& w, convolution problem, int algorithm,
                                          cudnnMathType_t math);

}  // namespace sim
