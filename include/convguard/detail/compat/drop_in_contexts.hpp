// The contexts behind the drop-ins: one for each handle of the caller's, which it follows from stream to
// stream. The caller does not know of them, so it may destroy its handle, or reset the device, without a
// word.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <convguard/detail/compat/drop_in_options.hpp>
#include <convguard/detail/compat/translate.hpp>
#include <convguard/detail/execution/context_state.hpp>

namespace convguard::detail {

/// The caller has not planned for our memory. With split batches, this much keeps nearly every layer on its
/// fastest class of engine.
inline constexpr std::size_t modest_workspace = std::size_t{64} << 20;

/// A pool would take the program's memory 32 MiB at a time, and keep it through a device reset.
class plain_allocator final : public allocator {
 public:
  static const std::shared_ptr<allocator>& instance() {
    static const auto* const one = new std::shared_ptr<allocator>(std::make_shared<plain_allocator>());
    return *one;
  }

  void* allocate(std::size_t bytes, cudaStream_t /*unused*/) override {
    void* data = nullptr;
    CONVGUARD_DETAIL_CUDA(cudaMalloc(&data, bytes)).check();
    return data;
  }
  void deallocate(void* data, std::size_t /*unused*/, cudaStream_t /*unused*/) noexcept override {
    static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaFree(data)));
  }
};

/// The numerical policy of a call: the options', as far as the call's math type and algorithm allow.
inline call_options numerics_for(const context_state& context, const contract& terms) {
  const policy& rules = context.settings().policy;
  call_options how;
  how.deterministic = rules.deterministic || terms.deterministic;
  how.allow_tf32 = rules.allow_tf32 && terms.allow_tf32;
  return how;
}

/// Thread-safe. A context itself needs no lock: like the handle that it borrows, it serves one thread at a
/// time.
class drop_in_contexts {
 public:
  using pointer = std::shared_ptr<context_state>;
  static constexpr std::size_t most_per_device = 16;

  /// Never destroyed, so that the caller's static destructors can still call.
  static drop_in_contexts& all() {
    static auto* const known = new drop_in_contexts;
    return *known;
  }

  /// On the current device. Throws `error` and `call_failure`.
  pointer of(cudnnHandle_t handle) {
    const int device = current_device();
    if (pointer known = find(handle, device)) return known;
    std::size_t kept = 1;
    drop([&](const pointer& c) {
      return c->origin.was_reset() || (c->shared->device == device && ++kept > most_per_device);
    });
    pointer made = open(handle, device);
    const std::lock_guard lock(mutex_);
    return *newest_first_.insert(newest_first_.begin(), std::move(made));
  }

  void forget(cudnnHandle_t handle) {
    drop([&](const pointer& c) { return c->followed_handle == handle; });
  }

  /// Later calls get new contexts.
  void forget_all() {
    drop([](const pointer& /*unused*/) { return true; });
  }

  /// Gives back the memory that no call is using.
  void forget_idle() {
    drop([](const pointer& c) { return c.use_count() == 1; });
  }

 private:
  pointer find(cudnnHandle_t handle, int device) {
    const std::lock_guard lock(mutex_);
    const auto serves = [&](const pointer& c) {
      return c->followed_handle == handle && c->shared->device == device && !c->origin.was_reset();
    };
    const auto found = std::find_if(newest_first_.begin(), newest_first_.end(), serves);
    if (found == newest_first_.end()) return nullptr;
    std::rotate(newest_first_.begin(), found, found + 1);
    return newest_first_.front();
  }

  /// As a sibling where it can, to share the memory cap and the choices.
  pointer open(cudnnHandle_t handle, int device) {
    std::unique_lock lock(mutex_);
    std::shared_ptr<ban_table>& known_bans = bans_[device];
    if (!known_bans) known_bans = std::make_shared<ban_table>();
    const std::shared_ptr<ban_table> bans = known_bans;
    std::shared_ptr<shared_state> shared;
    for (const pointer& c : newest_first_) shared = c->shared->device == device ? c->shared : shared;
    lock.unlock();

    const host_resources lent{std::nullopt, handle, std::nullopt};
    if (shared) return open_context(shared->settings, lent, shared);
    options settings = drop_in_options::all().given();
    settings.device.reset();
    settings.retry.retries = 0;
    settings.cache_capacity = std::min<std::size_t>(settings.cache_capacity, 256);
    if (!settings.allocator) settings.allocator = plain_allocator::instance();
    return open_context(effective(settings), lent, nullptr, bans);
  }

  /// They are destroyed outside the lock, since that waits for their work.
  template <class Unwanted>
  void drop(Unwanted unwanted) {
    if (origin_.forked()) return;
    std::vector<pointer> dropped;
    const std::lock_guard lock(mutex_);
    dropped.reserve(newest_first_.size());
    for (pointer& c : newest_first_) {
      if (unwanted(c)) dropped.push_back(std::move(c));
    }
    newest_first_.erase(std::remove(newest_first_.begin(), newest_first_.end(), nullptr),
                        newest_first_.end());
  }

  process_origin origin_;
  std::mutex mutex_;
  std::vector<pointer> newest_first_;
  std::map<int, std::shared_ptr<ban_table>> bans_;  // for each device; they outlive its contexts
};

}  // namespace convguard::detail
