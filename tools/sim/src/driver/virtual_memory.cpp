// Reserved addresses, and the physical memory that is mapped into them. A reservation is one block that costs
// nothing, and the data lives there: it does not follow its physical memory to another address.
#include <algorithm>

#include "core/memory.hpp"
#include "core/queue.hpp"
#include "driver/entry.hpp"

namespace sim {

namespace {

constexpr std::size_t granularity = 2 * mib;

// How CUmemAllocationProp begins.
struct allocation_properties {
  int type, handle_types;
  cudaMemLocation location;
};

bool is_whole(std::size_t bytes) { return bytes != 0 && bytes % granularity == 0; }

void give_back_unused(world& w) {
  for (auto it = w.physical.begin(); it != w.physical.end();) {
    const auto& memory = it->second;
    const bool unused = memory.released && memory.mappings.empty();
    if (unused) w.device_at(memory.device).own_bytes -= memory.bytes;
    it = unused ? w.physical.erase(it) : std::next(it);
  }
}

operand reserved_range(const world& w, const void* address, std::size_t bytes) {
  require(is_whole(bytes) && address_of(address) % granularity == 0);
  return resolve(w, "the range", address, footprint{bytes}, access::write, cudaErrorInvalidValue);
}

}  // namespace

SIM_DRIVER(cuMemGetAllocationGranularity)(std::size_t* bytes, const void*, int) {
  return driver_call(needs::init, [&](world&) { give(bytes, granularity); });
}

SIM_DRIVER(cuMemAddressReserve)
(std::uintptr_t* address, std::size_t bytes, std::size_t alignment, void*, unsigned long long) {
  return driver_call(needs::init, [&](world& w) {
    require(address != nullptr && is_whole(bytes));
    w.start();
    *address =
        add_block(w, memory_kind::device, w.thread().device, bytes, std::max(alignment, granularity)).base;
  });
}

SIM_DRIVER(cuMemAddressFree)(void* address, std::size_t bytes) {
  return driver_call(needs::init, [&](world& w) {
    const auto gone = block_to_free(w, address);
    if (!gone) return;
    require(gone->bytes == bytes);
    remove_block(w, gone);
  });
}

SIM_DRIVER(cuMemCreate)
(object_id* handle, std::size_t bytes, const allocation_properties* properties, unsigned long long) {
  return driver_call(needs::init, [&](world& w) {
    require(handle != nullptr && properties != nullptr && is_whole(bytes));
    require(properties->location.type == cudaMemLocationTypeDevice, cudaErrorNotSupported);
    w.start();
    w.charge(properties->location.id, bytes);
    w.physical[*handle = new_id()] = {properties->location.id, bytes, false, {}};
  });
}

SIM_DRIVER(cuMemRelease)(const void* handle) {
  return driver_call(needs::init, [&](world& w) {
    w.find(w.physical, handle, "physical memory").released = true;
    give_back_unused(w);
  });
}

SIM_DRIVER(cuMemMap)
(void* address, std::size_t bytes, std::size_t offset, const void* handle, unsigned long long) {
  return driver_call(needs::init, [&](world& w) {
    auto& memory = w.find(w.physical, handle, "physical memory");
    require(offset == 0 && bytes <= memory.bytes);
    require(memory.mappings.empty(), cudaErrorNotSupported);
    reserved_range(w, address, bytes).memory->device = memory.device;
    memory.mappings[address_of(address)] = bytes;
  });
}

SIM_DRIVER(cuMemUnmap)(void* address, std::size_t bytes) {
  return driver_call(needs::init, [&](world& w) {
    const auto range = reserved_range(w, address, bytes);
    wait_for_device(w, range.memory->device);
    range.spoil();
    for (auto& entry : w.physical) {
      auto& mappings = entry.second.mappings;
      mappings.erase(mappings.lower_bound(address_of(address)),
                     mappings.lower_bound(address_of(address) + bytes));
    }
    give_back_unused(w);
  });
}

SIM_DRIVER(cuMemSetAccess)(void* address, std::size_t bytes, const void*, std::size_t) {
  return driver_call(needs::init, [&](world& w) { reserved_range(w, address, bytes); });
}

}  // namespace sim
