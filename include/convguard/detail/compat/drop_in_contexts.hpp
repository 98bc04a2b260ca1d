// The contexts behind the drop-ins, each on a handle and a stream of the caller's. The caller does not know
// of them, so it may destroy either, or reset the device, without a word.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <convguard/context.hpp>
#include <convguard/detail/compat/drop_in_options.hpp>
#include <convguard/detail/compat/translate.hpp>
#include <convguard/detail/execution/context_state.hpp>

namespace convguard::detail {

/// The caller has not planned for our memory. With split batches, this much keeps nearly every layer on its
/// fastest class of engine.
inline constexpr std::size_t modest_workspace = std::size_t{64} << 20;

/// Giving back a pool's memory takes its stream, which may be gone, or a wait for the device, which ruins any
/// capture in progress. cudaFree needs neither.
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

/// Where a call runs, and under which rules.
struct context_key {
  context_key(cudnnHandle_t callers_handle, contract promised, bool needs_room)
      : handle(callers_handle),
        stream(explicit_stream(stream_of(handle))),
        terms(promised),
        unlimited_workspace(needs_room) {
    if (stream == cudaStreamPerThread) thread = std::this_thread::get_id();
    capturing = is_capturing(stream);
    if (!capturing) {
      CONVGUARD_DETAIL_RETRIED(cudaStreamGetId(stream, &stream_id));
    }
  }

  [[nodiscard]] bool has_rules_of(const context_key& other) const {
    return device == other.device && terms == other.terms && unlimited_workspace == other.unlimited_workspace;
  }

  /// A new stream at an old one's address must not get its workspace, which may still be in use. During a
  /// capture the id cannot be asked for, and the address has to do.
  [[nodiscard]] bool is_served_by(const context_key& known) const {
    return handle == known.handle && stream == known.stream && thread == known.thread &&
           has_rules_of(known) && (capturing || stream_id == known.stream_id);
  }

  cudnnHandle_t handle;
  cudaStream_t stream;
  contract terms;
  bool unlimited_workspace;
  int device = current_device();
  std::thread::id thread;
  bool capturing = false;
  unsigned long long stream_id = 0;
};

struct drop_in_context {
  drop_in_context(const context_key& place, context opened) : where(place), gpu(std::move(opened)) {}
  drop_in_context(const drop_in_context&) = delete;
  drop_in_context& operator=(const drop_in_context&) = delete;

  /// A context that holds no memory does not wait for the device when it goes. The caller's allocator needs
  /// that wait, as the stream may be gone.
  ~drop_in_context() {
    stream_state& on = *state_of(gpu).on;
    if (on.settings().allocator != plain_allocator::instance()) {
      on.memory.forget_stream();
      on.snapshots.forget_stream();
      return;
    }
    on.origin.if_alive([&] {
      const relaxed_capture_scope relaxed;
      on.memory.release();
    });
  }

  [[nodiscard]] bool was_reset() const { return state_of(gpu).on->origin.was_reset(); }

  const context_key where;
  context gpu;
  bool captured = false;  ///< A graph may hold its workspace, so it stays until its handle is destroyed.
  bool retired = false;   ///< It has options that no longer hold.
};

/// Thread-safe. A context itself needs no lock: like the handle that it borrows, it serves one thread at a
/// time.
class drop_in_contexts {
 public:
  using pointer = std::shared_ptr<drop_in_context>;
  static constexpr std::size_t most_per_device = 16;

  /// Never destroyed, so that the caller's static destructors can still call.
  static drop_in_contexts& all() {
    static auto* const known = new drop_in_contexts;
    return *known;
  }

  /// Throws `error`.
  pointer at(const context_key& place) {
    if (pointer known = find(place)) return known;
    std::size_t kept = 1;
    drop([&](const pointer& c) {
      if (place.capturing) return false;  // freeing memory waits for the device
      return c->was_reset() || (c->where.device == place.device && !c->captured && ++kept > most_per_device);
    });
    pointer made = std::make_shared<drop_in_context>(place, open(place));
    made->captured = place.capturing;
    const std::lock_guard lock(mutex_);
    return *newest_first_.insert(newest_first_.begin(), std::move(made));
  }

  void forget(cudnnHandle_t handle) {
    drop([&](const pointer& c) { return c->where.handle == handle; });
  }

  /// Later calls get new contexts.
  void retire_all() {
    drop([](const pointer& c) { return c->retired = true, !c->captured; });
  }

  /// Gives back the memory that neither a call nor a graph is using.
  void forget_idle() {
    drop([](const pointer& c) { return !c->captured && c.use_count() == 1; });
  }

 private:
  pointer find(const context_key& place) {
    const std::lock_guard lock(mutex_);
    const auto serves = [&](const pointer& c) {
      return place.is_served_by(c->where) && !c->retired && !c->was_reset();
    };
    const auto found = std::find_if(newest_first_.begin(), newest_first_.end(), serves);
    if (found == newest_first_.end()) return nullptr;
    (*found)->captured = (*found)->captured || place.capturing;
    std::rotate(newest_first_.begin(), found, found + 1);
    return newest_first_.front();
  }

  /// As a sibling where it can, to share the memory cap and what was learned.
  context open(const context_key& place) {
    options wishes = drop_in_options::all().wishes();
    wishes.device.reset();
    wishes.host = {place.stream, place.handle, std::nullopt};
    policy& rules = wishes.policy;
    rules.allow_tf32 = rules.allow_tf32 && place.terms.allow_tf32;
    rules.deterministic = rules.deterministic || place.terms.deterministic;
    if (rules.workspace_limit == unlimited && !place.unlimited_workspace)
      rules.workspace_limit = modest_workspace;
    wishes.retry.retries = 0;
    wishes.cache_capacity = std::min<std::size_t>(wishes.cache_capacity, 256);
    if (!wishes.allocator) wishes.allocator = plain_allocator::instance();
    const pointer relative = relative_of(place);
    context made = relative ? relative->gpu.sibling(wishes.host) : context(wishes);
    state_of(made).on->plans_in_capture = true;
    return made;
  }

  pointer relative_of(const context_key& place) {
    const std::lock_guard lock(mutex_);
    for (const pointer& c : newest_first_) {
      if (place.has_rules_of(c->where) && !c->retired) return c;
    }
    return nullptr;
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
};

}  // namespace convguard::detail
