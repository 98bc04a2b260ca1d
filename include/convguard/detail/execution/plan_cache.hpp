// A context's plans. This cache is their one owner; prepared convolutions and graphs hold references into it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <convguard/core/policy.hpp>
#include <convguard/detail/planning/launcher.hpp>
#include <convguard/detail/problem/problem_map.hpp>

namespace convguard::detail {

/// A plan, and where it came from.
struct selection {
  std::shared_ptr<detail::plan> plan;
  bool verified = false;
  bool cached = false;          ///< It was recalled, not searched for.
  bool was_tuned = false;       ///< Now or, if it was recalled, earlier.
  bool avoids_failure = false;  ///< A better engine was passed over for a failure that may pass.
  std::string why_slow = {};
};

/// For a stopgap: counts the calls until the next look for a better plan.
struct retry_schedule {
  static constexpr std::uint32_t longest_wait_for_memory = 256;

  std::uint32_t calls_left = 0;  ///< Counts down to 1, and is 0 if the plan is final.
  std::uint32_t interval = 1;
  std::optional<std::size_t> wanted_bytes;  ///< What the best plan needs, if memory is the obstacle.
  std::size_t room_bytes = 0;               ///< What the present one was then chosen to fit.
  bool awaits_compiling = false;            ///< The best plan has to be compiled, which was put off.

  void start(std::uint32_t at_least = 1) {
    interval = std::max(interval, at_least);
    calls_left = interval + 1;
  }
  /// After a look that found nothing. Memory is cheap to look for, but a failing engine is not.
  void back_off() {
    interval = std::min(2 * interval, wanted_bytes ? longest_wait_for_memory : 1U << 20);
    start();
  }
  void count_call() { calls_left -= calls_left > 1 ? 1 : 0; }
  [[nodiscard]] bool is_due() const { return calls_left == 1; }
};

/// The calls that a plan serves, by their numerical policy and their workspace limit.
struct call_terms {
  unsigned numerics = 0;
  std::size_t least = 0, most = 0;

  [[nodiscard]] bool cover(unsigned wanted, std::size_t limit) const {
    return wanted == numerics && least <= limit && limit <= most;
  }
};

/// What one caller keeps from call to call. Each prepared convolution has its own, so that layers of one
/// shape share a plan without disturbing each other's addresses.
struct caller_state {
  bool is_steady = false;  ///< The plan has run, and a call need only launch it.
  detail::launcher launcher;
  plan_info info;
};

/// How one problem is served on one set of terms.
struct plan_entry {
  plan_entry(const problem& valid, const call_terms& served) : terms(served), what(valid) {
    for (const role r : all_roles) {
      const tensor_desc* t = find_tensor(valid, r);
      spans[index(r)] = t != nullptr && !t->shape.empty() ? t->span_bytes() : 0;
    }
  }

  call_terms terms;
  std::uint64_t ban_generation = 0;  ///< Of the bans that the plan was last checked against.
  retry_schedule retry;
  selection chosen;                  ///< Its plan is null until one is found, and after it is retired.
  bool is_delegated = false;         ///< No plan serves, and the caller's last resort does.
  bool kernels_have_failed = false;  ///< One of ours has kept failing to launch, at some time.
  bool has_told_of_cpu = false;      ///< The observer knows that the CPU does some steps.
  const problem what;
  caller_state one_line_calls;
  std::array<std::size_t, all_roles.size()> spans{};  ///< The bytes of each tensor.
};

class plan_cache {
 public:
  using pointer = std::shared_ptr<plan_entry>;

  explicit plan_cache(std::size_t capacity) : entries_(capacity), stopgaps_(capacity) {}

  /// Null if there is none.
  const pointer* find(const problem& p, unsigned numerics, std::size_t limit) {
    return entries_.find(problem_hash{}(p), [&](const pointer& entry) {
      return entry->terms.cover(numerics, limit) && entry->what == p;
    });
  }

  /// An entry with no plan yet. It may evict another.
  const pointer& add(const problem& valid, unsigned numerics, std::size_t limit) {
    return entries_.insert(problem_hash{}(valid),
                           std::make_shared<plan_entry>(valid, call_terms{numerics, limit, limit}));
  }

  /// Each new alpha or beta makes a new entry. It goes on from the last stopgap for the same problem with
  /// other scales, so that a changing loss scale does not run into the same shortage on every call.
  std::weak_ptr<plan_entry>* last_stopgap(const problem& p) { return stopgaps_.find(with_typical_scales(p)); }
  void note_stopgap(const pointer& entry, const problem& p) { stopgaps_[with_typical_scales(p)] = entry; }

  void clear() { entries_.clear(); }

 private:
  lru<pointer> entries_;
  problem_map<std::weak_ptr<plan_entry>> stopgaps_;
};

}  // namespace convguard::detail
