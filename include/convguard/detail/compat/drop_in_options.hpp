// The options of the drop-ins, which hold for the whole process.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include <convguard/compat.h>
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
  void set(const options& wishes) {
    const auto checked = std::make_shared<const effective_options>(effective(wishes));
    const std::lock_guard lock(mutex_);
    wishes_ = wishes;
    install(checked);
  }

  [[nodiscard]] options wishes() {
    const std::lock_guard lock(mutex_);
    return wishes_;
  }

  /// With the environment as it was at the first call, or at the last `set`. Throws `usage_error`.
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
  options wishes_;
  std::shared_ptr<const effective_options> settings_;
};

/// Throws `usage_error`.
inline options options_from(const convguardOptions_t& given) {
  struct callers_allocator final : allocator {
    explicit callers_allocator(const convguardOptions_t& functions) : c(functions) {}
    void* allocate(std::size_t bytes, cudaStream_t stream) override {
      return c.allocate(c.userData, bytes, stream);
    }
    void deallocate(void* data, std::size_t bytes, cudaStream_t stream) noexcept override {
      c.deallocate(c.userData, data, bytes, stream);
    }
    convguardOptions_t c;
  };
  if ((given.allocate == nullptr) != (given.deallocate == nullptr))
    refuse(cause::invalid_usage, {"only one of allocate and deallocate is set"}, {"set both, or neither"});
  options wishes;
  if (given.allocate != nullptr) wishes.allocator = std::make_shared<callers_allocator>(given);
  if (given.reclaim != nullptr)
    wishes.reclaim_hooks.emplace_back([given](std::size_t bytes) { given.reclaim(given.userData, bytes); });
  if (given.observer != nullptr) {
    wishes.observer = [given](const notice& news) {
      given.observer(given.userData, to_string(news.kind), news.message.c_str(), to_json(news).c_str());
    };
  }
  wishes.policy.snapshot = given.snapshot != 0;
  wishes.policy.verify = given.verify != 0;
  wishes.policy.finish_without_cudnn = given.finishWithoutCudnn != 0;
  return wishes;
}

}  // namespace convguard::detail
