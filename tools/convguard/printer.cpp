#include "printer.hpp"

#include <convguard/detail/report/report_json.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <iterator>

#include <convguard/core/report_text.hpp>
#include <convguard/detail/report/attempts_text.hpp>

#if defined(_WIN32)
#include <io.h>
#else
#include <unistd.h>
#endif

namespace convguard::cli {
namespace {

using detail::append;
using detail::append_line;
using detail::concat;
using detail::format_bytes;
using detail::printable;

bool errors_go_to_terminal() {
#if defined(_WIN32)
  return _isatty(_fileno(stderr)) != 0;
#else
  return isatty(STDERR_FILENO) != 0;
#endif
}

std::string describe_engine(const plan_info& plan) {
  return concat({plan.engine >= 0         ? concat({"engine ", plan.engine})
                 : plan.rung == "builtin" ? concat({"convguard's own ", plan.kernel, " kernel"})
                                          : "no engine needed",
                 plan.tensor_core ? " on tensor cores" : "", plan.generic ? ", generic" : "",
                 plan.runtime_compiled ? ", compiled at run time" : "",
                 plan.uses_host ? ", partly on the CPU" : "", ", workspace ",
                 format_bytes(plan.workspace_bytes), plan.tuned ? ", tuned" : "",
                 plan.cached ? ", cached" : ""});
}

std::string describe_rung(const plan_info& plan) {
  return concat({plan.rung, plan.slices > 1 ? concat({", ", plan.slices, " slices"}) : "",
                 plan.fused ? ", fused" : ""});
}

std::string describe_check(const comparison& check) {
  return concat({"passed on ",
                 check.checked == check.elements ? "all " : concat({check.checked, " samples of "}),
                 check.elements, " elements"});
}

std::string as_block(const problem& p, const result& done) {
  std::string out = to_string(p);
  append_line(out, "plan", {describe_engine(done.plan)});
  append_line(out, "rung", {describe_rung(done.plan)});
  if (!done.plan.why_slow.empty()) append_line(out, "slow", {printable(done.plan.why_slow)});
  std::vector<attempt> passed_over;
  std::copy_if(done.plan.attempts.begin(), done.plan.attempts.end(), std::back_inserter(passed_over),
               [](const attempt& a) { return a.call != "time"; });
  if (const std::size_t timed = done.plan.attempts.size() - passed_over.size(); timed > 0)
    append_line(out, "timed", {timed, timed == 1 ? " candidate" : " candidates", "; --json has the times"});
  detail::append_attempts(out, passed_over);
  if (done.check) append_line(out, "check", {describe_check(*done.check)});
  return out;
}

std::string as_row(const problem& p, const result& done) {
  return concat({to_string(p), " -> ", describe_engine(done.plan), ", ", describe_rung(done.plan),
                 done.check ? "; check " + describe_check(*done.check) : ""});
}

std::string as_json(const problem& p, const result& done, const std::vector<attempt>& earlier) {
  const plan_info& plan = done.plan;
  detail::json_writer json;
  detail::write_members(json.begin_object().boolean("ok", true), plan);
  if (done.check) json.integer("checked", done.check->checked).integer("elements", done.check->elements);
  detail::write_json(json, "problem", p);
  std::vector<attempt> attempts = earlier;
  attempts.insert(attempts.end(), plan.attempts.begin(), plan.attempts.end());
  detail::write_json(json, attempts);
  return json.end_object().str();
}

void write_candidates(detail::json_writer& json, const std::vector<candidate>& ranking) {
  json.begin_array("candidates");
  for (const candidate& c : ranking) {
    json.begin_object().integer("engine", c.engine);
    c.workspace_bytes ? json.integer("workspace_bytes", *c.workspace_bytes) : json.null("workspace_bytes");
    json.begin_object("knobs");
    for (const detail::knob& k : c.knobs) json.integer(concat({k.type}), k.value);
    json.end_object().boolean("tensor_core", c.tensor_core).boolean("chosen", c.chosen);
    c.passed_over.empty() ? json.null("passed_over") : json.text("passed_over", c.passed_over);
    json.end_object();
  }
  json.end_array();
}

}  // namespace

printer::printer(bool json) : json_(json), on_terminal_(errors_go_to_terminal()) {}

void printer::expect(std::size_t jobs, bool from_file, const char* verb) {
  tally_.expected = jobs;
  is_list_ = from_file;
  verb_ = verb;
}

void printer::hear(const notice& news) {
  if (news.kind == notice_kind::handle_retry) {
    start_attempts_ = news.attempts;
    std::string text = "convguard: " + printable(news.message);
    detail::append_attempts(text, news.attempts);
    if (!json_) remark(text);
  }
  if (news.kind == notice_kind::warning) warn(news.message);  // a job's own attempts tell of the other kinds
}

void printer::warn(const std::string& message) {
  if (std::find(warnings_.begin(), warnings_.end(), message) != warnings_.end()) return;
  warnings_.push_back(message);
  if (!current_) standing_warnings_ = warnings_.size();
  const char* lead = "convguard: warning: ";
  for (std::string_view rest = message; !json_ && !rest.empty(); lead = "")
    remark(lead + printable(detail::take_until(rest, "\n")));
}

void printer::warn_of_job(const std::string& message) { warn(is_list_ ? row_heading() + message : message); }

void printer::start(const job& work) {
  if (current_) start_attempts_.clear();
  current_ = work;
  candidates_.reset();
  warnings_.resize(standing_warnings_);
  if (on_terminal_ && tally_.expected > 1) {
    constexpr std::size_t width = 24;
    const std::size_t filled = width * tally_.started / tally_.expected;
    std::fprintf(stderr, "\r[%s%s] %zu of %zu %s", std::string(filled, '#').c_str(),
                 std::string(width - filled, '.').c_str(), tally_.started - tally_.failed, tally_.expected,
                 verb_);
    progress_shown_ = true;
  }
  ++tally_.started;
}

void printer::succeed(const problem& p, const result& done) {
  tally_.tensor_core += done.plan.tensor_core ? 1U : 0U;
  tally_.rewritten += done.plan.rung != "whole" ? 1U : 0U;
  tally_.cached += done.plan.cached ? 1U : 0U;
  const std::string row = is_list_ ? row_heading() + to_string(p) : "";
  if (done.plan.workspace_bytes > tally_.largest_workspace) {
    tally_.largest_workspace = done.plan.workspace_bytes;
    tally_.row_of_largest = row;
  }
  if (!done.plan.why_slow.empty())
    tally_.slow_rows.push_back(concat({row, ": ", printable(done.plan.why_slow)}));
  if (json_) return say(with_job_members(as_json(p, done, start_attempts_)));
  say((is_list_ ? row_heading() + as_row(p, done) : as_block(p, done)) + candidate_table());
}

void printer::fail(const report& why) {
  ++tally_.failed;
  if (json_) return say(with_job_members(to_json(why)));
  std::string out;
  if (is_list_ && current_) {
    out = concat({row_heading(), why.problem ? to_string(*why.problem) : to_string(current_->way),
                  " -> FAILED: ", printable(why.message), " [", to_string(why.cause), "]"});
  } else if (why.cause == cause::invalid_usage) {
    out = "convguard: " + printable(why.message);
  } else {
    return remark(to_string(why) + candidate_table());
  }
  if (!why.remedy.empty()) append_line(out, "to fix", {why.remedy});
  out += candidate_table();
  is_list_&& current_ ? say(out) : remark(out);
}

void printer::summarise() {
  if (!is_list_) return;
  const std::size_t done = tally_.started - tally_.failed;
  std::string out = concat({done, " of ", tally_.expected, " ", verb_});
  if (tally_.failed > 0) append(out, {", ", tally_.failed, " FAILED"});
  if (done > 0) {
    append(out, {": ", tally_.tensor_core, " on tensor cores, ", tally_.rewritten, " split or rewritten, ",
                 tally_.cached > 0 ? concat({tally_.cached, " cached, "}) : "", "largest workspace ",
                 format_bytes(tally_.largest_workspace)});
  }
  if (tally_.largest_workspace > 0) append(out, {"\nthe largest workspace is for ", tally_.row_of_largest});
  if (const std::size_t slow = tally_.slow_rows.size(); slow > 0)
    append(out, {"\n", slow, slow == 1 ? " is on a slow plan:" : " are on slow plans:"});
  for (const std::string& row : tally_.slow_rows) append(out, {"\n  ", row});
  if (!json_) return say(out);
  if (on_terminal_) remark(out);
}

void printer::say(const std::string& line) {
  clear_progress();
  std::puts(line.c_str());
  std::fflush(stdout);  // a reader of a pipe sees each job as it ends
}

void printer::remark(const std::string& line) {
  clear_progress();
  std::fprintf(stderr, "%s\n", line.c_str());
}

void printer::clear_progress() {
  if (progress_shown_) std::fprintf(stderr, "\r%60s\r", "");
  progress_shown_ = false;
}

std::string printer::candidate_table() const {
  if (!candidates_) return {};
  if (candidates_->empty()) return "\n  cuDNN ranks no engine for the whole problem";
  std::vector<std::array<std::string, 5>> rows{{"engine", "workspace", "tensor cores", "knobs", ""}};
  for (const candidate& c : *candidates_) {
    rows.push_back({concat({c.engine}), c.workspace_bytes ? format_bytes(*c.workspace_bytes) : "unknown",
                    c.tensor_core ? "yes" : "no", knob_text(c),
                    c.chosen                ? "chosen"
                    : c.passed_over.empty() ? ""
                                            : "passed over: " + printable(c.passed_over)});
  }
  std::array<std::size_t, 5> widths{};
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string out;
  for (const auto& row : rows) {
    out += '\n';
    for (std::size_t i = 0; i < row.size(); ++i)
      append(out, {"  ", row[i], std::string(widths[i] - row[i].size(), ' ')});
    out.erase(out.find_last_not_of(' ') + 1);
  }
  return out;
}

std::string printer::row_heading() const {
  const shape_row& row = current_->row;
  return concat({"line ", row.line, row.name.empty() ? "" : " (" + printable(row.name) + ")", ": "});
}

std::string printer::with_job_members(std::string object) const {
  detail::json_writer json;
  json.begin_object();
  if (is_list_ && current_) json.integer("line", current_->row.line).text("name", current_->row.name);
  if (candidates_) write_candidates(json, *candidates_);
  json.begin_array("warnings");
  for (const std::string& warning : warnings_) json.text({}, warning);
  object.back() = ',';
  return object + json.end_array().end_object().str().substr(1);
}

}  // namespace convguard::cli
