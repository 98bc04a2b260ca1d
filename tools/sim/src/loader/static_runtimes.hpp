// A CUDA runtime that is linked statically cannot be displaced by a preload. Its functions are found in the
// module's symbol table, and their first instruction is replaced in memory with a jump to the simulator.
#pragma once

namespace sim {

/// Does so for every module that was loaded since the last call. NVIDIA's own libraries are left alone.
void redirect_static_runtimes();

/// Of the module that holds `address`.
bool has_redirected_runtime(const void* address);

/// The major version of the runtime that was last redirected, or 0.
int static_runtime_major();

}  // namespace sim
