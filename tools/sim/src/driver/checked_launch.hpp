// Runs one of convguard's kernels on the CPU, and checks each access that it makes.
#pragma once

#include <convguard/detail/kernels/arguments.hpp>

#include "core/world.hpp"
#include "ptx/program.hpp"

namespace sim {

/// An access must be aligned to its size, and stay on the elements of its tensor. Only the output is written,
/// and no element is read or written once it has been. Anything else is a fault, and corrupts the context.
void submit_checked(world& w, stream& on, ptx::program& kernel, unsigned blocks,
                    const convguard::detail::kernels::arguments& given);

}  // namespace sim
