// The stream-ordered allocator. Pools do their accounts as CUDA's do, but every block gets fresh addresses.
#include <algorithm>
#include <cstdint>

#include "core/memory.hpp"
#include "core/queue.hpp"
#include "cuda/entry.hpp"

namespace sim {

namespace {

object_id add_pool(world& w, int device, bool is_default) {
  require(w.setup.memory_pools, cudaErrorNotSupported);
  w.device_at(device);
  const object_id id = new_id();
  auto& made = *(w.pools[id] = std::make_shared<pool>());
  made.device = device;
  made.is_default = is_default;
  for (const int flag : {cudaMemPoolReuseFollowEventDependencies, cudaMemPoolReuseAllowOpportunistic,
                         cudaMemPoolReuseAllowInternalDependencies}) {
    made.reuse_flags[flag] = 1;
  }
  return id;
}

object_id default_pool(world& w, int device) {
  auto& id = w.device_at(device).default_pool;
  if (id == 0) id = add_pool(w, device, true);
  return id;
}

object_id current_pool(world& w, int device) {
  const object_id chosen = w.device_at(device).current_pool;
  return w.pools.count(chosen) != 0 ? chosen : default_pool(w, device);
}

stream& stream_for_pool_call(world& w, cudaStream_t handle) {
  require(w.setup.memory_pools, cudaErrorNotSupported);
  auto& on = find_stream(w, handle);
  if (on.capturing) {
    w.report("allocation-in-capture", "this would put a memory node into the graph");
    invalidate(*on.capturing, cudaErrorStreamCaptureUnsupported);
  }
  forbid_during_capture(w);
  return on;
}

// Reserves enough for `bytes` more. What was freed earlier in the stream's order is used again first.
void make_room(world& w, pool& in, const stream& on, std::size_t bytes) {
  const auto reusable = [&](const pool::pending_free& freed) {
    return on.reached.covers(freed.when) || w.host.covers(freed.when);
  };
  std::size_t needed = in.used + bytes;
  for (const auto& freed : in.pending) needed += reusable(freed) ? 0 : freed.bytes;
  if (needed > in.reserved) {
    std::size_t limit = in.reserved + w.free_bytes(w.device_at(in.device));
    if (in.max_bytes != 0) limit = std::min(limit, round_up(in.max_bytes, 2 * mib));
    std::size_t target = round_up(needed, w.setup.pool_chunk_bytes);
    if (target > limit) target = round_up(needed, 2 * mib);
    require(target <= limit, cudaErrorMemoryAllocation);
    w.charge(in.device, target - in.reserved);
    in.reserved = target;
    in.reserved_high = std::max(in.reserved_high, target);
  }
  for (auto& freed : in.pending) {
    const std::size_t taken = reusable(freed) ? std::min(bytes, freed.bytes) : 0;
    freed.bytes -= taken;
    bytes -= taken;
  }
  const auto spent = [](const pool::pending_free& freed) { return freed.bytes == 0; };
  in.pending.erase(std::remove_if(in.pending.begin(), in.pending.end(), spent), in.pending.end());
}

void allocate_from(world& w, const std::shared_ptr<pool>& from, stream& on, void** address,
                   std::size_t bytes) {
  require(address != nullptr);
  *address = nullptr;
  if (bytes == 0) return;
  require(bytes <= w.gpu.total_bytes, cudaErrorMemoryAllocation);
  const stamp born = advance(w, on);
  make_room(w, *from, on, bytes);
  auto& made = add_block(w, memory_kind::device, from->device, bytes);
  made.owner = from;
  made.born = born;
  from->used += made.charged = bytes;
  from->used_high = std::max(from->used_high, from->used);
  *address = as_handle<void*>(made.base);
}

std::size_t& figure(pool& of, cudaMemPoolAttr attribute) {
  switch (attribute) {
    case cudaMemPoolAttrReleaseThreshold: return of.release_threshold;
    case cudaMemPoolAttrReservedMemCurrent: return of.reserved;
    case cudaMemPoolAttrReservedMemHigh: return of.reserved_high;
    case cudaMemPoolAttrUsedMemCurrent: return of.used;
    case cudaMemPoolAttrUsedMemHigh: return of.used_high;
    default: throw cuda_failure{cudaErrorInvalidValue};
  }
}

}  // namespace

SIM_EXPORT cudaError_t cudaMemPoolCreate(cudaMemPool_t* handle, const cudaMemPoolProps* properties) {
  return cuda_call(call::cudaMemPoolCreate, [&](world& w) {
    require(handle != nullptr && properties != nullptr &&
            properties->allocType == cudaMemAllocationTypePinned &&
            properties->location.type == cudaMemLocationTypeDevice);
    forbid_during_capture(w);
    const object_id id = add_pool(w, properties->location.id, false);
#if CUDART_VERSION >= 12020
    w.pools[id]->max_bytes = std::min(properties->maxSize, w.gpu.total_bytes);
#endif
    *handle = as_handle<cudaMemPool_t>(id);
  });
}

SIM_EXPORT cudaError_t cudaMemPoolDestroy(cudaMemPool_t handle) {
  return cuda_release(call::cudaMemPoolDestroy, handle, [&](world& w) {
    auto& gone = *w.find(w.pools, handle, "pool");
    require(!gone.is_default);
    gone.pending.clear();
    trim(w, gone, 0);
    w.pools.erase(address_of(handle));
  });
}

SIM_EXPORT cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  return cuda_call(call::cudaMemPoolSetAttribute, [&](world& w) {
    auto& of = *w.find(w.pools, handle, "pool");
    require(value != nullptr);
    if (of.reuse_flags.count(attribute) != 0) {
      of.reuse_flags[attribute] = *static_cast<int*>(value);
    } else if (attribute == cudaMemPoolAttrReleaseThreshold) {
      of.release_threshold = *static_cast<std::uint64_t*>(value);
    } else {
      // A high mark can only be reset, by a zero.
      const bool of_used = attribute == cudaMemPoolAttrUsedMemHigh;
      require((of_used || attribute == cudaMemPoolAttrReservedMemHigh) &&
              *static_cast<std::uint64_t*>(value) == 0);
      figure(of, attribute) = of_used ? of.used : of.reserved;
    }
  });
}

