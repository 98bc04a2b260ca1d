// Everything that can be said about a context. The defaults suit a program that has the GPU to itself.
#pragma once

#include <cudnn.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <convguard/core/notice.hpp>
#include <convguard/core/policy.hpp>
#include <convguard/guard/advisors.hpp>
#include <convguard/guard/errata.hpp>
#include <convguard/memory/workspace.hpp>

namespace convguard {

/// What the host lends to one context. Each must be there for as long as the context is called.
struct host_resources {
  /// Without one: the stream that a lent handle has now, or else the default stream.
  std::optional<cudaStream_t> stream;
  /// Without one, the context makes its own.
  cudnnHandle_t handle = nullptr;
  /// With one, plans are chosen to fit it, and no workspace is allocated.
  std::optional<memory_span> workspace;
};

/// How long to keep trying to start cuDNN. The first retry is at once; then the delay doubles each time.
struct retry_policy {
  int retries = 4;
  std::chrono::milliseconds first_delay{50};
};

/// Does a convolution that no rung could, in the order of the stream, and returns true; or returns false.
using last_resort_function = std::function<bool(const problem&, const buffers&, cudaStream_t)>;

/// The callbacks run inside a call, on its thread, and must not call the same context.
struct options {
  std::optional<int> device;  ///< Without one, the current device.
  host_resources host;
  convguard::policy policy;
  memory_policy memory;
  retry_policy retry;
  convguard::errata errata;
  std::size_t cache_capacity =
      1024;  ///< Plans kept for one-line calls, at about 200 KiB of host memory each.

  std::shared_ptr<convguard::allocator> allocator;
  std::vector<reclaim_hook> reclaim_hooks;
  std::function<void(const notice&)> observer;  ///< What it throws is dropped.
  last_resort_function last_resort;
  std::shared_ptr<detail::tuner> tuning;        ///< From `autotune`, in <convguard/autotune.hpp>.
  std::shared_ptr<detail::choice_store> cache;  ///< From `cache_file`, in <convguard/cache_file.hpp>.
};

namespace detail {

/// The observer only watches: nothing that it throws may stop the work.
CONVGUARD_COLD inline void notify(const options& o, const notice& news) noexcept {
  try {
    if (o.observer) o.observer(news);
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

/// A warning that concerns no one convolution.
CONVGUARD_COLD inline void warn(const options& o, std::string message) {
  notify(o, {notice_kind::warning, std::move(message), {}, {}, {}});
}

}  // namespace detail
}  // namespace convguard
