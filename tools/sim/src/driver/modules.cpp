// Loading GPU code, and launching it: as empty, unless it is convguard's own.
#include <cstring>

#include "core/memory.hpp"
#include "core/queue.hpp"
#include "core/unsimulated.hpp"
#include "cuda/kernels.hpp"
#include "driver/cubin.hpp"
#include "driver/entry.hpp"
#include "driver/own_kernels.hpp"

namespace sim {

namespace {

// How CUlaunchConfig begins.
struct driver_launch {
  unsigned grid[3], block[3], shared_bytes;
  cudaStream_t stream;
};

int launch_from_driver(dim3 grid, dim3 block, cudaStream_t on) {
  const int status = as_runtime(launch_empty_kernel, nullptr, grid, block, on);
  return status == cudaErrorInvalidConfiguration ? cudaErrorInvalidValue : status;
}

int tell_kernel_attribute(int* value, int attribute) {
  constexpr int max_threads = 0, ptx_version = 5, binary_version = 6;  // CUfunction_attribute
  return driver_call(needs::nothing, [&](world& w) {
    give(value, 0);
    if (attribute == max_threads) *value = w.gpu.attributes.at(cudaDevAttrMaxThreadsPerBlock);
    if (attribute == ptx_version || attribute == binary_version) *value = w.gpu.compute_capability;
  });
}

void place_variable(world& w, module_variable& variable) {
  const auto base = add_block(w, memory_kind::device, w.thread().device, variable.bytes).base;
  variable.memory = w.blocks.at(base);
  std::byte* const data = variable.memory->data();
  std::memset(data, 0, variable.bytes);
  std::memcpy(data, variable.initial.data(), variable.initial.size());
  variable.memory->written.add(0, variable.bytes);
}

}  // namespace

// This needs no context: cuDNN loads what it compiles while it builds a plan, which it does here without one.
SIM_DRIVER(cuModuleLoadData)(void** handle, const char* image) {
  return driver_call(needs::nothing, [&](world& w) {
    require(handle != nullptr && image != nullptr);
    const object_id id = new_id();
    w.modules[id] = {cubin_variables(image)};
    *handle = as_handle<void*>(id);
  });
}
SIM_DRIVER(cuModuleLoadDataEx)(void** handle, const char* image) {
  return convguard_sim_cuModuleLoadData(handle, image);
}
SIM_DRIVER(cuModuleLoadFatBinary)(void** handle, const char* image) {
  return convguard_sim_cuModuleLoadData(handle, image);
}

SIM_DRIVER(cuModuleUnload)(void* handle) {
  return driver_call(needs::nothing, [&](world& w) {
    if (w.outlived(handle)) return;
    const auto variables = w.find(w.modules, handle, "module").variables.value_or(module_variables{});
    w.modules.erase(address_of(handle));
    for (const auto& entry : variables) {
      const auto& memory = entry.second.memory;
      if (!memory || !memory->live) continue;
      wait_for_device(w, memory->device);
      remove_block(w, memory);
    }
  });
}

SIM_DRIVER(cuModuleGetGlobal_v2)
(std::uintptr_t* address, std::size_t* bytes, void* handle, const char* name) {
  return driver_call(needs::context, [&](world& w) {
    require(name != nullptr);
    auto& variables = w.find(w.modules, handle, "module").variables;
    if (!variables) end_unsimulated("cuModuleGetGlobal is simulated only for a cubin");
    const auto found = variables->find(name);
    require(found != variables->end(), cudaErrorSymbolNotFound);
    auto& variable = found->second;
    if (!variable.memory) place_variable(w, variable);
    if (address != nullptr) *address = variable.memory->base;
    if (bytes != nullptr) *bytes = variable.bytes;
  });
}

// Other code than convguard's is never read, so every kernel is found, and is the same token.
SIM_DRIVER(cuModuleGetFunction)(void** handle) {
  return driver_call(needs::nothing, [&](world&) { give(handle, code_token()); });
}
SIM_DRIVER(cuLibraryLoadData)(void** library, const char* image) {
  if (!is_own_code(image)) return convguard_sim_cuModuleGetFunction(library);
  return driver_call(needs::init, [&](world&) { return load_own_library(library, image); });
}
SIM_DRIVER(cuLibraryGetKernel)(void** kernel, void* library, const char* name) {
  if (!is_own_handle(library)) return convguard_sim_cuModuleGetFunction(kernel);
  return driver_call(needs::init, [&](world&) { return get_own_kernel(kernel, library, name); });
}
SIM_DRIVER(cuKernelGetFunction)(void** function, void* kernel) {
  if (!is_own_handle(kernel)) return convguard_sim_cuModuleGetFunction(function);
  return as_runtime(get_own_function, function, kernel);
}

#define SIM_GIVES_STATUS(name, status)                                 \
  SIM_DRIVER(name)() {                                                 \
    return driver_call(needs::nothing, [](world&) { return status; }); \
  }

// clang-format off
SIM_GIVES_STATUS(cuLibraryUnload, cudaSuccess)
SIM_GIVES_STATUS(cuKernelSetAttribute, cudaSuccess) SIM_GIVES_STATUS(cuFuncSetAttribute, cudaSuccess)
SIM_GIVES_STATUS(cuFuncSetCacheConfig, cudaSuccess)

// cuDNN may try these while it plans, and does without them.
#define SIM_REFUSED(name) SIM_GIVES_STATUS(name, cudaErrorNotSupported)
SIM_REFUSED(cuCtxGetLimit) SIM_REFUSED(cuLibraryLoadFromFile) SIM_REFUSED(cuOccupancyMaxPotentialClusterSize)
SIM_REFUSED(cuLinkCreate) SIM_REFUSED(cuLinkAddData) SIM_REFUSED(cuLinkComplete) SIM_REFUSED(cuLinkDestroy)
SIM_REFUSED(cuLinkCreate_v2) SIM_REFUSED(cuLinkAddData_v2)
SIM_REFUSED(cuTensorMapEncodeTiled) SIM_REFUSED(cuTensorMapEncodeIm2col)

SIM_DRIVER(cuModuleGetLoadingMode)(int* mode) {
  // clang-format on
  constexpr int lazy = 2;
  return driver_call(needs::nothing, [&](world&) { give(mode, lazy); });
}

SIM_DRIVER(cuFuncGetAttribute)(int* value, int attribute, void*) {
  return tell_kernel_attribute(value, attribute);
}
SIM_DRIVER(cuKernelGetAttribute)(int* value, int attribute, void*, int) {
  return tell_kernel_attribute(value, attribute);
}

SIM_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor)
(int* blocks, void* kernel, int threads, std::size_t shared_bytes) {
  return as_runtime(cudaOccupancyMaxActiveBlocksPerMultiprocessor, blocks, kernel, threads, shared_bytes);
}
SIM_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
(int* blocks, void* kernel, int threads, std::size_t shared_bytes, unsigned) {
  return as_runtime(cudaOccupancyMaxActiveBlocksPerMultiprocessor, blocks, kernel, threads, shared_bytes);
}

SIM_DRIVER(cuLaunchKernel)
(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z,
 unsigned, cudaStream_t on, void** parameters) {
  const dim3 grid{grid_x, grid_y, grid_z}, block{x, y, z};
  return is_own_handle(function) ? as_runtime(launch_own_kernel, function, grid, block, on, parameters)
                                 : launch_from_driver(grid, block, on);
}
SIM_DRIVER(cuLaunchCooperativeKernel)
(void*, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z, unsigned,
 cudaStream_t on) {
  return launch_from_driver({grid_x, grid_y, grid_z}, {x, y, z}, on);
}
SIM_DRIVER(cuLaunchKernelEx)(const driver_launch* how) {
  if (how == nullptr) return cudaErrorInvalidValue;
  return launch_from_driver({how->grid[0], how->grid[1], how->grid[2]},
                            {how->block[0], how->block[1], how->block[2]}, how->stream);
}

}  // namespace sim
