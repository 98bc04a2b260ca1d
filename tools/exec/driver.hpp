// Calling the CUDA driver. Its statuses and device attributes have the runtime's numbers.
#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <atomic>

#include "deviceless/dlsym_hook.hpp"

namespace convguard::preload {

inline void* driver_symbol(const char* name) {
  static std::atomic<void*> library{nullptr};
  if (library == nullptr) library = dlopen("libcuda.so.1", RTLD_LAZY);
  return library != nullptr ? deviceless::unreplaced_symbol(library, name) : nullptr;
}

template <class... Arguments>
cudaError_t call_driver(std::atomic<void*>& known, const char* name, Arguments... arguments) {
  if (known == nullptr) known = driver_symbol(name);
  if (known == nullptr) return cudaErrorInsufficientDriver;
  return static_cast<cudaError_t>(reinterpret_cast<int (*)(Arguments...)>(known.load())(arguments...));
}

}  // namespace convguard::preload

/// The driver's function of that name. The arguments must have the types of its parameters.
#define DRIVER(name)                                                      \
  [](auto... arguments) {                                                 \
    static std::atomic<void*> known{nullptr};                             \
    return ::convguard::preload::call_driver(known, #name, arguments...); \
  }
