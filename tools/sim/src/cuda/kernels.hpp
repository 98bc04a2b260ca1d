// The program's own kernels. Their code is for a GPU, so they are launched as empty.
#pragma once

#include "core/world.hpp"

namespace sim {

/// Queues a kernel that does nothing. The first one in a process prints a notice. `kernel` is null for one
/// that comes through the driver.
cudaError_t launch_empty_kernel(const void* kernel, dim3 grid, dim3 block, cudaStream_t stream);

/// Stands for any library or kernel.
void* code_token();

}  // namespace sim
