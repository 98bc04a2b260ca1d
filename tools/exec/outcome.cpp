#include "outcome.hpp"

#include <convguard/compat/last_report.hpp>
#include <convguard/detail/compat/drop_in_options.hpp>

#include "fork_safety.hpp"
#include "report_sink.hpp"

namespace convguard::preload {
namespace {

/// A program that tries each engine in turn, or meets a new size at each step, would otherwise fill the
/// screen.
void tell_cure(const notice& news) {
  constexpr int most_lines = 5;
  static std::atomic<int> lines{0};
  // The ladder's own recoveries are a detail of the one that the program's call had.
  const bool is_takeover = news.kind == notice_kind::recovery && !news.plan && !news.attempts.empty();
  if (!is_takeover && news.kind != notice_kind::warning && news.kind != notice_kind::handle_retry) return;
  const std::string layer = news.problem ? to_string(*news.problem) : "";
  if (const int line = lines++; line < most_lines) {
    say_once(news.message + layer, detail::concat({news.message, layer.empty() ? "" : ": ", layer}));
  } else {
    lines = most_lines;
    say_once("more", "there is more of this kind; CONVGUARD_LOG=stderr shows it all");
  }
}

void tell_bad_setting(const report& r) noexcept try {
  say_once(r.message, detail::concat({r.message, "; to fix: ", r.remedy}));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the line is lost
}

}  // namespace

cudnnStatus_t publish_failure(cudnnStatus_t status) noexcept {
  const report* const r = last_report();
  if (r == nullptr) return status;
  publish(*r);
  if (!r->attempts.empty() && !r->attempts[0].reason.empty())
    restore_last_error(r->attempts[0].reason.c_str());
  return status;
}

bool watches_calls() noexcept {
  const may_lock inside;
  [[maybe_unused]] static const bool are_read = [] {
    try {
      options chosen;
      if (is_under_exec()) chosen.observer = tell_cure;
      detail::drop_in_options::all().set(chosen);
    } catch (const error& bad) {
      detail::calls_may_be_watched = false;
      tell_bad_setting(bad.report());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the defaults hold
    }
    return true;
  }();
  return detail::calls_may_be_watched;
}

bool is_under_exec() noexcept { return detail::os::environment("CONVGUARD_EXEC") != nullptr; }

bool is_turned_on(const char* variable) noexcept try {
  return detail::variable(variable) && detail::variable(variable).yes_or_no();
} catch (const error& bad) {
  tell_bad_setting(bad.report());
  return false;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace convguard::preload
