// The options of the drop-ins, which hold for the whole process.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include <convguard/detail/execution/settings.hpp>

namespace convguard::detail {

/// Whether a call may need more than cuDNN's own: a snapshot, verification or a line in the log. It is true
/// until the options have been read.
inline std::atomic<bool> calls_may_be_watched{true};

/// Thread-safe.
class drop_in_options {
 public:
  /// Never destroyed, so that the caller's static destructors can still call.
  static drop_in_options& all() {
    static auto* const chosen = new drop_in_options;
    return *chosen;
  }

  /// Throws `usage_error`, and then changes nothing.
  void set(const options& chosen) {
    const auto checked = std::make_shared<const effective_options>(effective(chosen));
    const std::lock_guard lock(mutex_);
    given_ = chosen;
    install(checked);
  }

  /// The options as `set` got them.
  [[nodiscard]] options given() {
    const std::lock_guard lock(mutex_);
    return given_;
  }

  /// The options with the environment applied, as it was at the first call or the last `set`. Throws
  /// `usage_error`.
  std::shared_ptr<const effective_options> settings() {
    const std::lock_guard lock(mutex_);
    if (!settings_) {
      calls_may_be_watched = false;  // if a variable is bad, the first fallback says so
      install(std::make_shared<const effective_options>(effective({})));
    }
    return settings_;
  }

 private:
  void install(std::shared_ptr<const effective_options> checked) {
    calls_may_be_watched = checked->policy.snapshot || checked->policy.verify || checked->log;
    settings_ = std::move(checked);
  }

  std::mutex mutex_;
  options given_;
  std::shared_ptr<const effective_options> settings_;
};

}  // namespace convguard::detail
