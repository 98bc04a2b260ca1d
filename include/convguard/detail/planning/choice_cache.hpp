// What a context and its siblings have learned about problems. Plans stay with one thread; these values
// travel.
#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <convguard/detail/planning/selector.hpp>
#include <convguard/detail/problem/problem_map.hpp>
#include <convguard/detail/problem/size_class.hpp>

namespace convguard::detail {

struct known_choice {
  choice how;
  std::size_t limit = unlimited;  ///< Under which it was chosen.
  unsigned numerics = 0;          ///< Likewise.
  bool verified = false;
  bool tuned = false;
  std::string why_slow;
};

/// `best` is of one problem, and the rest of its whole size class.
struct choice_record {
  std::optional<known_choice> best;
  std::vector<known_choice> nearby;  ///< Those that were tuned, compiled or verified, oldest first.
  std::vector<engine_ban> bans;
  bool compiles_each_size = false;  ///< An engine was compiled that cuDNN's kernel cache cannot keep.

  void share(known_choice made) {
    constexpr std::size_t most = 8;
    for (known_choice& known : nearby) {
      if (known.limit != made.limit || known.numerics != made.numerics ||
          !same_kernels(known.how, made.how) ||
          (made.tuned && known.how.recipe.slices() != made.how.recipe.slices()))
        continue;
      known.verified = known.verified || made.verified;
      known.tuned = known.tuned || made.tuned;
      return;
    }
    if (nearby.size() == most) nearby.erase(nearby.begin() + (nearby[0].tuned ? 1 : 0));
    nearby.push_back(std::move(made));
  }

  [[nodiscard]] bool has_verified(const choice& how) const {
    for (const known_choice& known : nearby) {
      if (known.verified && same_kernels(known.how, how)) return true;
    }
    return false;
  }
};

/// Thread-safe. A record serves a problem with any scales.
class choice_cache {
 public:
  explicit choice_cache(std::size_t capacity) : records_(capacity) {}

  choice_record recall(const problem& p) {
    const std::lock_guard lock(mutex_);
    return load(p);
  }

  template <class Change>
  void update(const problem& p, Change change) {
    const std::lock_guard lock(mutex_);
    choice_record record = load(p);
    change(record);
    store(p, std::move(record));
  }

 private:
  choice_record load(const problem& p) {
    choice_record record;
    if (const choice_record* of_class = records_.find(size_class(p))) record = *of_class;
    if (const choice_record* own = records_.find(with_typical_scales(p))) record.best = own->best;
    return record;
  }

  void store(const problem& p, choice_record&& record) {
    records_[with_typical_scales(p)].best = std::exchange(record.best, std::nullopt);
    const problem key = size_class(p);
    if (!record.nearby.empty() || !record.bans.empty() || records_.find(key) != nullptr)
      records_[key] = std::move(record);
  }

  std::mutex mutex_;
  problem_map<choice_record> records_;
};

}  // namespace convguard::detail
