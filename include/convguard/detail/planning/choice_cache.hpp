// What a context and its siblings have learned about problems. Plans stay with one thread; these values
// travel.
#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <convguard/detail/planning/selector.hpp>
#include <convguard/detail/util/lru.hpp>

namespace convguard::detail {

struct choice_record {
  std::optional<choice> best;
  std::size_t limit = unlimited;  ///< Under which `best` was chosen.
  bool verified = false;
  std::vector<engine_ban> bans;
};

/// Thread-safe. A record serves a problem with any scales.
class choice_cache {
 public:
  explicit choice_cache(std::size_t capacity) : records_(capacity) {}

  CONVGUARD_COLD choice_record recall(const problem& p) {
    const std::lock_guard lock(mutex_);
    const choice_record* known = records_.find(with_typical_scales(p));
    return known != nullptr ? *known : choice_record{};
  }

  template <class Change>
  void update(const problem& p, Change change) {
    const std::lock_guard lock(mutex_);
    change(records_[with_typical_scales(p)]);
  }

 private:
  std::mutex mutex_;
  lru<choice_record> records_;
};

}  // namespace convguard::detail
