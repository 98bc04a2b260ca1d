// The layout of the checklist.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include <convguard/detail/base/text.hpp>

namespace doctor {

enum class mark { ok, failed, skipped, none };

inline std::string painted(bool colour, const char* code, const std::string& text) {
  return colour ? convguard::detail::concat({"\x1b[", code, "m", text, "\x1b[0m"}) : text;
}

inline std::string checklist_row(bool colour, mark outcome, std::string heading,
                                 convguard::detail::pieces text) {
  using namespace convguard::detail;
  static constexpr std::array words{"ok  ", "FAIL", "--  ", "    "};
  static constexpr std::array colours{"32", "1;31", "33", "0"};
  const auto index = static_cast<std::size_t>(outcome);
  heading.resize(std::max<std::size_t>(heading.size() + 1, 13), ' ');
  return concat(
      {painted(colour, colours[index], words[index]), "  ", heading, printable(concat(text)), "\n"});
}

}  // namespace doctor
