#include "reserve.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>

#include <convguard/detail/gpu/resources.hpp>
#include <convguard/detail/report/installation.hpp>

#include "driver.hpp"
#include "libraries.hpp"
#include "outcome.hpp"

namespace convguard::preload {
namespace {

struct reserve {
  std::atomic<void*> context{nullptr};
  std::atomic<bool> is_decided{false};
  std::atomic<std::size_t> bytes{0};  // of `memory`, or else of `handle`
  void* memory = nullptr;
  cudnnHandle_t handle = nullptr;
  std::size_t refused = 0;  // the last request that only the handle stood in the way of
  detail::device_origin origin;
};

struct all_reserves {
  std::recursive_timed_mutex mutex;  // starting cuDNN may allocate
  std::array<reserve, 64> of_context;
  std::atomic<bool> any_made{false};
  detail::process_origin process;
};

all_reserves& reserves() {
  static auto* const all = new all_reserves;
  return *all;
}

/// Null while the thread has no context: it is for the program to say on which device there is to be one.
reserve* current_reserve() {
  void* context = nullptr;
  if (reserves().process.forked() || DRIVER(cuCtxGetCurrent)(&context) != cudaSuccess || context == nullptr)
    return nullptr;
  for (reserve& r : reserves().of_context) {
    if (void* known = nullptr; r.context.compare_exchange_strong(known, context) || known == context)
      return &r;
  }
  return nullptr;
}

/// Runs `work`, which returns something true or false, with the lock. The thread that has it may be waiting
/// for the loader's, which this one holds if it is in a library's constructor. So the wait is bounded.
template <class Work>
auto with_lock(reserve* r, Work work) noexcept -> decltype(work(*r)) try {
  if (r == nullptr) return {};
  const std::unique_lock lock(reserves().mutex, std::chrono::seconds(10));
  if (!lock) return {};
  const detail::relaxed_capture_scope relaxed;
  if (r->bytes > 0 && r->origin.was_reset()) {
    r->memory = r->handle = nullptr;
    r->bytes = 0;
  }
  return work(*r);
} catch (const std::exception&) {
  return {};
}

reserve* if_holding() {
  reserve* const r = reserves().any_made ? current_reserve() : nullptr;
  return r != nullptr && r->bytes > 0 ? r : nullptr;
}

bool give_back_memory(reserve& r) {
  if (r.memory == nullptr) return false;
  r.bytes = 0;
  return cudaFree(std::exchange(r.memory, nullptr)) == cudaSuccess;
}

bool trade_memory_for_handle(reserve& r) {
  if (!give_back_memory(r)) return false;
  // A broken cuDNN may abort, in a program that would never have called it.
  if (adopt_loaded_cudnn() == nullptr || !detail::this_installation().found.blocking.empty()) return true;
  const std::size_t before = detail::query_memory().free;
  if (cudnnCreate(&r.handle) != CUDNN_STATUS_SUCCESS) return r.handle = nullptr, true;
  r.bytes = std::max<std::size_t>(1, before - std::min(before, detail::query_memory().free));
  return true;
}

}  // namespace

bool set_memory_aside() noexcept {
  static const bool is_wanted = !is_turned_off("CONVGUARD_RESERVE");
  reserve* const found = is_wanted && is_loaded("libcudnn") ? current_reserve() : nullptr;
  return found != nullptr && !found->is_decided && with_lock(found, [](reserve& r) {
           if (r.is_decided.exchange(true)) return false;
           const detail::device_memory now = detail::query_memory();
           const std::size_t bytes = std::min({detail::room_to_start / 2, now.total / 16, now.free / 2});
           if (cudaMalloc(&r.memory, bytes) != cudaSuccess) return r.memory = nullptr, false;
           r.origin = detail::device_origin::here();
           r.bytes = bytes;
           return reserves().any_made = true;
         });
}

void yield_memory_if_short() noexcept {
  with_lock(if_holding(), [](reserve& r) {
    return r.memory != nullptr && detail::query_memory().free < r.bytes && trade_memory_for_handle(r);
  });
}

bool yield_memory_for(std::size_t bytes) noexcept {
  return with_lock(if_holding(), [bytes](reserve& r) {
    if (bytes > detail::query_memory().free + r.bytes) return false;
    if (r.memory != nullptr) return trade_memory_for_handle(r);
    if (r.handle == nullptr || std::exchange(r.refused, bytes) != bytes) return false;
    r.bytes = 0;
    return cudnnDestroy(std::exchange(r.handle, nullptr)) == CUDNN_STATUS_SUCCESS;
  });
}

cudnnHandle_t end_reserve() noexcept {
  // cudnnCreate would do the same for a thread that has no context.
  if (reserves().any_made && !reserves().process.forked()) cudaFree(nullptr);
  return with_lock(current_reserve(), [](reserve& r) {
    r.is_decided = true;
    give_back_memory(r);
    r.bytes = 0;
    return std::exchange(r.handle, nullptr);
  });
}

}  // namespace convguard::preload
