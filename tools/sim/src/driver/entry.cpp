#include "driver/entry.hpp"

#include <string>
#include <string_view>

#include "core/unsimulated.hpp"
#include "tables.hpp"

namespace sim {

void begin_driver_call(world& w, const char* function, needs what) {
  constexpr std::string_view prefix = "convguard_sim_";
  w.current_call = std::string_view{function}.rfind(prefix, 0) == 0 ? function + prefix.size() : "the driver";
  require(w.setup.driver_cuda != 0, cudaErrorStubLibrary);
  if (what == needs::nothing) return;
  require((w.driver_initialized || w.started) && w.driver_error() == cudaSuccess,
          cudaErrorInitializationError);
  require(what != needs::context || w.thread().has_context, cudaErrorDeviceUninitialized);
}

int unsimulated_driver_call(const char* name) {
  return driver_call(needs::nothing,
                     [&](world&) { end_unsimulated(std::string{name} + " is not simulated"); });
}

SIM_DRIVER(cuInit)(unsigned flags) {
  return driver_call(needs::nothing, [&](world& w) {
    require(flags == 0);
    w.driver_initialized = true;
    return w.driver_error();
  });
}

SIM_DRIVER(cuDriverGetVersion)(int* version) {
  return driver_call(needs::nothing, [&](world& w) { give(version, w.setup.driver_cuda); });
}

SIM_DRIVER(cuGetErrorName)(int status, const char** name) {
  if (name == nullptr) return cudaErrorInvalidValue;
  *name = nullptr;
  for (const auto& known : driver_statuses) {
    if (known.number == status) *name = known.name;
  }
  return *name != nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

SIM_DRIVER(cuGetErrorString)(int status, const char** text) {
  return convguard_sim_cuGetErrorName(status, text);
}

// This driver logs nothing, so the callback is never called.
SIM_DRIVER(cuLogsRegisterCallback)(void* callback, void* /*data*/, void** handle) {
  if (handle != nullptr) *handle = callback;
  return callback != nullptr ? cudaSuccess : cudaErrorInvalidValue;
}
SIM_DRIVER(cuLogsUnregisterCallback)(void* /*handle*/) { return cudaSuccess; }

}  // namespace sim
