// Devices and their contexts.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <string_view>

#include "core/memory.hpp"
#include "core/queue.hpp"
#include "cuda/entry.hpp"

namespace sim {

namespace {

device_status describe_ordinal(world& w, int ordinal) {
  return w.describe(static_cast<int>(&w.device_at(ordinal) - w.devices.data()));
}

template <class Table>
void erase_on_device(Table& table, int device) {
  for (auto it = table.begin(); it != table.end();)
    it = it->second.device == device ? table.erase(it) : std::next(it);
}

// Pools and their blocks belong to the device and not to its context, so they stay.
void destroy_context(world& w, int ordinal) {
  auto& on = w.device_at(ordinal);
  if (on.context == 0) return;
  wait_for_device(w, ordinal);
  for (const auto& open : std::vector{w.captures}) {
    if (open->device == ordinal) close_capture(w, open);
  }
  for (const auto& entry : std::map{w.blocks}) {
    if (entry.second->device == ordinal && !entry.second->owner) remove_block(w, entry.second);
  }
  const auto handles = w.handles.size();
  erase_on_device(w.handles, ordinal);
  erase_on_device(w.streams, ordinal);
  erase_on_device(w.events, ordinal);
  erase_on_device(w.graphs, ordinal);
  on.own_bytes -= w.setup.context_bytes + (handles - w.handles.size()) * w.setup.handle_bytes;
  on.context = 0;
}

// As on a real driver, a device's primary context keeps its address through resets, but not its id.
constexpr object_id first_context = 0xC0C0'0000'0000'0000;

template <class Body>
int driver_call(call which, Body body) {
  const locked_world w;
  if (const auto injected = w->failures.strike(which)) return injected.status;
  return w->forked ? cudaErrorInitializationError : body(*w);
}

// The driver's statuses that are used here have the same numbers as the runtime's.
int context_get_current(void** context) {
  return driver_call(call::cuCtxGetCurrent, [&](world& w) {
    if (context == nullptr) return cudaErrorInvalidValue;
    const auto& me = w.thread();
    *context = me.has_context ? as_handle<void*>(first_context + static_cast<object_id>(me.device)) : nullptr;
    return cudaSuccess;
  });
}

int context_get_id(void* context, unsigned long long* id) {
  return driver_call(call::cuCtxGetId, [&](world& w) {
    if (id == nullptr) return cudaErrorInvalidValue;
    const auto& me = w.thread();
    if (context == nullptr && !me.has_context) return cudaErrorDeviceUninitialized;
    const auto ordinal =
        context == nullptr ? static_cast<object_id>(me.device) : address_of(context) - first_context;
    if (ordinal >= w.visible.size()) return cudaErrorDeviceUninitialized;
    const object_id current = w.device_at(static_cast<int>(ordinal)).context;
    if (current == 0) return cudaErrorContextIsDestroyed;
    *id = current;
    return cudaSuccess;
  });
}

cudaError_t get_entry_point(call which, const char* symbol, void** function,
                            cudaDriverEntryPointQueryResult* result) {
  return cuda_call(which, [&](world&) {
    require(symbol != nullptr && function != nullptr);
    const std::string_view name{symbol};
    *function = nullptr;
    if (name == "cuCtxGetCurrent") *function = reinterpret_cast<void*>(&context_get_current);
    if (name == "cuCtxGetId") *function = reinterpret_cast<void*>(&context_get_id);
    if (result != nullptr) {
      *result = *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    }
  });
}

}  // namespace

SIM_EXPORT cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long,
                                               cudaDriverEntryPointQueryResult* result) {
  return get_entry_point(call::cudaGetDriverEntryPoint, symbol, function, result);
}

SIM_EXPORT cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned,
                                                        unsigned long long,
                                                        cudaDriverEntryPointQueryResult* result) {
  return get_entry_point(call::cudaGetDriverEntryPointByVersion, symbol, function, result);
}

SIM_EXPORT cudaError_t cudaDriverGetVersion(int* version) {
  return cuda_call(call::cudaDriverGetVersion, [&](world& w) {
    require(version != nullptr);
    *version = w.setup.driver_cuda;
  });
}

SIM_EXPORT cudaError_t cudaGetDeviceCount(int* count) {
  const auto status = cuda_call(call::cudaGetDeviceCount, [&](world& w) {
    require(count != nullptr);
    *count = static_cast<int>(w.visible.size());
  });
  // After its other failures, the real runtime leaves the count as it was.
  if (status == cudaErrorNoDevice && count != nullptr) *count = 0;
  return status;
}

SIM_EXPORT cudaError_t cudaGetDevice(int* ordinal) {
  return cuda_call(call::cudaGetDevice, [&](world& w) {
    require(ordinal != nullptr);
    *ordinal = w.thread().device;
  });
}

