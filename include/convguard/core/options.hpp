// Everything that can be said about a context. The defaults suit a program that has the GPU to itself.
#pragma once

#include <cudnn.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <convguard/core/allocator.hpp>
#include <convguard/core/errata.hpp>
#include <convguard/core/notice.hpp>
#include <convguard/core/policy.hpp>

namespace convguard {

class tuner;
class choice_store;

/// Opens and closes a profiler's range around each call.
struct tracer {
  /// Opens a range on this thread.
  void (*begin)(const char* name) noexcept;
  /// Closes the range that this thread opened last.
  void (*end)() noexcept;
};

/// What your program lends to one context. Each must be there for as long as the context is called.
struct host_resources {
  /// Without one, each call runs on whichever stream a lent handle has then, or else on the default stream.
  std::optional<cudaStream_t> stream;
  /// Without one, the context makes its own.
  cudnnHandle_t handle = nullptr;
  /// With one, plans are chosen to fit it, and no workspace is allocated.
  std::optional<memory_span> workspace;
};

/// What one call brings along, in place of its context's. Whatever is left unset stays the context's.
struct call_options {
  /// A stream other than the context's needs a `workspace` too. Ordering it with other streams is up to you.
  std::optional<cudaStream_t> stream = std::nullopt;
  /// The plan is chosen to fit it, and nothing is allocated. It is in use until the call's work is done.
  std::optional<memory_span> workspace = std::nullopt;
  std::optional<bool> deterministic = std::nullopt;                 ///< As in `policy`.
  std::optional<bool> allow_tf32 = std::nullopt;                    ///< As in `policy`.
  std::optional<bool> allow_reduced_precision_sums = std::nullopt;  ///< As in `policy`.
};

/// How long to keep trying to start cuDNN. The first retry is at once; then the delay doubles each time.
struct retry_policy {
  int retries = 4;
  std::chrono::milliseconds first_delay{50};
};

/// Does a convolution that no plan could, in the order of the stream, and returns true; or returns false.
using last_resort_function = std::function<bool(const problem&, const buffers&, cudaStream_t)>;

/// The settings of a context. The callbacks run inside a call, on its thread, and must not call the same
/// context.
struct options {
  std::optional<int> device;  ///< Without one, the current device.
  host_resources host;
  convguard::policy policy;
  memory_policy memory;
  retry_policy retry;
  convguard::errata errata;
  /// How many plans are kept, at about 200 KiB of CPU memory each. Prepared convolutions and graphs keep
  /// theirs.
  std::size_t cache_capacity = 1024;

  std::shared_ptr<convguard::allocator> allocator;  ///< Without one, a CUDA memory pool of the context's own.
  std::vector<reclaim_hook> reclaim_hooks;          ///< Called in order when the device refuses memory.
  std::function<void(const notice&)>
      observer;  ///< Hears of plans, warnings and recoveries. What it throws is dropped.
  last_resort_function last_resort;
  std::shared_ptr<tuner> tuning;              ///< From `autotune`.
  std::shared_ptr<choice_store> cache;        ///< From `cache_file`.
  const convguard::tracer* tracer = nullptr;  ///< From `nvtx_ranges`, in <convguard/nvtx.hpp>.
};

}  // namespace convguard
