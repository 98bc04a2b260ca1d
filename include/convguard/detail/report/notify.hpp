// Telling the observer and the log.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include <convguard/core/options.hpp>
#include <convguard/core/report_text.hpp>
#include <convguard/detail/base/callback.hpp>
#include <convguard/detail/report/event_log.hpp>

namespace convguard::detail {

/// The options as they hold, with what only the environment can set.
struct effective_options : options {
  std::shared_ptr<event_log> log = nullptr;

  [[nodiscard]] bool has_listener() const { return observer || log; }
};

/// With all that a replay needs to make the same choice. `rules` are those of the call.
CONVGUARD_COLD inline void log_event(const effective_options& o, const std::string& object, const char* kind,
                                     const policy& rules) {
  const std::size_t limit = rules.workspace_limit;
  json_writer more;
  if (kind != nullptr) more.text("kind", kind);
  more.begin_object("policy");
  limit == unlimited ? more.null("workspace_limit") : more.integer("workspace_limit", limit);
  for (const policy_flag& flag : policy_flags) more.boolean(flag.name, rules.*flag.member);
  o.log->write(object, more.end_object().str());
}

inline void log_error(const effective_options& o, const report& r, const policy& rules) try {
  if (o.log) log_event(o, to_json(r), "error", rules);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error itself matters more
}

/// The observer only watches: nothing that it throws may stop the work.
inline void notify(const effective_options& o, const notice& news, const policy& rules) {
  if (o.log) log_event(o, to_json(news), nullptr, rules);
  if (o.observer) exception_from([&] { o.observer(news); });
}

inline void notify(const effective_options& o, const notice& news) { notify(o, news, o.policy); }

/// A warning that concerns no one convolution.
inline void warn(const effective_options& o, std::string message) {
  notify(o, {notice_kind::warning, std::move(message), {}, {}, {}});
}

}  // namespace convguard::detail
