#include "pool.hpp"

#include <array>
#include <atomic>

#include <convguard/detail/gpu/device.hpp>
#include <convguard/detail/report/installation.hpp>

#include "driver.hpp"
#include "fork_safety.hpp"
#include "libraries.hpp"
#include "report_sink.hpp"

namespace convguard::preload {
namespace {

struct device_pools {
  std::atomic<bool> has_cudnn{false};
  std::atomic<std::size_t> refused_bytes{0};  // of the first refusal since a pool was granted
};

device_pools& pools_of_current_device() {
  static std::array<device_pools, 64> all;
  return all[static_cast<std::size_t>(detail::current_device()) % all.size()];
}

/// Null unless it is safe to call: a broken cuDNN may abort, in a program that would never have called it.
void* sound_cudnn() {
  if (adopt_loaded_cudnn() != nullptr)
    return detail::this_installation().found.blocking.empty() ? guarded_cudnn() : nullptr;
  // The TensorFlow of most who meet this fault has cuDNN 7, which is one file, or 8, which starts in one
  // part.
  void* const older = loaded_module("libcudnn");
  if (older == nullptr || detail::os::symbol_address(older, "cudnnOpsInferVersionCheck") == nullptr)
    return older;
  facts::library part;
  return detail::library_search{older, "8", false}.find(part, "cudnn_ops_infer", true) != nullptr ? older
                                                                                                  : nullptr;
}

/// Only a trial tells what cuDNN takes on this card.
bool cudnn_can_start() {
  void* const cudnn = sound_cudnn();
  const auto call = [cudnn](const auto& own, auto argument) {
    if (cudnn == guarded_cudnn()) return own(argument);
    return reinterpret_cast<cudnnStatus_t (*)(decltype(argument))>(
        deviceless::unreplaced_symbol(cudnn, own.name))(argument);
  };
  cudnnHandle_t handle = nullptr;
  const bool started = call(cudnnCreate, &handle) == CUDNN_STATUS_SUCCESS;
  if (started) call(cudnnDestroy, handle);
  restore_last_error("");
  return started;
}

/// Just after an allocation of `bytes`.
bool may_starve_cudnn(std::size_t bytes) {
  device_pools& pools = pools_of_current_device();
  if (pools.has_cudnn) return false;
  // TensorFlow comes back to the same size if no smaller one holds the tensor that it needs.
  if (bytes == pools.refused_bytes) return false;
  return detail::query_memory().free < detail::room_to_start && sound_cudnn() != nullptr &&
         !cudnn_can_start();
}

template <class Allocate, class Release>
int take_pool(std::size_t bytes, Allocate allocate, Release release) noexcept {
  const int status = allocate();
  if (status != cudaSuccess || stands_aside) return status;
  const may_lock inside;
  bool is_released = false;
  try {
    const detail::relaxed_capture_scope relaxed;
    device_pools& pools = pools_of_current_device();
    if (!may_starve_cudnn(bytes)) return pools.refused_bytes = 0, status;
    const std::string line = detail::concat(
        {"TensorFlow's pool of ", detail::format_bytes(bytes),
         " would leave cuDNN no room to start, so it is ",
         "refused and TensorFlow takes less; to mend this for good: export TF_FORCE_GPU_ALLOW_GROWTH=true"});
    release();
    is_released = true;
    if (!cudnn_can_start()) return allocate();  // the pool is not what stands in the way
    std::size_t none = 0;
    pools.refused_bytes.compare_exchange_strong(none, bytes);
    say_once("pool", line);
    return cudaErrorMemoryAllocation;
  } catch (const std::exception&) {
    return is_released ? allocate() : status;
  }
}

int allocate_pool(void** address, std::size_t bytes) noexcept {
  const auto allocate = DRIVER(cuMemAlloc_v2);
  const auto release = DRIVER(cuMemFree_v2);
  return take_pool(
      bytes, [&] { return allocate(address, bytes); }, [&] { release(std::exchange(*address, nullptr)); });
}

/// Later releases take physical memory, and map it themselves.
int create_pool(unsigned long long* handle, std::size_t bytes, const void* properties,
                unsigned long long flags) noexcept {
  const auto create = DRIVER(cuMemCreate);
  const auto release = DRIVER(cuMemRelease);
  return take_pool(
      bytes, [&] { return create(handle, bytes, properties, flags); },
      [&] { release(std::exchange(*handle, 0ULL)); });
}

}  // namespace

void* in_place_of_allocator(std::string_view name, const void* caller) {
  void* const guard = name == "cuMemAlloc_v2" ? reinterpret_cast<void*>(allocate_pool)
                      : name == "cuMemCreate" ? reinterpret_cast<void*>(create_pool)
                                              : nullptr;
  return guard != nullptr && detail::contains(detail::os::name_of(module_at(caller)), "tensorflow") ? guard
                                                                                                    : nullptr;
}

void note_cudnn_started() noexcept try {
  pools_of_current_device().has_cudnn = true;
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a pool is then judged by a trial
}

}  // namespace convguard::preload
