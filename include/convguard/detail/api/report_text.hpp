// Defines what <convguard/core/report_text.hpp> declares.
#pragma once

#include <convguard/core/report_text.hpp>
#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/report/attempts_text.hpp>
#include <convguard/detail/report/report_json.hpp>

namespace convguard {

CONVGUARD_DETAIL_API std::string to_string(const report& r) {
  using detail::append_line;
  using detail::format_bytes;
  std::string out = detail::concat(
      {"convguard::", to_string(r.kind), ": ", detail::printable(r.message), " [", to_string(r.cause), "]"});
  if (!r.label.empty()) append_line(out, "in", {r.label});
  if (r.problem) append_line(out, "problem", {to_string(*r.problem)});
  detail::append_device_lines(out, r.facts);
  if (r.memory.needed_bytes > 0) {
    const auto bound = [](std::size_t bytes) { return bytes == unlimited ? "none" : format_bytes(bytes); };
    append_line(out, "memory",
                {"needs ", format_bytes(r.memory.needed_bytes), ", holds ", format_bytes(r.memory.held_bytes),
                 ", workspace limit ", bound(r.memory.workspace_limit), ", cap ", bound(r.memory.cap_bytes)});
  }
  for (const std::string& line : r.evidence)
    append_line(out, &line == r.evidence.data() ? "evidence" : "", {line});
  detail::append_attempts(out, r.attempts);
  if (r.problem || r.output_touched)
    append_line(out, "output", {r.output_touched ? "undefined: it may be partly written" : "untouched"});
  for (const finding& f : r.other_findings)
    append_line(out, "also", {f.message, " [", to_string(f.cause), "]"});
  detail::append_version_lines(out, r.facts);
  if (!r.remedy.empty()) append_line(out, "to fix", {r.remedy});
  return out;
}

CONVGUARD_DETAIL_API std::string to_json(const report& r) {
  detail::json_writer json;
  json.begin_object().boolean("ok", false).text("error", to_string(r.kind));
  detail::write_members(json, r);
  json.text("label", r.label).boolean("output_touched", r.output_touched);
  r.problem ? detail::write_json(json, "problem", *r.problem) : void(json.null("problem"));
  detail::write_json(json, r.attempts);
  json.begin_array("other_findings");
  for (const finding& f : r.other_findings) {
    detail::write_members(json.begin_object(), f);
    json.end_object();
  }
  json.end_array().begin_object("memory");
  const auto bytes = [&json](const char* name, std::size_t value) {
    value == unlimited ? json.null(name) : json.integer(name, value);
  };
  bytes("needed_bytes", r.memory.needed_bytes);
  bytes("held_bytes", r.memory.held_bytes);
  bytes("workspace_limit", r.memory.workspace_limit);
  bytes("cap_bytes", r.memory.cap_bytes);
  detail::write_json(json.end_object(), "facts", r.facts);
  return json.end_object().str();
}

CONVGUARD_DETAIL_API std::string detail::json_of(const notice& news) {
  detail::json_writer json;
  json.begin_object()
      .text("kind", to_string(news.kind))
      .text("message", news.message)
      .text("label", news.label);
  news.problem ? detail::write_json(json, "problem", *news.problem) : void(json.null("problem"));
  if (news.plan) detail::write_members(json.begin_object("plan"), *news.plan);
  news.plan ? json.end_object() : json.null("plan");
  detail::write_json(json, news.attempts);
  news.report ? json.object("report", to_json(*news.report)) : json.null("report");
  return json.end_object().str();
}

CONVGUARD_DETAIL_API std::string detail::json_of(const plan_info& plan) {
  detail::json_writer json;
  detail::write_members(json.begin_object(), plan);
  detail::write_json(json, plan.attempts);
  return json.end_object().str();
}

CONVGUARD_DETAIL_API std::string detail::json_of(const counters& counts) {
  detail::json_writer json;
  json.begin_object().integer("convolutions", counts.convolutions).integer("plans_built", counts.plans_built);
  json.integer("slow_plans", counts.slow_plans).integer("handle_retries", counts.handle_retries);
  json.integer("recoveries", counts.recoveries).integer("restorations", counts.restorations);
  return json.integer("last_resorts", counts.last_resorts).end_object().str();
}

}  // namespace convguard
