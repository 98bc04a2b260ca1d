// What the simulator reads from a module's image: its variables. The code is never read.
#pragma once

#include <optional>

#include "core/objects.hpp"

namespace sim {

/// The `__device__` and `__constant__` variables of a cubin. Nothing for PTX or a fat binary.
/// As in the driver's API, an image has no length but the one that its own tables give.
std::optional<module_variables> cubin_variables(const char* image);

}  // namespace sim
