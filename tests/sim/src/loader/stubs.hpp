// Some frameworks export stubs under NVIDIA's names, which load the library at the first call. The preloaded
// simulator displaces them, and would hide a missing library. So it calls the stub first, and the stub comes
// back to it through dlsym.
#pragma once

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

}  // namespace sim
