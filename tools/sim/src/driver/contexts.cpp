// Primary contexts, and which of them is current. The runtime's current device is the same state.
#include <array>

#include "driver/entry.hpp"

namespace sim {

namespace {

// As on a real driver, a device's primary context keeps its address through resets, but not its id.
constexpr object_id first_context = 0xC0C0'0000'0000'0000;

// What cuCtxPushCurrent has covered.
thread_local std::array<void*, 32> covered_contexts;
thread_local std::size_t covered_count = 0;

void* current_context(const world& w) {
  return w.thread().has_context ? context_of(w.thread().device) : nullptr;
}

// Null stands for the current context.
int ordinal_of(const world& w, const void* context) {
  const object_id ordinal = address_of(context != nullptr ? context : current_context(w)) - first_context;
  require(ordinal < w.visible.size(), cudaErrorDeviceUninitialized);
  return static_cast<int>(ordinal);
}

void make_current(const world& w, const void* context) {
  if (context != nullptr) w.thread().device = ordinal_of(w, context);
  w.thread().has_context = context != nullptr;
}

void fail_if_asked(world& w, call which) {
  const auto injected = static_cast<cudaError_t>(w.failures.strike(which).status);
  require(injected == cudaSuccess, injected);
}

}  // namespace

void* context_of(int ordinal) { return as_handle<void*>(first_context + static_cast<object_id>(ordinal)); }

SIM_DRIVER(cuDevicePrimaryCtxRetain)(void** context, int device) {
  return driver_call(needs::init, [&](world&) {
    give(context, context_of(device));
    return cudaInitDevice(device, 0, 0);
  });
}

// The context stays, as it does while the runtime holds it too.
SIM_DRIVER(cuDevicePrimaryCtxRelease_v2)(int device) {
  return driver_call(needs::init, [&](world& w) {
    require(w.device_at(device).context != 0, cudaErrorDeviceUninitialized);
  });
}
SIM_DRIVER(cuDevicePrimaryCtxRelease)(int device) {
  return convguard_sim_cuDevicePrimaryCtxRelease_v2(device);
}

SIM_DRIVER(cuDevicePrimaryCtxGetState)(int device, unsigned* flags, int* active) {
  return driver_call(needs::init, [&](world& w) {
    give(active, w.device_at(device).context != 0 ? 1 : 0);
    give(flags, 0U);
  });
}

// The flags choose how the host waits, which changes nothing here.
SIM_DRIVER(cuDevicePrimaryCtxSetFlags_v2)(int device, unsigned) {
  return driver_call(needs::init, [&](world& w) { w.device_at(device); });
}
SIM_DRIVER(cuDevicePrimaryCtxSetFlags)(int device, unsigned flags) {
  return convguard_sim_cuDevicePrimaryCtxSetFlags_v2(device, flags);
}

SIM_DRIVER(cuCtxGetCurrent)(void** context) {
  return driver_call(needs::init, [&](world& w) {
    fail_if_asked(w, call::cuCtxGetCurrent);
    give(context, current_context(w));
  });
}

SIM_DRIVER(cuCtxSetCurrent)(void* context) {
  return driver_call(needs::init, [&](world& w) { make_current(w, context); });
}

SIM_DRIVER(cuCtxPushCurrent_v2)(void* context) {
  return driver_call(needs::init, [&](world& w) {
    require(context != nullptr && covered_count < covered_contexts.size());
    void* const covered = current_context(w);
    make_current(w, context);
    covered_contexts[covered_count++] = covered;
  });
}
SIM_DRIVER(cuCtxPushCurrent)(void* context) { return convguard_sim_cuCtxPushCurrent_v2(context); }

SIM_DRIVER(cuCtxPopCurrent_v2)(void** context) {
  return driver_call(needs::context, [&](world& w) {
    if (context != nullptr) *context = current_context(w);
    make_current(w, covered_count != 0 ? covered_contexts[--covered_count] : nullptr);
  });
}
SIM_DRIVER(cuCtxPopCurrent)(void** context) { return convguard_sim_cuCtxPopCurrent_v2(context); }

SIM_DRIVER(cuCtxGetId)(void* context, unsigned long long* id) {
  return driver_call(needs::init, [&](world& w) {
    fail_if_asked(w, call::cuCtxGetId);
    require(id != nullptr);
    const object_id current = w.device_at(ordinal_of(w, context)).context;
    require(current != 0, cudaErrorContextIsDestroyed);
    *id = current;
  });
}

SIM_DRIVER(cuCtxGetDevice_v2)(int* device, void* context) {
  return driver_call(needs::init, [&](world& w) { give(device, ordinal_of(w, context)); });
}
SIM_DRIVER(cuCtxGetDevice)(int* device) { return convguard_sim_cuCtxGetDevice_v2(device, nullptr); }

SIM_DRIVER(cuCtxSynchronize)() { return as_runtime(cudaDeviceSynchronize); }

SIM_DRIVER(cuCtxSynchronize_v2)(void* context) {
  return driver_call(needs::init, [&](world& w) {
    void* const before = current_context(w);
    make_current(w, context_of(ordinal_of(w, context)));
    const cudaError_t status = cudaDeviceSynchronize();
    make_current(w, before);
    return status;
  });
}

SIM_DRIVER(cuCtxGetStreamPriorityRange)(int* least, int* greatest) {
  return as_runtime(cudaDeviceGetStreamPriorityRange, least, greatest);
}

}  // namespace sim
