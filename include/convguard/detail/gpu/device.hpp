// Questions about the current device and its streams.
#pragma once

#include <cstddef>

#include <convguard/core/null_stream.hpp>
#include <convguard/detail/diagnosis/cuda_errors.hpp>
#include <convguard/detail/gpu/card_figures.hpp>
#include <convguard/detail/gpu/cuda_status.hpp>

namespace convguard::detail {

inline int current_device() {
  int device = 0;
  CONVGUARD_DETAIL_RETRIED(cudaGetDevice(&device));
  return device;
}

inline int device_attribute(int device, cudaDeviceAttr attribute) {
  int value = 0;
  CONVGUARD_DETAIL_RETRIED(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

/// Such as 75 or 120.
inline int compute_capability(int device) {
  return 10 * device_attribute(device, cudaDevAttrComputeCapabilityMajor) +
         device_attribute(device, cudaDevAttrComputeCapabilityMinor);
}

/// The two clocks can take a millisecond to read.
inline card_figures figures_of(int device) {
  const auto told = [device](cudaDeviceAttr attribute) {
    int value = 0;
    return CONVGUARD_DETAIL_CUDA(cudaDeviceGetAttribute(&value, attribute, device)).ok() ? value : 0;
  };
  card_figures gpu{compute_capability(device)};
  gpu.take(told(cudaDevAttrMultiProcessorCount), told(cudaDevAttrClockRate), told(cudaDevAttrMemoryClockRate),
           told(cudaDevAttrGlobalMemoryBusWidth));
  return gpu;
}

struct device_memory {
  std::size_t free = 0;
  std::size_t total = 0;
};

inline device_memory query_memory() {
  device_memory memory;
  CONVGUARD_DETAIL_RETRIED(cudaMemGetInfo(&memory.free, &memory.total));
  return memory;
}

/// Such a GPU shares the machine's memory. What CUDA reports as free leaves out the page cache, which the
/// system gives up on demand, so only an allocation tells whether there is room.
inline bool is_integrated(int device) { return device_attribute(device, cudaDevAttrIntegrated) != 0; }

/// Whether the current device is integrated and can allocate `bytes`, whatever it reports as free.
inline bool has_unreported_room(std::size_t bytes) try {
  void* trial = nullptr;
  return is_integrated(current_device()) && CONVGUARD_DETAIL_CUDA(cudaMalloc(&trial, bytes)).ok() &&
         CONVGUARD_DETAIL_CUDA(cudaFree(trial)).ok();
} catch (const call_failure&) {
  return false;
}

/// Waits for all work on the current device, on streams that are gone too, and returns false if it could not.
/// cudaDeviceSynchronize would invalidate every capture in progress. cudaFree waits as well, and in the
/// relaxed capture mode leaves captures alone. CUDA does not promise that wait, so the GPU kit checks it.
inline bool wait_for_device() noexcept {
  for (int tries = 0; tries < most_tries; ++tries) {
    void* token = nullptr;
    const cuda_result on_device = CONVGUARD_DETAIL_CUDA(cudaMalloc(&token, 1));
    if (is_sticky(on_device.error())) return true;  // nothing runs any more
    // The device may be full.
    if (!on_device.ok() && !CONVGUARD_DETAIL_CUDA(cudaMallocHost(&token, 1)).ok()) continue;
    static_cast<void>(CONVGUARD_DETAIL_CUDA(on_device.ok() ? cudaFree(token) : cudaFreeHost(token)));
    return true;
  }
  return false;
}

/// Makes a device current, and puts the caller's back. A negative number leaves things as they are.
class device_scope {
 public:
  explicit device_scope(int device) {
    if (device < 0) return;
    const int found = current_device();
    if (found == device) return;
    CONVGUARD_DETAIL_RETRIED(cudaSetDevice(device));
    previous_ = found;
  }
  device_scope(const device_scope&) = delete;
  device_scope& operator=(const device_scope&) = delete;
  ~device_scope() {
    if (previous_ >= 0) static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaSetDevice(previous_)));
  }

 private:
  int previous_ = -1;
};

/// A capture in the global mode forbids allocating and waiting in every thread. This exempts the calling
/// thread, whose work on another stream has nothing to do with that capture and would otherwise ruin it.
class relaxed_capture_scope {
 public:
  relaxed_capture_scope() : changed_(exchange()) {}
  relaxed_capture_scope(const relaxed_capture_scope&) = delete;
  relaxed_capture_scope& operator=(const relaxed_capture_scope&) = delete;
  ~relaxed_capture_scope() {
    if (changed_) exchange();
  }

 private:
  bool exchange() noexcept { return CONVGUARD_DETAIL_CUDA(cudaThreadExchangeStreamCaptureMode(&mode_)).ok(); }

  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
  bool changed_;
};

}  // namespace convguard::detail
