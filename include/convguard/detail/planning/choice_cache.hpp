// The choices that a context and its siblings have made. A plan belongs to one context, but a choice is a
// value that any of them can build again.
#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <convguard/core/report.hpp>
#include <convguard/detail/planning/choice.hpp>
#include <convguard/detail/problem/problem_map.hpp>
#include <convguard/detail/problem/size_class.hpp>

namespace convguard::detail {

/// Kernels have separate code for a scale of 1, so a check at other scales says nothing of it.
inline unsigned unit_scales(const problem& p) {
  return (p.alpha == 1 ? 1U : 0U) | (p.beta == 1 ? 2U : 0U) | (p.residual_scale == 1 ? 4U : 0U);
}

struct known_choice {
  choice how;
  std::size_t limit = unlimited;  ///< The workspace limit under which it was chosen.
  unsigned numerics = 0;          ///< The numerical policy under which it was chosen.
  unsigned verified = 0;          ///< At its own size only, with a bit for each value of `unit_scales`.
  bool tuned = false;
  bool avoids_failure = false;  ///< It counts only while the engine that it stands in for is banned.
  std::string why_slow;
};

/// What is known of one problem.
struct choice_record {
  std::optional<known_choice> own;
  std::vector<known_choice> nearby;  ///< The tuned and compiled choices of its size class, oldest first.
  bool compiles_each_size = false;   ///< cuDNN's kernel cache cannot keep its compiled engine.
};

/// Thread-safe. Problems that differ only in their scales share a record.
class choice_cache {
 public:
  explicit choice_cache(std::size_t capacity) : problems_(capacity), classes_(capacity) {}

  CONVGUARD_COLD choice_record recall(const problem& p) {
    const std::lock_guard lock(mutex_);
    choice_record record;
    if (const choice_record* of_class = classes_.find(size_class(p))) record = *of_class;
    if (const known_choice* own = problems_.find(with_typical_scales(p))) record.own = *own;
    return record;
  }

  /// For `p` itself.
  CONVGUARD_COLD void keep(const problem& p, known_choice made) {
    const std::lock_guard lock(mutex_);
    problems_[with_typical_scales(p)] = std::move(made);
  }

  /// For the size class of `p`.
  CONVGUARD_COLD void share(const problem& p, const known_choice& made, bool compiles_each_size) {
    constexpr std::size_t most = 8;
    const std::lock_guard lock(mutex_);
    choice_record& record = classes_[size_class(p)];
    record.compiles_each_size = record.compiles_each_size || compiles_each_size;
    std::vector<known_choice>& nearby = record.nearby;
    for (known_choice& known : nearby) {
      if (known.limit != made.limit || known.numerics != made.numerics ||
          !same_kernels(known.how, made.how) ||
          (made.tuned && known.how.recipe.slices() != made.how.recipe.slices()))
        continue;
      known.tuned = known.tuned || made.tuned;
      known.avoids_failure = known.avoids_failure && made.avoids_failure;
      return;
    }
    if (nearby.size() == most) nearby.erase(nearby.begin() + (nearby[0].tuned ? 1 : 0));
    nearby.push_back(made);
  }

 private:
  std::mutex mutex_;
  problem_map<known_choice> problems_;
  problem_map<choice_record> classes_;
};

}  // namespace convguard::detail