SIM_EXPORT cudaError_t cudaSetDevice(int ordinal) {
  return cuda_call(call::cudaSetDevice, [&](world& w) {
    w.enter_context(ordinal);
    w.thread().device = ordinal;
  });
}

SIM_EXPORT cudaError_t cudaInitDevice(int ordinal, unsigned, unsigned) {
  return cuda_call(call::cudaInitDevice, [&](world& w) {
    const bool was_bound = w.thread().has_context;
    w.enter_context(ordinal);
    w.thread().has_context = was_bound;
  });
}

// The flags choose how the host waits, which changes nothing here.
SIM_EXPORT cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return cuda_call(call::cudaSetDeviceFlags,
                   [&](world&) { require((flags & ~unsigned{cudaDeviceMask}) == 0); });
}

SIM_EXPORT cudaError_t cudaDeviceReset() {
  return cuda_call(call::cudaDeviceReset, [](world& w) { destroy_context(w, w.thread().device); });
}

SIM_EXPORT cudaError_t cudaDeviceSynchronize() {
  return cuda_call(call::cudaDeviceSynchronize, [](world& w) {
    for (const auto& open : w.captures) {
      if (open->device == w.thread().device) invalidate(*open, cudaErrorStreamCaptureUnsupported);
    }
    wait_for_device(w, w.thread().device);
    w.throw_if_sticky();
  });
}

SIM_EXPORT cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int ordinal) {
  return cuda_call(call::cudaDeviceGetAttribute, [&](world& w) {
    require(value != nullptr && attribute > 0 && attribute < cudaDevAttrMax);
    *value = describe_ordinal(w, ordinal).attributes[attribute];
  });
}

SIM_EXPORT cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  return cuda_call(call::cudaGetDeviceProperties, [&](world& w) {
    require(properties != nullptr);
    auto status = describe_ordinal(w, ordinal);
    auto& known = status.attributes;
    auto& p = *properties = {};
    std::snprintf(p.name, sizeof p.name, "%s", status.name.c_str());
    auto digits = status.uuid.substr(4);
    digits.erase(std::remove(digits.begin(), digits.end(), '-'), digits.end());
    for (std::size_t i = 0; i < sizeof p.uuid.bytes; ++i) {
      p.uuid.bytes[i] = static_cast<char>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
    }
    p.totalGlobalMem = status.total_bytes;
    p.major = known[cudaDevAttrComputeCapabilityMajor];
    p.minor = known[cudaDevAttrComputeCapabilityMinor];
    p.multiProcessorCount = known[cudaDevAttrMultiProcessorCount];
    p.warpSize = known[cudaDevAttrWarpSize];
    p.regsPerBlock = known[cudaDevAttrMaxRegistersPerBlock];
    p.maxThreadsPerBlock = known[cudaDevAttrMaxThreadsPerBlock];
    p.maxThreadsPerMultiProcessor = known[cudaDevAttrMaxThreadsPerMultiProcessor];
    p.sharedMemPerBlock = static_cast<std::size_t>(known[cudaDevAttrMaxSharedMemoryPerBlock]);
    p.sharedMemPerBlockOptin = static_cast<std::size_t>(known[cudaDevAttrMaxSharedMemoryPerBlockOptin]);
    p.memPitch = static_cast<std::size_t>(known[cudaDevAttrMaxPitch]);
    p.l2CacheSize = known[cudaDevAttrL2CacheSize];
    p.integrated = known[cudaDevAttrIntegrated];
    p.pciBusID = known[cudaDevAttrPciBusId];
    p.memoryPoolsSupported = known[cudaDevAttrMemoryPoolsSupported];
    p.unifiedAddressing = p.managedMemory = p.concurrentManagedAccess = 1;
    p.canMapHostMemory = p.concurrentKernels = 1;
#if CUDART_VERSION < 13000
    p.computeMode = known[cudaDevAttrComputeMode];
#endif
  });
}

SIM_EXPORT cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int ordinal) {
  return cuda_call(call::cudaDeviceGetPCIBusId, [&](world& w) {
    require(text != nullptr && size > 0);
    std::snprintf(text, static_cast<std::size_t>(size), "%s",
                  describe_ordinal(w, ordinal).pci_bus_id.c_str());
  });
}

SIM_EXPORT cudaError_t cudaDeviceCanAccessPeer(int* can, int ordinal, int peer) {
  return cuda_call(call::cudaDeviceCanAccessPeer, [&](world& w) {
    require(can != nullptr);
    w.device_at(ordinal);
    w.device_at(peer);
    *can = 0;
  });
}

}  // namespace sim
