#include "reserve.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include <convguard/detail/cuda/resources.hpp>
#include <convguard/detail/cudnn/preflight.hpp>
#include <convguard/detail/execution/settings.hpp>

#include "libraries.hpp"

namespace convguard::preload {
namespace {

struct reserve {
  std::atomic<bool> is_decided{false};
  void* memory = nullptr;
  bool has_started = false;
  std::vector<cudnnHandle_t> ahead;
  detail::device_origin origin;
};

struct all_reserves {
  std::recursive_mutex mutex;  // starting cuDNN may allocate
  std::array<reserve, 64> of_device;
  std::atomic<int> held{0};
  detail::process_origin process;
};

all_reserves& reserves() {
  static auto* const all = new all_reserves;
  return *all;
}

/// While the thread has no context, it is for the program to say on which device there is to be one, so this
/// is null. But a thread that `starts_cudnn` without one gets device 0.
reserve* current_reserve(bool starts_cudnn = false) {
  const auto get_device = reinterpret_cast<int (*)(int*)>(detail::driver_function("cuCtxGetDevice"));
  if (reserves().process.forked() || get_device == nullptr) return nullptr;
  int device = 0;
  if (const int status = get_device(&device);
      status != 0 && !(starts_cudnn && status == cudaErrorDeviceUninitialized))
    return nullptr;
  const auto at = static_cast<std::size_t>(device);
  return at < reserves().of_device.size() ? &reserves().of_device[at] : nullptr;
}

/// A reset of the device has freed everything already.
bool give_back(reserve& r) {
  void* const memory = std::exchange(r.memory, nullptr);
  if (memory != nullptr) --reserves().held;
  return memory != nullptr && !r.origin.was_reset() && cudaFree(memory) == cudaSuccess;
}

bool is_wanted() {
  static const bool wanted =
      !detail::variable("CONVGUARD_RESERVE") || !detail::variable("CONVGUARD_RESERVE").is_no();
  return wanted;
}

/// PyTorch needs a second handle for the thread of its backward pass, just when its cache is fullest.
void make_handles_ahead(reserve& r, std::size_t programs_own) {
  if (std::exchange(r.has_started, true) || !is_wanted()) return;
  r.origin = detail::device_origin::here();
  const std::size_t needed = loaded_module("libtorch_cuda") != nullptr ? 2 : 1;
  for (cudnnHandle_t made = nullptr;
       r.ahead.size() + programs_own < needed && cudnnCreate(&made) == CUDNN_STATUS_SUCCESS;)
    r.ahead.push_back(made);
}

}  // namespace

bool set_memory_aside() noexcept try {
  if (!is_wanted() || (guarded_cudnn() == nullptr && loaded_module("libcudnn") == nullptr)) return false;
  reserve* const r = current_reserve();
  if (r == nullptr || r->is_decided) return false;
  const std::lock_guard lock(reserves().mutex);
  if (r->is_decided.exchange(true)) return false;
  const detail::relaxed_capture_scope relaxed;
  const detail::device_memory now = detail::query_memory();
  if (cudaMalloc(&r->memory, std::min({detail::room_to_start / 2, now.total / 16, now.free / 2})) !=
      cudaSuccess)
    r->memory = nullptr;
  if (r->memory != nullptr) ++reserves().held;
  r->origin = detail::device_origin::here();
  return r->memory != nullptr;
} catch (const std::exception&) {
  return false;
}

bool yield_memory() noexcept try {
  reserve* const r = reserves().held > 0 ? current_reserve() : nullptr;
  if (r == nullptr) return false;
  const std::lock_guard lock(reserves().mutex);
  const detail::relaxed_capture_scope relaxed;
  if (!give_back(*r)) return false;
  // A broken cuDNN may abort, in a program that would never have called it.
  if (adopt_loaded_cudnn() != nullptr && detail::this_installation().found.blocking.empty())
    make_handles_ahead(*r, 0);
  return true;
} catch (const std::exception&) {
  return true;
}

void yield_memory_for(std::size_t bytes) noexcept try {
  constexpr std::size_t page = std::size_t{2} << 20;
  if (reserves().held == 0 || current_reserve() == nullptr) return;
  const std::size_t free = detail::query_memory().free;
  if (bytes + page > free && bytes <= free + detail::room_to_start / 2) yield_memory();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the allocation will tell what is wrong
}

cudnnHandle_t end_reserve() noexcept try {
  reserve* const r = current_reserve(true);
  if (r == nullptr) return nullptr;
  const std::lock_guard lock(reserves().mutex);
  r->is_decided = true;
  const detail::relaxed_capture_scope relaxed;
  give_back(*r);
  if (r->ahead.empty() || r->origin.was_reset()) return nullptr;
  cudnnHandle_t made = r->ahead.back();
  r->ahead.pop_back();
  return made;
} catch (const std::exception&) {
  return nullptr;
}

void note_start() noexcept try {
  reserve* const r = current_reserve();
  if (r == nullptr) return;
  const std::lock_guard lock(reserves().mutex);
  r->is_decided = true;
  make_handles_ahead(*r, 1);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the program makes its handles itself
}

void trim_default_pool() noexcept try {
  const auto get_pool =
      reinterpret_cast<int (*)(void**, int)>(detail::driver_function("cuDeviceGetDefaultMemPool"));
  const auto trim = reinterpret_cast<int (*)(void*, std::size_t)>(detail::driver_function("cuMemPoolTrimTo"));
  void* pool = nullptr;
  if (current_reserve(true) == nullptr || get_pool == nullptr || trim == nullptr ||
      get_pool(&pool, detail::current_device()) != 0)
    return;
  // Memory counts as in use until its release has been waited for.
  if (detail::query_memory().free < detail::room_to_start && cudaDeviceSynchronize() == cudaSuccess)
    trim(pool, 0);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next try will tell what is wrong
}

}  // namespace convguard::preload
