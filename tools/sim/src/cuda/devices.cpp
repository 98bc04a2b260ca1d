// Devices and their contexts.
#include <cstdio>
#include <iterator>

#include "core/memory.hpp"
#include "core/queue.hpp"
#include "core/user_objects.hpp"
#include "cuda/entry.hpp"

namespace sim {

namespace {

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
    if (open->device == ordinal) abandon_capture(w, open);
  }
  for (const auto& entry : std::map{w.blocks}) {
    if (entry.second->device == ordinal && !entry.second->owner) remove_block(w, entry.second);
  }
  const auto handles = w.handles.size();
  erase_on_device(w.handles, ordinal);
  erase_on_device(w.streams, ordinal);
  erase_on_device(w.events, ordinal);
  for (auto next = w.graphs.begin(); next != w.graphs.end();) {
    const auto& [id, each] = *next++;
    if (each.device == ordinal) erase_graph(w, id);
  }
  on.own_bytes -= w.setup.context_bytes + (handles - w.handles.size()) * w.setup.handle_bytes;
  on.context = 0;
}

}  // namespace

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
    *value = w.describe_ordinal(ordinal).attributes[attribute];
  });
}

SIM_EXPORT cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int ordinal) {
  return cuda_call(call::cudaDeviceGetPCIBusId, [&](world& w) {
    require(text != nullptr && size > 0);
    std::snprintf(text, static_cast<std::size_t>(size), "%s", w.describe_ordinal(ordinal).pci_bus_id.c_str());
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
