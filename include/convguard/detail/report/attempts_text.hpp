// The attempts of a report or a plan, for people.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <convguard/core/report.hpp>
#include <convguard/detail/base/lines.hpp>

namespace convguard::detail {

inline bool alike(const attempt& a, const attempt& b) {
  // A call's reason varies in details that tell a reader nothing; for a step of ours it is the content.
  return a.call == b.call && a.status == b.status && (a.status != 0 || a.reason == b.reason);
}

/// One line for `attempts[first]` and all later ones like it.
inline std::string describe_alike(const std::vector<attempt>& attempts, std::size_t first) {
  constexpr std::size_t longest_reason = 160;
  const attempt& a = attempts[first];
  std::size_t count = 0;
  std::size_t least = unlimited;
  for (std::size_t i = first; i < attempts.size(); ++i) {
    if (!alike(a, attempts[i])) continue;
    ++count;
    least = std::min(least, attempts[i].workspace_bytes);
  }
  std::string out = a.rung.empty() ? a.call : concat({"[", a.rung, "] ", a.call});
  if (a.engine >= 0) append(out, {" engine ", a.engine});
  if (a.workspace_bytes > 0) append(out, {" (", format_bytes(a.workspace_bytes), ")"});
  if (!a.status_name.empty()) append(out, {" -> ", a.status_name});
  if (!a.reason.empty()) {
    const bool cut = a.status != 0 && a.reason.size() > longest_reason;
    append(out, {": ", cut ? a.reason.substr(0, longest_reason) + "..." : a.reason});
  }
  if (count > 1) append(out, {"; ", count - 1, " more like it"});
  if (least > 0 && least < a.workspace_bytes) append(out, {", down to ", format_bytes(least)});
  return out;
}

/// The "tried" lines. Like attempts fold into one, and a long chain keeps its start and its end.
CONVGUARD_COLD inline void append_attempts(std::string& out, const std::vector<attempt>& attempts) {
  constexpr std::size_t kept_at_each_end = 4;
  std::vector<std::size_t> firsts;
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    const auto same = [&](std::size_t first) { return alike(attempts[first], attempts[i]); };
    if (std::none_of(firsts.begin(), firsts.end(), same)) firsts.push_back(i);
  }
  for (std::size_t line = 0; line < firsts.size(); ++line) {
    if (line < kept_at_each_end || line + kept_at_each_end >= firsts.size()) {
      append_line(out, line == 0 ? "tried" : "", {line + 1, ". ", describe_alike(attempts, firsts[line])});
    } else if (line == kept_at_each_end) {
      append_line(out, "", {"... (the JSON report has all ", attempts.size(), " attempts)"});
    }
  }
}

}  // namespace convguard::detail
