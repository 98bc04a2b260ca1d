// Counts calls and decides which of them fail.
#pragma once

#include <convguard_sim/control.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "setup/calls.hpp"

namespace sim {

struct injection {
  int status = 0;
  moment at = moment::before_writing;

  explicit operator bool() const { return status != 0; }
};

class injector {
 public:
  void fail(call target, injection what, occasions when) { named_.push_back({target, what, when}); }
  void fail_nth_call(std::uint64_t n, bool for_good) { sweep_ = {calls_ + n, for_good}; }
  void fail_at_random(const fault_schedule& schedule) {
    random_ = {schedule, std::mt19937_64{schedule.seed}};
  }
  void suspend(bool suspended) { suspended_ = suspended; }
  std::vector<injected_failure> take_log() { return std::exchange(log_, {}); }
  void clear() {
    named_.clear();
    sweep_.reset();
    random_.reset();
  }

  /// Counts a call, and says how it is to fail.
  injection strike(call target) {
    ++by_call_[static_cast<std::size_t>(target)];
    injection chosen;
    if (suspended_) return chosen;
    for (auto& rule : named_) {
      if (rule.target != target) continue;
      ++rule.seen;
      if (!chosen && rule.when.first <= rule.seen && rule.seen <= rule.when.last) chosen = rule.what;
    }
    if (info(target).kind != call_kind::inquiry) {
      ++calls_;
      if (!chosen) chosen = swept(target);
      if (!chosen) chosen = drawn(target);
    }
    if (chosen) note(target);
    return chosen;
  }
  void note(call target) {
    ++injected_;
    last_ = info(target).name;
    if (log_.size() < 4096) log_.push_back({last_, info(target).kind == call_kind::launch});
  }

  [[nodiscard]] std::uint64_t calls() const { return calls_; }
  [[nodiscard]] std::uint64_t calls_to(call target) const {
    return by_call_[static_cast<std::size_t>(target)];
  }
  [[nodiscard]] std::uint64_t injected() const { return injected_; }
  [[nodiscard]] const char* last_injected() const { return last_; }

 private:
  struct named_rule {
    call target;
    injection what;
    occasions when;
    std::uint64_t seen = 0;
  };
  struct sweep {
    std::uint64_t at;
    bool for_good;
  };
  struct lottery {
    fault_schedule rates;
    std::mt19937_64 draw;
  };

  injection swept(call target) {
    if (!sweep_ || sweep_->at != calls_) return {};
    const injection what{info(target).plausible_status, moment::after_partial_write};
    if (sweep_->for_good) fail(target, what, always);
    return what;
  }

  injection drawn(call target) {
    if (!random_) return {};
    const auto kind = info(target).kind;
    double rate = random_->rates.call_rate;
    if (kind == call_kind::launch) rate = random_->rates.launch_rate;
    if (kind == call_kind::allocation) rate = random_->rates.allocation_rate;
    // The engine's own output is the same with every standard library; its distributions are not.
    const std::uint64_t bits = random_->draw();
    if (static_cast<double>(bits >> 11) * 0x1p-53 >= rate) return {};
    if ((bits & 1) != 0) return {info(target).plausible_status, moment::after_partial_write};
    if (kind == call_kind::launch && (bits & 2) != 0) return {CUDNN_STATUS_NOT_SUPPORTED};
    return {info(target).plausible_status};
  }

  std::vector<named_rule> named_;
  std::optional<sweep> sweep_;
  std::optional<lottery> random_;
  std::array<std::uint64_t, call_table.size()> by_call_{};
  std::uint64_t calls_ = 0;
  std::uint64_t injected_ = 0;
  const char* last_ = "";
  std::vector<injected_failure> log_;
  bool suspended_ = false;
};

}  // namespace sim
