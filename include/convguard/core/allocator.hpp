// The ways in which your program's own memory manager takes part.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

namespace convguard {

/// Your stream-aware allocator, used in place of convguard's pool. Sibling contexts call it from their
/// own threads.
class allocator {
 public:
  allocator() = default;
  allocator(const allocator&) = delete;
  allocator& operator=(const allocator&) = delete;
  virtual ~allocator() = default;

  /// Memory for work on `stream`. To refuse, throw or return null; a smaller plan is then tried.
  virtual void* allocate(std::size_t bytes, cudaStream_t stream) = 0;
  /// Work that is queued on `stream` may still use the memory.
  virtual void deallocate(void* data, std::size_t bytes, cudaStream_t stream) noexcept = 0;
};

/// Asks your program to give about this many bytes back to CUDA, for instance by emptying its cache.
using reclaim_hook = std::function<void(std::size_t wanted_bytes)>;

/// Device memory that your program lends.
struct memory_span {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// The device memory of a context and its siblings together.
struct memory_usage {
  std::size_t held_bytes = 0;      ///< In workspaces and snapshots now.
  std::size_t peak_bytes = 0;      ///< The most that was ever held.
  std::size_t reserved_bytes = 0;  ///< Taken from the device: what is held, and what lies idle in the pool.
  std::size_t cap_bytes = 0;
};

}  // namespace convguard