SIM_EXPORT cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  return cuda_call(call::cudaMemPoolGetAttribute, [&](world& w) {
    auto& of = *w.find(w.pools, handle, "pool");
    require(value != nullptr);
    if (of.reuse_flags.count(attribute) != 0) {
      *static_cast<int*>(value) = of.reuse_flags[attribute];
    } else {
      *static_cast<std::uint64_t*>(value) = figure(of, attribute);
    }
  });
}

SIM_EXPORT cudaError_t cudaMemPoolTrimTo(cudaMemPool_t handle, std::size_t keep) {
  return cuda_call(call::cudaMemPoolTrimTo, [&](world& w) {
    forbid_during_capture(w);
    trim(w, *w.find(w.pools, handle, "pool"), keep);
  });
}

SIM_EXPORT cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* handle, int device) {
  return cuda_call(call::cudaDeviceGetDefaultMemPool, [&](world& w) {
    require(handle != nullptr);
    *handle = as_handle<cudaMemPool_t>(default_pool(w, device));
  });
}

SIM_EXPORT cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* handle, int device) {
  return cuda_call(call::cudaDeviceGetMemPool, [&](world& w) {
    require(handle != nullptr);
    *handle = as_handle<cudaMemPool_t>(current_pool(w, device));
  });
}

SIM_EXPORT cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t handle) {
  return cuda_call(call::cudaDeviceSetMemPool, [&](world& w) {
    require(w.find(w.pools, handle, "pool")->device == device);
    w.device_at(device).current_pool = address_of(handle);
  });
}

SIM_EXPORT cudaError_t cudaMallocAsync(void** address, std::size_t bytes, cudaStream_t handle) {
  return cuda_call(call::cudaMallocAsync, [&](world& w) {
    auto& on = stream_for_pool_call(w, handle);
    allocate_from(w, w.pools.at(current_pool(w, on.device)), on, address, bytes);
  });
}

SIM_EXPORT cudaError_t cudaMallocFromPoolAsync(void** address, std::size_t bytes, cudaMemPool_t from,
                                               cudaStream_t handle) {
  return cuda_call(call::cudaMallocFromPoolAsync, [&](world& w) {
    allocate_from(w, w.find(w.pools, from, "pool"), stream_for_pool_call(w, handle), address, bytes);
  });
}

SIM_EXPORT cudaError_t cudaFreeAsync(void* address, cudaStream_t handle) {
  return cuda_release(call::cudaFreeAsync, address, [&](world& w) {
    const auto gone = address != nullptr ? block_to_free(w, address) : nullptr;
    if (!gone) return;
    if (gone->host_visible()) w.refuse("bad-free", "this is not device memory", cudaErrorInvalidValue);
    auto& on = stream_for_pool_call(w, handle);
    const stamp when = advance(w, on);
    check_idle(w, *gone, on.reached);
    if (gone->owner) gone->owner->pending.push_back({when, gone->charged});
    remove_block(w, gone);
  });
}

}  // namespace sim
