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
#include <convguard/detail/tuning/wrong_engines.hpp>

namespace convguard {
namespace detail {

class file_store {
 public:
  explicit file_store(std::string path) : log_(std::move(path)) {}

  std::optional<stored_choice> recall(const plan_request& request, bool tuned_only) {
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
      with_key(request.record, request.limit, exact,
               [&](const std::string& key) { take(log_.find(key, tuned_only), true); });
    with_key(request.record, request.limit, typical, [&](const std::string& key) {
      if (!found || !found->tuned) take(log_.find(key, tuned_only || found), true);
      if (!found) take(log_.find_nearby(key), false);
      import_bans(request.record.call.context);
    });
    return found;
  }

  void keep(const plan_request& request, const choice& chosen, bool tuned) {
    if (chosen.engines.empty() && !tuned) return;
    with_key(request.record, request.limit, with_typical_scales(canonical(request.what)),
             [&](const std::string& key) {
               log_.add(key, {tuned, write_choice(chosen)});
             });
  }

  void keep_wrong_engine(call_record& record, const problem& what, const engine_id& engine) {
    with_key(record, record.call.limit(), with_typical_scales(canonical(what)), [&](const std::string& key) {
      log_.add(concat({size_class_key(key), wrong_engines_mark}), {false, engine_word(engine)});
    });
  }

 private:
  void import_bans(const context_state& context) {
    const std::size_t digest = log_.saved().wrong_engine_digest() + log_.unsaved().wrong_engine_digest();
    if (digest == context.bans.imported_digest) return;
    for (const cache_index* table : {&log_.saved(), &log_.unsaved()})
      add_wrong_engines(*table, machine_of(context), context.bans);
    context.bans.imported_digest = digest;
  }

  /// The observer is told outside the lock, since it may call a sibling.
  template <class Work>
  void with_key(const call_record& record, std::size_t limit, const problem& what, Work work) {
    const std::string rest =
        concat({cache_separator, policy_key(record.call.policy, limit), cache_separator, problem_key(what)});
    std::unique_lock lock(mutex_);
    try {
      const os::no_cancellation_scope whole_writes;
      work(machine_of(record.call.context) + rest);
    } catch (const call_failure& failure) {
      log_.complain(concat({failure.what_failed.call, " gave ", failure.what_failed.status_name}),
                    "was passed over");
    }
    const std::vector<std::string> complaints = log_.take_complaints();
    lock.unlock();
    for (const std::string& complaint : complaints) record.tell(notice_kind::warning, {complaint});
  }

  /// Asking for a device's properties can take milliseconds.
  const std::string& machine_of(const context_state& context) {
    const auto device = static_cast<std::size_t>(context.shared->device);
    if (machines_.size() <= device) machines_.resize(device + 1);
    if (machines_[device].empty()) {
      cudaDeviceProp card{};
      CONVGUARD_DETAIL_CUDA(cudaGetDeviceProperties(&card, context.shared->device)).check();
      machines_[device] = machine_key(card.name, context.device.capability(), card.multiProcessorCount,
                                      context.device.cudnn_version());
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
  const auto file = std::make_shared<detail::file_store>(detail::os::file_calls::absolute(path));
  return std::make_shared<choice_store>(
      choice_store{[file](auto&&... arguments) { return file->recall(arguments...); },
                   [file](auto&&... arguments) { file->keep(arguments...); },
                   [file](auto&&... arguments) { file->keep_wrong_engine(arguments...); }});
}

}  // namespace convguard
