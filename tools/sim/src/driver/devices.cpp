// The driver's device queries. They do not start CUDA, so a process may fork after them.
#include <algorithm>
#include <cstdio>

#include "cuda/properties.hpp"
#include "driver/entry.hpp"

namespace sim {

namespace {

int copy_text(char* to, int size, int device, std::string device_status::*field) {
  return driver_call(needs::init, [&](world& w) {
    require(to != nullptr && size > 0);
    std::snprintf(to, static_cast<std::size_t>(size), "%s", (w.describe_ordinal(device).*field).c_str());
  });
}

}  // namespace

SIM_DRIVER(cuDeviceGetCount)(int* count) {
  return driver_call(needs::init, [&](world& w) { give(count, static_cast<int>(w.visible.size())); });
}

SIM_DRIVER(cuDeviceGet)(int* device, int ordinal) {
  return driver_call(needs::init, [&](world& w) {
    w.device_at(ordinal);
    give(device, ordinal);
  });
}

SIM_DRIVER(cuDeviceGetName)(char* name, int size, int device) {
  return copy_text(name, size, device, &device_status::name);
}

SIM_DRIVER(cuDeviceGetPCIBusId)(char* id, int size, int device) {
  return copy_text(id, size, device, &device_status::pci_bus_id);
}

SIM_DRIVER(cuDeviceGetUuid_v2)(cudaUUID_t* uuid, int device) {
  return driver_call(needs::init, [&](world& w) { give(uuid, uuid_bytes(w.describe_ordinal(device).uuid)); });
}
SIM_DRIVER(cuDeviceGetUuid)(cudaUUID_t* uuid, int device) {
  return convguard_sim_cuDeviceGetUuid_v2(uuid, device);
}

SIM_DRIVER(cuDeviceGetAttribute)(int* value, int attribute, int device) {
  return driver_call(needs::init,
                     [&](world& w) { give(value, w.describe_ordinal(device).attributes[attribute]); });
}

SIM_DRIVER(cuDeviceComputeCapability)(int* major, int* minor, int device) {
  return driver_call(needs::init, [&](world& w) {
    w.device_at(device);
    give(major, w.gpu.compute_capability / 10);
    give(minor, w.gpu.compute_capability % 10);
  });
}

SIM_DRIVER(cuDeviceTotalMem_v2)(std::size_t* bytes, int device) {
  return driver_call(needs::init, [&](world& w) { give(bytes, w.describe_ordinal(device).total_bytes); });
}

// The first version, which the bare name finds, really does count in 32 bits.
SIM_DRIVER(cuDeviceTotalMem)(unsigned* bytes, int device) {
  return driver_call(needs::init, [&](world& w) {
    give(bytes, static_cast<unsigned>(std::min<std::size_t>(w.describe_ordinal(device).total_bytes, ~0U)));
  });
}

SIM_DRIVER(cuDeviceCanAccessPeer)(int* can, int device, int peer) {
  return driver_call(needs::init, [&](world&) { return cudaDeviceCanAccessPeer(can, device, peer); });
}

}  // namespace sim
