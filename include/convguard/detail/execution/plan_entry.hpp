// How one problem is being served: a plan, and where it stands in its life.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include <convguard/detail/planning/plan.hpp>
#include <convguard/detail/planning/selector.hpp>

namespace convguard::detail {

/// For a degraded plan: counts down to the next look at whether a better one has become possible, at growing
/// intervals.
class upgrade_backoff {
 public:
  void wait() {
    constexpr std::uint32_t longest = 256;
    calls_left_ = interval_;
    interval_ = std::min(2 * interval_, longest);
  }
  /// For a plan that stands in for one that would have to be compiled.
  void put_off_compiling(std::uint32_t calls) {
    calls_left_ = calls;
    awaits_compiling = true;
  }
  [[nodiscard]] bool pending() const { return calls_left_ != 0; }
  /// Counts one call.
  bool due() {
    if (calls_left_ == 0) return false;
    return --calls_left_ == 0;
  }

  std::size_t wanted_bytes = 0;  ///< What the best plan needs.
  std::size_t room_bytes = 0;    ///< What the present one was chosen to fit.
  bool awaits_compiling = false;

 private:
  std::uint32_t calls_left_ = 0;
  std::uint32_t interval_ = 1;
};

/// A plan, and where it came from.
struct selection {
  std::shared_ptr<detail::plan> plan;
  bool verified = false;
  bool cached = false;
  bool tuned = false;      ///< In this call.
  bool was_tuned = false;  ///< At any time.
  std::string why_slow = {};
};

/// The calls that a plan was chosen for, by their numerical policy and by how much workspace they allow.
struct call_terms {
  unsigned numerics = 0;
  std::size_t least = unlimited, most = 0;

  [[nodiscard]] bool cover(unsigned wanted, std::size_t limit) const {
    return wanted == numerics && least <= limit && limit <= most;
  }
};

enum class plan_state {
  unplanned,
  planned,     ///< It has a plan that has not run yet.
  supervised,  ///< The plan has run, but each call needs more than a launch: a snapshot, verification or the
               ///< CPU.
  steady,      ///< The plan has run, and a call need only launch it.
  delegated,   ///< No plan serves, and the caller's last resort does.
};

class plan_entry {
 public:
  explicit plan_entry(const problem& valid) {
    for (const role r : all_roles) {
      if (const tensor_desc* t = find_tensor(valid, r)) spans[index(r)] = t->span_bytes();
    }
  }

  [[nodiscard]] plan_state state() const { return state_; }
  /// Null when unplanned or delegated.
  [[nodiscard]] const std::shared_ptr<detail::plan>& plan() const { return plan_; }
  [[nodiscard]] const plan_info& info() const { return info_; }
  [[nodiscard]] bool verified() const { return verified_; }
  [[nodiscard]] bool was_tuned() const { return was_tuned_; }

  /// Whether it runs on a plan that siblings are not told of: a degraded one, ours, or the caller's.
  [[nodiscard]] bool is_fallback() const {
    return state_ == plan_state::delegated || (plan_ && (upgrade.pending() || plan_->recipe().builtin));
  }

  /// A new entry goes on where a fallback for other scales has got to, and so needs no search.
  void continue_from(const plan_entry& other) {
    if (other.state_ == plan_state::delegated) delegate();
    upgrade = other.upgrade;
    bans_until_memory_returns = other.bans_until_memory_returns;
    inherited = {other.plan_, other.verified_, true, false, other.was_tuned_, other.info_.why_slow};
  }

  /// To planned.
  void adopt(selection found) {
    plan_info described = found.plan->info();
    described.cached = found.cached;
    described.tuned = found.tuned;
    described.why_slow = std::move(found.why_slow);
    info_ = std::move(described);
    was_tuned_ = found.was_tuned;
    plan_ = std::move(found.plan);
    verified_ = found.verified;
    state_ = plan_state::planned;
  }

  /// To supervised or steady, after a launch that succeeded.
  void has_run(bool needs_supervision) {
    const bool used_cpu = std::exchange(info_.uses_host, plan_->uses_host());
    if (info_.uses_host && !used_cpu)
      append(info_.why_slow, {info_.why_slow.empty() ? "" : "; ", "some steps run on the CPU"});
    state_ = needs_supervision || info_.uses_host ? plan_state::supervised : plan_state::steady;
  }

  /// To unplanned.
  void drop() {
    plan_.reset();
    state_ = plan_state::unplanned;
  }

  /// To delegated, from unplanned.
  void delegate() {
    info_ = {};
    info_.rung = "last-resort";
    info_.why_slow = "options.last_resort serves, in place of cuDNN";
    upgrade.wait();
    state_ = plan_state::delegated;
  }

  void note_verified() { verified_ = true; }
  void note_recalled() { info_.cached = true; }
  void note_attempts(const std::vector<attempt>& attempts) { info_.attempts = attempts; }

  // What the fast path keeps from call to call.
  addresses checked{};  ///< The last addresses that passed the checks.
  bound_launch bound;   ///< The last launch, at `checked`; empty once anything else has happened.
  std::array<std::size_t, all_roles.size()> spans{};

  // What a shortage of memory leaves behind, from plan to plan.
  upgrade_backoff upgrade;
  std::vector<engine_ban> bans_until_memory_returns;
  selection inherited;  ///< Built for other scales. The first call builds it again for these.

  // For calls that bring their own options.
  call_terms terms;
  std::list<plan_entry> variants;  ///< The same problem on other terms, the latest first.

 private:
  plan_state state_ = plan_state::unplanned;
  bool verified_ = false;
  bool was_tuned_ = false;
  std::shared_ptr<detail::plan> plan_;
  plan_info info_;
};

}  // namespace convguard::detail
