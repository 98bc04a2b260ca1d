// The program's own kernels. Their code is for a GPU, so they are launched as empty.
#pragma once

#include "core/world.hpp"

namespace sim {

/// Queues a kernel that does nothing. The first one in a process prints a notice.
cudaError_t launch_empty_kernel(dim3 grid, dim3 block, cudaStream_t stream);

/// Stands for any library or kernel.
void* code_token();

}  // namespace sim
