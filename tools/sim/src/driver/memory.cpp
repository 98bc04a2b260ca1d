// The driver's allocations, copies and fills.
#include "core/memory.hpp"

#include "cuda/copies.hpp"
#include "driver/entry.hpp"

namespace sim {

namespace {

// CUpointer_attribute
enum pointer_attribute : int {
  owning_context = 1,
  memory_type = 2,
  device_pointer = 3,
  host_pointer = 4,
  is_managed = 8,
  device_ordinal = 9,
  range_start = 11,
  range_size = 12
};

int fill_from_driver(call which, void* to, fill_value value, std::size_t count, cudaStream_t on) {
  return driver_call(needs::context, [&](world&) {
    require(address_of(to) % value.bytes == 0);
    return fill_elements(which, to, value, count, on);
  });
}

}  // namespace

SIM_DRIVER(cuMemGetInfo_v2)(std::size_t* free, std::size_t* total) {
  // Not through the runtime, since a diagnosis that asks should not count as one of the program's calls.
  return driver_call(needs::context, [&](world& w) {
    w.throw_if_sticky();
    if (free != nullptr) *free = w.reported_free_bytes(w.device_at(w.thread().device));
    if (total != nullptr) *total = w.gpu.total_bytes;
  });
}

SIM_DRIVER(cuMemAlloc_v2)(void** address, std::size_t bytes) {
  return driver_call(needs::context,
                     [&](world&) { return bytes != 0 ? cudaMalloc(address, bytes) : cudaErrorInvalidValue; });
}
SIM_DRIVER(cuMemAllocManaged)(void** address, std::size_t bytes, unsigned flags) {
  return as_runtime(cudaMallocManaged, address, bytes, flags);
}
SIM_DRIVER(cuMemFree_v2)(void* address) { return as_runtime(cudaFree, address); }
SIM_DRIVER(cuMemAllocAsync)(void** address, std::size_t bytes, cudaStream_t on) {
  return as_runtime(cudaMallocAsync, address, bytes, on);
}
SIM_DRIVER(cuMemFreeAsync)(void* address, cudaStream_t on) { return as_runtime(cudaFreeAsync, address, on); }
SIM_DRIVER(cuDeviceGetDefaultMemPool)(cudaMemPool_t* pool, int device) {
  return as_runtime(cudaDeviceGetDefaultMemPool, pool, device);
}
SIM_DRIVER(cuMemPoolTrimTo)(cudaMemPool_t pool, std::size_t kept) {
  return as_runtime(cudaMemPoolTrimTo, pool, kept);
}
SIM_DRIVER(cuMemAllocHost_v2)(void** address, std::size_t bytes) {
  return as_runtime(cudaMallocHost, address, bytes);
}
SIM_DRIVER(cuMemHostAlloc)(void** address, std::size_t bytes, unsigned flags) {
  return as_runtime(cudaHostAlloc, address, bytes, flags);
}
SIM_DRIVER(cuMemFreeHost)(void* address) { return as_runtime(cudaFreeHost, address); }
SIM_DRIVER(cuMemHostRegister_v2)(void* address, std::size_t bytes, unsigned flags) {
  return as_runtime(cudaHostRegister, address, bytes, flags);
}
SIM_DRIVER(cuMemHostUnregister)(void* address) { return as_runtime(cudaHostUnregister, address); }
SIM_DRIVER(cuMemHostGetDevicePointer_v2)(void** on_device, void* on_host, unsigned flags) {
  return as_runtime(cudaHostGetDevicePointer, on_device, on_host, flags);
}

SIM_DRIVER(cuMemGetAddressRange_v2)(std::uintptr_t* base, std::size_t* bytes, const void* address) {
  return driver_call(needs::context, [&](world& w) {
    const auto memory = block_at(w, address);
    require(memory != nullptr, cudaErrorSymbolNotFound);
    if (base != nullptr) *base = memory->base;
    if (bytes != nullptr) *bytes = memory->bytes;
  });
}

SIM_DRIVER(cuPointerGetAttribute)(void* result, int attribute, void* address) {
  return driver_call(needs::init, [&](world& w) {
    const auto memory = block_at(w, address);
    require(memory != nullptr);
    const bool managed = memory->kind == memory_kind::managed;
    auto* const number = static_cast<int*>(result);
    auto* const pointer = static_cast<void**>(result);
    switch (attribute) {
      case owning_context: return give(pointer, context_of(memory->device));
      case memory_type:
        return give(number, managed || !memory->host_visible() ? cudaMemoryTypeDevice : cudaMemoryTypeHost);
      case host_pointer: require(memory->host_visible()); [[fallthrough]];
      case device_pointer: return give(pointer, address);
      case is_managed: return give(number, managed ? 1 : 0);
      case device_ordinal: return give(number, memory->device);
      case range_start: return give(pointer, as_handle<void*>(memory->base));
      case range_size: return give(static_cast<std::size_t*>(result), memory->bytes);
      default: throw cuda_failure{cudaErrorNotSupported};
    }
  });
}

#define SIM_DRIVER_COPY(name, async_name, kind)                                            \
  SIM_DRIVER(name)(void* to, const void* from, std::size_t bytes) {                        \
    return as_runtime(cudaMemcpy, to, from, bytes, kind);                                  \
  }                                                                                        \
  SIM_DRIVER(async_name)(void* to, const void* from, std::size_t bytes, cudaStream_t on) { \
    return as_runtime(cudaMemcpyAsync, to, from, bytes, kind, on);                         \
  }

SIM_DRIVER_COPY(cuMemcpy, cuMemcpyAsync, cudaMemcpyDefault)
SIM_DRIVER_COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, cudaMemcpyHostToDevice)
SIM_DRIVER_COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, cudaMemcpyDeviceToHost)
SIM_DRIVER_COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, cudaMemcpyDeviceToDevice)

// CUDA_MEMCPY2D
struct rectangle_copy {
  struct side {
    std::size_t x, y;
    int memory_type;
    void *host, *device, *array;
    std::size_t pitch;

    [[nodiscard]] void* start() const {
      constexpr int on_host = 1, in_array = 3;
      require(memory_type != in_array, cudaErrorNotSupported);
      return static_cast<char*>(memory_type == on_host ? host : device) + y * pitch + x;
    }
  } from, to;
  std::size_t width, height;
};

SIM_DRIVER(cuMemcpy2DAsync_v2)(const rectangle_copy* c, cudaStream_t on) {
  return driver_call(needs::context, [&](world&) {
    require(c != nullptr);
    return cudaMemcpy2DAsync(c->to.start(), c->to.pitch, c->from.start(), c->from.pitch, c->width, c->height,
                             cudaMemcpyDefault, on);
  });
}

#define SIM_DRIVER_FILL(bits)                                                                \
  SIM_DRIVER(cuMemsetD##bits##_v2)(void* to, std::uint##bits##_t value, std::size_t count) { \
    return fill_from_driver(call::cudaMemset, to, {value, sizeof value}, count, nullptr);    \
  }                                                                                          \
  SIM_DRIVER(cuMemsetD##bits##Async)                                                         \
  (void* to, std::uint##bits##_t value, std::size_t count, cudaStream_t on) {                \
    return fill_from_driver(call::cudaMemsetAsync, to, {value, sizeof value}, count, on);    \
  }

SIM_DRIVER_FILL(8)
SIM_DRIVER_FILL(16)
SIM_DRIVER_FILL(32)

}  // namespace sim
