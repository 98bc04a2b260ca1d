// Defines what <convguard/cache_file.hpp> declares.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <convguard/cache_file.hpp>
#include <convguard/detail/execution/call_record.hpp>
#include <convguard/detail/execution/choice_sources.hpp>
#include <convguard/detail/planning/ladder.hpp>
#include <convguard/detail/tuning/cache_key.hpp>
#include <convguard/detail/tuning/cache_log.hpp>
#include <convguard/detail/tuning/choice_text.hpp>

namespace convguard {
namespace detail {

class file_store final : public choice_store {
 public:
  explicit file_store(std::string path) : log_(std::move(path)) {}

  std::optional<stored_choice> recall(const plan_request& request, bool tuned_only) override {
    const problem exact = canonical(request.what), typical = with_typical_scales(exact);
    std::optional<stored_choice> found;
    const auto take = [&](const cache_entry* entry, bool same_size) {
      if (entry == nullptr) return;
      std::optional<choice> read = read_choice(entry->choice);
      if (!read) return log_.complain("one of its choices makes no sense", "is used in part");
      found = {std::move(*read), entry->tuned, same_size};
    };
    // A file may also hold an entry for these very scales, which only a tuned one overrules.
    if (!(typical == exact))
      with_key(request, exact, [&](const std::string& key) { take(log_.find(key, tuned_only), true); });
    with_key(request, typical, [&](const std::string& key) {
      if (!found || !found->tuned) take(log_.find(key, tuned_only || found), true);
      if (!found) take(log_.find_nearby(key), false);
      if (const cache_entry* wrong =
              log_.has_wrong_engines() ? log_.find_in_table(wrong_engines_key(key)) : nullptr)
        read_wrong_engines(wrong->choice, request.search.engines.bans);
    });
    return found;
  }

  void keep(const plan_request& request, const choice& chosen, bool tuned) override {
    with_key(request, with_typical_scales(canonical(request.what)), [&](const std::string& key) {
      if (std::string wrong = write_wrong_engines(request.search.engines.bans); !wrong.empty())
        log_.add(wrong_engines_key(key), {false, std::move(wrong)});
      if (!chosen.engines.empty() && (tuned || !met_a_failure(request.search.engines)))
        log_.add(key, {tuned, write_choice(chosen)});
    });
  }

 private:
  static std::string wrong_engines_key(const std::string& key) {
    return concat({size_class_key(key), wrong_engines_mark});
  }

  /// What the ladder fell back on after a failure that may pass must not bind every later process.
  static bool met_a_failure(const selector& search) {
    return search.seen().last_fault || std::any_of(search.bans.begin(), search.bans.end(),
                                                   [](const engine_ban& b) { return !b.wrong_results; });
  }

  /// The observer is told outside the lock, since it may call a sibling.
  template <class Work>
  void with_key(const plan_request& request, const problem& what, Work work) {
    const std::string rest = concat(
        {cache_separator, policy_key(request.on.policy, request.limit), cache_separator, problem_key(what)});
    std::unique_lock lock(mutex_);
    try {
      const os::no_cancellation_scope whole_writes;
      work(machine_of(request.on) + rest);
    } catch (const call_failure& failure) {
      log_.complain(concat({failure.what_failed.call, " gave ", failure.what_failed.status_name}),
                    "was passed over");
    }
    const std::vector<std::string> complaints = log_.take_complaints();
    lock.unlock();
    for (const std::string& complaint : complaints) request.call.tell(notice_kind::warning, {complaint});
  }

  /// Asking for a device's properties can take milliseconds.
  const std::string& machine_of(const stream_state& on) {
    const auto device = static_cast<std::size_t>(on.shared->device);
    if (machines_.size() <= device) machines_.resize(device + 1);
    if (machines_[device].empty()) {
      cudaDeviceProp card{};
      CONVGUARD_DETAIL_CUDA(cudaGetDeviceProperties(&card, on.shared->device)).check();
      machines_[device] =
          machine_key(card.name, on.device.capability(), card.multiProcessorCount, on.device.cudnn_version());
    }
    return machines_[device];
  }

  std::mutex mutex_;
  cache_log log_;
  std::vector<std::string> machines_;
};

}  // namespace detail

CONVGUARD_DETAIL_API std::shared_ptr<choice_store> cache_file(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    detail::refuse(cause::invalid_usage, {"the path of the cache file is '", detail::printable(path), "'"},
                   {"name a file, or leave options.cache unset"});
  }
  return std::make_shared<detail::file_store>(detail::os::file_calls::absolute(path));
}

}  // namespace convguard
