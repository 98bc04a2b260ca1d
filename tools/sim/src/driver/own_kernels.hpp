// convguard's own kernels. Their PTX is interpreted, with a check of every access.
#pragma once

#include "core/world.hpp"

namespace sim {

/// Whether `image` is PTX of convguard's.
bool is_own_code(const char* image);
/// Whether a library, kernel or function came from that.
bool is_own_handle(const void* handle);

// The driver's calls for those. They can be made to fail.
cudaError_t load_own_library(void** library, const char* image);
cudaError_t get_own_kernel(void** kernel, void* library, const char* name);
cudaError_t get_own_function(void** function, void* kernel);
cudaError_t launch_own_kernel(void* function, dim3 grid, dim3 block, cudaStream_t stream, void** parameters);

}  // namespace sim
