// Where device memory comes from: the caller's allocator, CUDA's stream-ordered pool, or plain cudaMalloc on
// the devices that have no pools.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <convguard/core/options.hpp>
#include <convguard/detail/base/callback.hpp>
#include <convguard/detail/gpu/resources.hpp>

namespace convguard::detail {

/// Around the caller's callbacks. An error that they leave in CUDA on our behalf is ours to clear.
class last_error_scope {
 public:
  last_error_scope() = default;
  last_error_scope(const last_error_scope&) = delete;
  last_error_scope& operator=(const last_error_scope&) = delete;
  ~last_error_scope() {
    if (pending_ == cudaSuccess) static_cast<void>(cudaGetLastError());
  }

 private:
  cudaError_t pending_ = cudaPeekAtLastError();
};

inline void destroy_pool(cudaMemPool_t raw) noexcept {
  static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaMemPoolDestroy(raw)));
}

class memory_source {
 public:
  /// With `retain`, freed memory stays in the pool until it is trimmed.
  CONVGUARD_COLD memory_source(int device, std::shared_ptr<allocator> callers, bool retain)
      : callers_(std::move(callers)) {
    if (callers_ || device_attribute(device, cudaDevAttrMemoryPoolsSupported) == 0) return;
    // A pool of our own, since the device's default one and its settings belong to the caller.
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    cudaMemPool_t raw = nullptr;
    if (!CONVGUARD_DETAIL_CUDA(cudaMemPoolCreate(&raw, &properties)).ok()) return;
    pool_ = pool_owner(raw);
    std::uint64_t threshold = std::numeric_limits<std::uint64_t>::max();
    retains_ =
        retain &&
        CONVGUARD_DETAIL_CUDA(cudaMemPoolSetAttribute(raw, cudaMemPoolAttrReleaseThreshold, &threshold)).ok();
  }

  [[nodiscard]] bool is_callers() const { return callers_ != nullptr; }
  [[nodiscard]] bool retains() const { return retains_; }

  /// Throws `call_failure`.
  void* allocate(std::size_t bytes, cudaStream_t stream) const {
    if (callers_) return allocate_from_caller(bytes, stream);
    void* data = nullptr;
    if (pool_.owns()) {
      CONVGUARD_DETAIL_CUDA(cudaMallocFromPoolAsync(&data, bytes, pool_.get(), explicit_stream(stream)))
          .check();
    } else {
      CONVGUARD_DETAIL_CUDA(cudaMalloc(&data, bytes)).check();
    }
    return data;
  }

  /// In the order of `stream`.
  void deallocate(void* data, std::size_t bytes, cudaStream_t stream) const noexcept {
    if (!pool_.owns()) return deallocate_idle(data, bytes, stream);  // cudaFree waits by itself
    static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaFreeAsync(data, explicit_stream(stream))));
  }

  /// For memory that nothing uses any more. Only the caller's allocator is given `stream`.
  void deallocate_idle(void* data, std::size_t bytes, cudaStream_t stream) const noexcept {
    if (callers_) return callers_->deallocate(data, bytes, stream);
    static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaFree(data)));
  }

  /// A stream of our own, for memory whose user's stream is being captured or may be gone. Throws
  /// `call_failure`.
  [[nodiscard]] CONVGUARD_COLD cudaStream_t side_stream() const {
    const std::lock_guard lock(mutex_);
    if (!side_stream_.owns()) {
      cudaStream_t raw = nullptr;
      CONVGUARD_DETAIL_RETRIED(cudaStreamCreateWithFlags(&raw, cudaStreamNonBlocking));
      side_stream_ = stream_owner(raw);
    }
    return side_stream_.get();
  }

  /// A device reset frees all but what came from a pool.
  [[nodiscard]] bool survives_reset() const { return pool_.owns(); }

  /// What the pool has taken from the device, in use or not.
  [[nodiscard]] std::size_t reserved_bytes() const noexcept {
    std::uint64_t bytes = 0;
    const bool known =
        pool_.owns() &&
        CONVGUARD_DETAIL_CUDA(cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrReservedMemCurrent, &bytes))
            .ok();
    return known ? static_cast<std::size_t>(bytes) : 0;
  }

  void trim() const noexcept {
    if (pool_.owns()) static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaMemPoolTrimTo(pool_.get(), 0)));
  }

 private:
  using pool_owner = owner<cudaMemPool_t, destroy_pool, process_origin>;  // a pool outlives a device reset

  CONVGUARD_COLD void* allocate_from_caller(std::size_t bytes, cudaStream_t stream) const {
    const last_error_scope clean;
    void* data = nullptr;
    const auto thrown = exception_from([&] { data = callers_->allocate(bytes, stream); });
    if (data != nullptr) return data;
    attempt refused;
    refused.call = "allocator";
    refused.reason = thrown.value_or("options.allocator returned null");
    throw call_failure(call_failure::library::cuda, std::move(refused));
  }

  std::shared_ptr<allocator> callers_;
  pool_owner pool_;
  bool retains_ = false;
  mutable std::mutex mutex_;
  mutable stream_owner side_stream_;
};

}  // namespace convguard::detail
