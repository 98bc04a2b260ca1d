// The memory policy at work: how much a context and its siblings hold, and how much more they may take.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include <convguard/core/policy.hpp>
#include <convguard/detail/gpu/memory_source.hpp>

namespace convguard::detail {

enum class headroom { keep, use };

/// Thread-safe.
class memory_budget {
 public:
  memory_budget(int device, const memory_policy& rules, std::shared_ptr<allocator> callers)
      : source_(device, std::move(callers), rules.growth == growth::reserve),
        cap_(rules.cap_bytes),
        headroom_(rules.headroom_bytes),
        free_is_known_(!source_.is_callers() && !is_integrated(device)) {
    if (rules.cap_fraction >= 1) return;
    const auto total = static_cast<double>(query_memory().total);
    cap_ = std::min(cap_, static_cast<std::size_t>(rules.cap_fraction * total));
  }

  [[nodiscard]] const memory_source& source() const { return source_; }
  [[nodiscard]] std::size_t cap() const { return cap_; }
  [[nodiscard]] std::size_t held() const { return held_.load(); }
  [[nodiscard]] std::size_t headroom_bytes() const { return source_.is_callers() ? 0 : headroom_; }
  [[nodiscard]] std::size_t room_under_cap() const { return cap_ - std::min(cap_, held()); }

  /// What the device could give now, if `returned` bytes were given back first; `unlimited` when only trying
  /// tells.
  [[nodiscard]] std::size_t room_on_device(headroom margin, std::size_t returned) const noexcept {
    // Many of the fastest engines need a few bytes. Denying those would protect nobody.
    constexpr std::size_t trifle = std::size_t{4} << 20;
    device_memory now;
    if (!free_is_known_ || !CONVGUARD_DETAIL_CUDA(cudaMemGetInfo(&now.free, &now.total)).ok())
      return unlimited;
    const std::size_t ours = returned + std::max(source_.reserved_bytes(), held()) - held();
    const std::size_t all = now.free + std::min(ours, now.total);
    if (margin == headroom::use) return all;
    return std::max({all - std::min(all, headroom_), std::min(all, ours), std::min(all, trifle)});
  }

  /// What CUDA reports as free, less the headroom. Throws `call_failure`.
  [[nodiscard]] std::size_t reported_room() const {
    const std::size_t free = query_memory().free;
    return free - std::min(free, headroom_bytes());
  }

  /// Counts `bytes` as held, unless that would break the cap.
  bool claim(std::size_t bytes) noexcept {
    std::size_t before = held_.load();
    do {
      if (bytes > cap_ - before) return false;
    } while (!held_.compare_exchange_weak(before, before + bytes));
    process_.device_bytes += bytes;
    return true;
  }
  void unclaim(std::size_t bytes) noexcept {
    held_ -= bytes;
    process_.device_bytes -= bytes;
  }

  void note_peak() noexcept {
    const std::size_t now = held();
    std::size_t peak = peak_.load();
    while (peak < now && !peak_.compare_exchange_weak(peak, now)) {
    }
  }

  [[nodiscard]] memory_usage usage() const noexcept {
    return {held(), peak_.load(), std::max(held(), source_.reserved_bytes()), cap_};
  }

 private:
  os::process_state& process_ = os::this_process();
  memory_source source_;
  std::size_t cap_;
  std::size_t headroom_;
  bool free_is_known_;
  std::atomic<std::size_t> held_{0};
  std::atomic<std::size_t> peak_{0};
};

}  // namespace convguard::detail
