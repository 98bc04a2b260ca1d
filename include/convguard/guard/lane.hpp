// The state behind a context. A lane is one stream's; a family is what sibling lanes share.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <convguard/cuda/pointer_check.hpp>
#include <convguard/guard/knowledge.hpp>
#include <convguard/guard/plan.hpp>
#include <convguard/guard/start.hpp>

namespace convguard::detail {

/// Things that a CUDA graph may refer to, kept for as long as their keeper lives.
class keepsakes {
 public:
  CONVGUARD_COLD void keep(std::shared_ptr<const void> thing) {
    if (thing && std::find(things_.begin(), things_.end(), thing) == things_.end())
      things_.push_back(std::move(thing));
  }

 private:
  std::vector<std::shared_ptr<const void>> things_;
};

/// Counts down to the next look at whether a better plan has become possible, at growing intervals.
class second_chance {
 public:
  void offer(std::size_t wanted, std::size_t room) {
    wanted_bytes = wanted;
    room_bytes = room;
    wait();
  }
  void wait() {
    constexpr std::uint32_t longest = 256;
    calls_left_ = interval_;
    interval_ = std::min(2 * interval_, longest);
  }
  [[nodiscard]] bool pending() const { return calls_left_ != 0; }
  /// Counts one call.
  bool due() { return calls_left_ != 0 && --calls_left_ == 0; }

  std::size_t wanted_bytes = 0;  ///< What the best plan needs.
  std::size_t room_bytes = 0;    ///< What the present one was chosen to fit.

 private:
  std::uint32_t calls_left_ = 0;
  std::uint32_t interval_ = 1;
};

/// How one problem is being served.
struct slot {
  std::shared_ptr<detail::plan> plan;
  bool routine = false;  ///< The plan has run, and later calls need only launch it.
  bool is_prepared = false;
  bool verified = false;
  bool has_launched = false;
  bool with_host = false;  ///< The last resort serves it.
  bool warned_of_host = false;
  detail::encore encore;  ///< Of the last launch, at `checked`; empty once anything else has happened.
  second_chance upgrade;
  addresses checked{};  ///< The last addresses that passed the checks.
  std::array<std::size_t, all_roles.size()> spans{};
  /// A prepared convolution keeps the block that it has run in. A launch cannot know for free whether it is
  /// being captured, and a graph would go on using that address.
  std::shared_ptr<block> memory;
  keepsakes retired;
  std::vector<bar> starved;  ///< Engines that failed for lack of memory, barred until it comes back.
  plan_info info;
};

struct family {
  CONVGUARD_COLD family(options effective_options, int device_number)
      : settings(std::move(effective_options)),
        device(device_number),
        funds(device, settings.memory, settings.allocator),
        learned(settings.cache_capacity * 4) {}

  const options settings;
  const int device;
  budget funds;
  knowledge learned;
};

struct lane {
  /// With the device current.
  CONVGUARD_COLD lane(std::shared_ptr<family> shared, started begun, const host_resources& host)
      : kin(std::move(shared)),
        handle(std::move(begun.handle)),
        stream(choose_stream(host)),
        device_to_select(begun.device_count > 1 ? kin->device : -1),
        device(handle.get(), compute_capability(kin->device)),
        memory(kin->funds, stream, host.workspace),
        snapshots(kin->funds, stream, std::nullopt),
        slots(kin->settings.cache_capacity) {
    counts.handle_retries = static_cast<std::uint64_t>(begun.retries);
    if (handle.owns()) check_cudnn(cudnnSetStream(handle.get(), stream), "cudnnSetStream");
    if (host.workspace && host.workspace->bytes > 0 && !pointers.reachable(host.workspace->data)) {
      refuse(cause::invalid_usage, {"the lent workspace is not device memory"},
             {"allocate it with cudaMalloc"});
    }
  }

  [[nodiscard]] const options& settings() const { return kin->settings; }
  [[nodiscard]] ground_rules rules() const { return {device, settings().policy, settings().errata}; }
  [[nodiscard]] std::size_t limit() const {
    return std::min(settings().policy.workspace_limit, memory.limit());
  }
  /// The legacy default stream cannot be captured.
  [[nodiscard]] bool can_capture() const { return stream != nullptr && stream != cudaStreamLegacy; }

  [[nodiscard]] CONVGUARD_COLD memory_figures figures() const {
    const std::size_t cap = kin->funds.cap();
    return {0, kin->funds.held(), memory.limit() == cap ? settings().policy.workspace_limit : limit(), cap};
  }

  /// Waits for the stream, and returns what went back to the device.
  CONVGUARD_COLD std::size_t trim() {
    const std::size_t before = kin->funds.usage().reserved_bytes;
    memory.release();
    snapshots.release();
    CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(stream)).check();
    kin->funds.source().trim();
    return before - std::min(before, kin->funds.usage().reserved_bytes);
  }

  /// Takes what the policy allows, or half of that if the device refuses, and so on.
  CONVGUARD_COLD void reserve() {
    constexpr std::size_t grain = std::size_t{32} << 20;  // in which CUDA's pools grow
    const std::size_t spare = kin->funds.reported_room();
    std::size_t bytes = std::min(kin->funds.cap(), spare / grain * grain);
    while (memory.grow(bytes, headroom::keep)) bytes /= 2;
    if (kin->funds.source().retains()) memory.release();  // into the pool, where siblings find it too
  }

  std::shared_ptr<family> kin;
  handle_owner handle;
  cudaStream_t stream;
  int device_to_select;  ///< -1 when it is the only one.
  device_origin origin = device_origin::here();
  std::atomic<bool> busy{false};
  counters counts;
  target device;
  workspace memory;
  workspace snapshots;
  lru<slot> slots;     ///< Of the one-line calls.
  keepsakes captured;  ///< What those used while they were being captured.
  pointer_check pointers;
  bool warned_of_bias_gradient = false;

 private:
  [[nodiscard]] cudaStream_t choose_stream(const host_resources& host) const {
    const bool from_handle = !host.stream && !handle.owns();
    cudaStream_t chosen = from_handle ? stream_of(handle.get()) : host.stream.value_or(nullptr);
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
    // Null would now mean one stream to the runtime and another to cuDNN.
    if (chosen == nullptr) chosen = from_handle ? cudaStreamLegacy : cudaStreamPerThread;
#endif
    return chosen;
  }
};

/// A first lane if `kin` is null, and otherwise a sibling. The handle is made before any memory is taken.
template <class = void>
CONVGUARD_COLD std::shared_ptr<lane> open_lane(const options& o, const host_resources& host,
                                               std::shared_ptr<family> kin) {
  const bool first = kin == nullptr;
  started begun = start(o, first ? o.device : kin->device, host.handle, first ? nullptr : &kin->funds);
  return diagnosed([&] {
    const device_scope on_device(begun.device);
    const relaxed_capture_scope relaxed;
    if (first) kin = std::make_shared<family>(o, begun.device);
    auto made = std::make_shared<lane>(std::move(kin), std::move(begun), host);
    if (!first) return made;
    if (o.memory.growth == growth::reserve && !host.workspace) made->reserve();
    for (const finding& f : preflight_warnings())
      warn(o, concat({f.message, " [", to_string(f.cause), "]; to fix: ", f.remedy}));
    return made;
  });
}
CONVGUARD_COMPILED_ONCE(open_lane);

}  // namespace convguard::detail
