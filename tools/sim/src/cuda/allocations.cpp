// Device, managed and pinned memory outside pools.
#include "core/memory.hpp"
#include "core/queue.hpp"
#include "cuda/entry.hpp"

namespace sim {

namespace {

void allocate_block(world& w, void** address, std::size_t bytes, memory_kind kind) {
  require(address != nullptr);
  *address = nullptr;
  forbid_during_capture(w);
  if (bytes == 0) return;
  require(bytes < std::size_t{1} << 48, cudaErrorMemoryAllocation);
  const int device = w.thread().device;
  // Large blocks take whole pages, and small ones share them.
  const std::size_t charged = kind == memory_kind::device ? round_up(bytes, bytes > mib ? 2 * mib : 512) : 0;
  require(charged <= w.free_bytes(w.device_at(device)), cudaErrorMemoryAllocation);
  auto& made = add_block(w, kind, device, bytes);
  w.charge(device, made.charged = charged);
  *address = as_handle<void*>(made.base);
}

cudaError_t free_block(call which, void* address, memory_kind kind, memory_kind or_kind) {
  return cuda_release(which, address, [&](world& w) {
    forbid_during_capture(w);
    // Freeing nothing is the customary way to make a context.
    if (address == nullptr) return static_cast<void>(w.enter_context(w.thread().device));
    const auto gone = block_to_free(w, address);
    if (!gone) return;
    if (gone->kind != kind && gone->kind != or_kind) {
      w.refuse("bad-free", "this kind of memory is freed by another call", cudaErrorInvalidValue);
    }
    // Only for pool memory does CUDA leave the waiting to the caller.
    if (gone->owner) {
      check_idle(w, *gone, w.host);
    } else {
      wait_for_device(w, gone->device);
    }
    remove_block(w, gone);
    w.throw_if_sticky();
  });
}

}  // namespace

SIM_EXPORT cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  return cuda_call(call::cudaMalloc,
                   [&](world& w) { allocate_block(w, address, bytes, memory_kind::device); });
}

SIM_EXPORT cudaError_t cudaMallocPitch(void** address, std::size_t* pitch, std::size_t width,
                                       std::size_t rows) {
  return cuda_call(call::cudaMallocPitch, [&](world& w) {
    require(pitch != nullptr);
    *pitch = round_up(width, 512);
    allocate_block(w, address, rows == 0 ? 0 : footprint{*pitch, *pitch, rows}.span(), memory_kind::device);
  });
}

SIM_EXPORT cudaError_t cudaMallocManaged(void** address, std::size_t bytes, unsigned) {
  return cuda_call(call::cudaMallocManaged,
                   [&](world& w) { allocate_block(w, address, bytes, memory_kind::managed); });
}

SIM_EXPORT cudaError_t cudaMallocHost(void** address, std::size_t bytes) {
  return cuda_call(call::cudaMallocHost,
                   [&](world& w) { allocate_block(w, address, bytes, memory_kind::pinned); });
}

SIM_EXPORT cudaError_t cudaHostAlloc(void** address, std::size_t bytes, unsigned) {
  return cuda_call(call::cudaHostAlloc,
                   [&](world& w) { allocate_block(w, address, bytes, memory_kind::pinned); });
}

SIM_EXPORT cudaError_t cudaHostRegister(void* address, std::size_t bytes, unsigned) {
  return cuda_call(call::cudaHostRegister, [&](world& w) {
    require(address != nullptr && bytes != 0 && !is_device_address(address));
    const auto next = w.blocks.lower_bound(address_of(address));
    require(!block_at(w, address) && (next == w.blocks.end() || next->first - address_of(address) >= bytes),
            cudaErrorHostMemoryAlreadyRegistered);
    auto& made = *(w.blocks[address_of(address)] = std::make_shared<block>());
    made.base = address_of(address);
    made.bytes = bytes;
    made.kind = memory_kind::registered;
    made.device = w.thread().device;
  });
}

SIM_EXPORT cudaError_t cudaFree(void* address) {
  return free_block(call::cudaFree, address, memory_kind::device, memory_kind::managed);
}

SIM_EXPORT cudaError_t cudaFreeHost(void* address) {
  return free_block(call::cudaFreeHost, address, memory_kind::pinned, memory_kind::pinned);
}

SIM_EXPORT cudaError_t cudaHostUnregister(void* address) {
  return free_block(call::cudaHostUnregister, address, memory_kind::registered, memory_kind::registered);
}

SIM_EXPORT cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned) {
  return cuda_call(call::cudaHostGetDevicePointer, [&](world& w) {
    const auto memory = block_at(w, on_host);
    require(on_device != nullptr && memory && memory->host_visible());
    *on_device = on_host;
  });
}

SIM_EXPORT cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return cuda_call(call::cudaMemGetInfo, [&](world& w) {
    if (free != nullptr) *free = w.reported_free_bytes(w.device_at(w.thread().device));
    if (total != nullptr) *total = w.gpu.total_bytes;
  });
}

SIM_EXPORT cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return cuda_call(call::cudaPointerGetAttributes, [&](world& w) {
    require(attributes != nullptr);
    // Field by field, because the structure is shorter before CUDA 13.
    auto& found = *attributes;
    found.type = cudaMemoryTypeUnregistered;
    found.device = cudaInvalidDeviceId;
    found.devicePointer = found.hostPointer = nullptr;
    const auto memory = block_at(w, address);
    if (!memory) return;
    found.type = cudaMemoryTypeHost;
    if (memory->kind == memory_kind::device) found.type = cudaMemoryTypeDevice;
    if (memory->kind == memory_kind::managed) found.type = cudaMemoryTypeManaged;
    found.device = memory->device;
    // There is no peer access, so another device's memory has no address on this one. Nor has any memory
    // while no context is current, and this call does not make one current.
    const bool reachable = memory->host_visible() || memory->device == w.thread().device;
    if (reachable && w.thread().has_context) found.devicePointer = const_cast<void*>(address);
    if (memory->host_visible()) found.hostPointer = const_cast<void*>(address);
  });
}

}  // namespace sim
