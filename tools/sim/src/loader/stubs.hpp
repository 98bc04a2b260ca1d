// Some frameworks export stubs under NVIDIA's names, which load the library at the first call. The preloaded
// simulator displaces them, and would hide a missing library. So it calls the stub first, and the stub comes
// back to it through dlsym, by way of any other hook that it would meet on a real machine.
#pragma once

#include <atomic>
#include <optional>

namespace sim {

/// The stub that `caller` would have reached without the simulator, or null.
void* displaced_stub(const char* function, const void* caller);

/// While one exists, `displaced_stub` finds nothing on this thread. A stub may throw.
struct inside_stub {
  inside_stub();
  ~inside_stub();
  inside_stub(const inside_stub&) = delete;
  inside_stub& operator=(const inside_stub&) = delete;
};

/// The status from the displaced stub, or nothing if there is none.
template <class Status, class... Arguments>
std::optional<Status> call_displaced_stub(const char* function, const void* caller, Arguments... arguments) {
  void* const stub = displaced_stub(function, caller);
  if (stub == nullptr) return std::nullopt;
  const inside_stub scope;
  return reinterpret_cast<Status (*)(Arguments...)>(stub)(arguments...);
}

/// The module whose stub for cudnnCreate has been called, if there is one.
inline std::atomic<void*> module_of_cudnn_stubs{nullptr};

/// Its stub for another function, or null.
void* cudnn_stub(const char* function);

/// First in a function of cuDNN's that convguard-exec hooks. It costs one load where there are no stubs.
#define SIM_BY_WAY_OF_STUB(name, ...)                                                      \
  if (void* const stub = module_of_cudnn_stubs != nullptr ? cudnn_stub(#name) : nullptr) { \
    const inside_stub scope;                                                               \
    return reinterpret_cast<decltype(&::name)>(stub)(__VA_ARGS__);                         \
  }

}  // namespace sim
