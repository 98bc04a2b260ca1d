// Where a resource was made, which decides whether it can still be released.
#pragma once

#include <atomic>

#include <convguard/detail/gpu/device.hpp>
#include <convguard/detail/os/process.hpp>

namespace convguard::detail {

/// For what lives in the CPU's memory, such as a descriptor.
class process_origin {
 public:
  static process_origin here() noexcept { return {}; }

  [[nodiscard]] bool forked() const noexcept {
    return forks_ != process_->forks.load(std::memory_order_relaxed);
  }
  [[nodiscard]] bool alive() const noexcept {
    return !forked() && process_->exit_time.load(std::memory_order_relaxed) == 0;
  }

  template <class Release>
  void if_alive(Release release) const noexcept {
    if (alive()) release();
  }

 private:
  const os::process_state* process_ = &os::this_process();
  unsigned forks_ = process_->forks.load(std::memory_order_relaxed);
};

/// A function of the driver API, without linking the driver; null if it has none.
inline void* driver_function(const char* name) noexcept {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 12050
  const cuda_result asked = CONVGUARD_DETAIL_CUDA(
      cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableLegacyStream, &found));
#else
  const cuda_result asked =
      CONVGUARD_DETAIL_CUDA(cudaGetDriverEntryPoint(name, &function, cudaEnableLegacyStream, &found));
#endif
  return asked.ok() ? function : nullptr;
}

/// For what lives in a CUDA context. cudaDeviceReset destroys all of it, and a stale handle can then crash
/// the driver or name somebody else's new resource. Only the context's id tells, and asking for it starts
/// nothing.
class device_origin {
 public:
  /// Call it after the resource is made, when its context is current.
  static device_origin here() noexcept {
    device_origin origin;
    if (!CONVGUARD_DETAIL_CUDA(cudaGetDevice(&origin.device_)).ok()) origin.device_ = -1;
    const auto get_current = reinterpret_cast<int (*)(void**)>(driver_function("cuCtxGetCurrent"));
    const auto get_id = reinterpret_cast<id_function>(driver_function("cuCtxGetId"));
    if (get_current != nullptr && get_id != nullptr && get_current(&origin.context_) == 0 &&
        origin.context_ != nullptr && get_id(origin.context_, &origin.id_) == 0) {
      origin.get_id_ = get_id;
    }
    return origin;
  }

  [[nodiscard]] const process_origin& process() const noexcept { return process_; }

  bool operator==(const device_origin& other) const noexcept {
    return device_ == other.device_ && id_ == other.id_;
  }

  /// Not to be asked in a forked child.
  [[nodiscard]] bool was_reset() const noexcept {
    constexpr int invalid_context = 201;
    constexpr int context_is_destroyed = 709;
    if (get_id_ == nullptr) return false;
    unsigned long long id = 0;
    const int status = get_id_(context_, &id);
    return status == 0 ? id != id_ : status == invalid_context || status == context_is_destroyed;
  }

  /// Calls `release` with the resource's device current.
  template <class Release>
  void if_alive(Release release) const noexcept {
    if (process_.alive() && !was_reset()) on_device(release);
  }

  template <class Release>
  void on_device(Release release) const noexcept {
    const relaxed_capture_scope relaxed;
    int found = device_;
    const bool moved = device_ >= 0 && CONVGUARD_DETAIL_CUDA(cudaGetDevice(&found)).ok() &&
                       found != device_ && CONVGUARD_DETAIL_CUDA(cudaSetDevice(device_)).ok();
    release();
    if (moved) static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaSetDevice(found)));
  }

 private:
  using id_function = int (*)(void*, unsigned long long*);

  process_origin process_;
  int device_ = -1;
  void* context_ = nullptr;
  unsigned long long id_ = 0;
  id_function get_id_ = nullptr;
};

}  // namespace convguard::detail
