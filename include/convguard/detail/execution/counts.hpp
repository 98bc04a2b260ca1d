// Counters that one thread raises and any thread may sum.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include <convguard/core/notice.hpp>

namespace convguard::detail {

class counter {
 public:
  /// With one writer this needs no locked instruction.
  void operator++() { value_.store(get() + 1, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

/// Of one stream.
struct stream_counts {
  counter convolutions, plans_built, handle_retries, recoveries, restorations, last_resorts, slow_plans;

  void add_to(counters& sum) const {
    sum.convolutions += convolutions.get();
    sum.plans_built += plans_built.get();
    sum.handle_retries += handle_retries.get();
    sum.recoveries += recoveries.get();
    sum.restorations += restorations.get();
    sum.last_resorts += last_resorts.get();
    sum.slow_plans += slow_plans.get();
  }
};

/// Of a context and its siblings, those that are gone too.
class total_counts {
 public:
  void join(const stream_counts& member) {
    const std::lock_guard lock(mutex_);
    members_.push_back(&member);
  }

  void leave(const stream_counts& member) {
    const std::lock_guard lock(mutex_);
    member.add_to(departed_);
    members_.erase(std::find(members_.begin(), members_.end(), &member));
  }

  [[nodiscard]] counters sum() {
    const std::lock_guard lock(mutex_);
    counters all = departed_;
    for (const stream_counts* member : members_) member->add_to(all);
    return all;
  }

 private:
  std::mutex mutex_;
  std::vector<const stream_counts*> members_;
  counters departed_;
};

}  // namespace convguard::detail
