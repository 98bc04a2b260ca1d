// What is known to have happened before a point on a stream or on the host: a vector clock.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>

namespace sim {

using object_id = std::uintptr_t;

/// One piece of work, by its place in its stream.
struct stamp {
  object_id stream = 0;
  std::uint64_t tick = 0;
};

class timeline {
 public:
  [[nodiscard]] bool covers(stamp work) const {
    const auto found = ticks_.find(work.stream);
    return work.tick <= (found == ticks_.end() ? 0 : found->second);
  }
  [[nodiscard]] bool covers(const timeline& other) const {
    return std::all_of(other.ticks_.begin(), other.ticks_.end(), [&](const auto& entry) {
      return covers(stamp{entry.first, entry.second});
    });
  }

  void include(stamp work) {
    auto& tick = ticks_[work.stream];
    tick = std::max(tick, work.tick);
  }
  void include(const timeline& other) {
    for (const auto& [stream, tick] : other.ticks_) include(stamp{stream, tick});
    catch_up(other);
  }
  /// Drops what everyone knows already, so that short-lived streams do not pile up.
  void forget(const timeline& common) {
    for (auto it = ticks_.begin(); it != ticks_.end();) {
      it = common.covers(stamp{it->first, it->second}) ? ticks_.erase(it) : std::next(it);
    }
  }

  /// The made-up clock that events read.
  [[nodiscard]] double milliseconds() const { return milliseconds_; }
  void spend(double milliseconds) { milliseconds_ += milliseconds; }
  void catch_up(const timeline& other) { milliseconds_ = std::max(milliseconds_, other.milliseconds_); }

 private:
  std::map<object_id, std::uint64_t> ticks_;
  double milliseconds_ = 0;
};

}  // namespace sim
