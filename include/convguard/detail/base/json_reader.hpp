// Reads JSON, for the one file that other projects define in it. The headers may use no library for that.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <convguard/detail/base/text.hpp>

namespace convguard::detail {

/// It refers to the text that it was read from.
struct json_value {
  enum class kind { literal, string, array, object };  ///< A literal is a number, true, false or null.

  kind what = kind::literal;
  std::string_view name;  ///< Of a member of an object.
  std::string_view text;  ///< Of a literal, or between a string's quotes, with its escapes left as they are.
  std::vector<json_value> items;

  /// Null if there is none. Of two with one name, the last counts.
  [[nodiscard]] const json_value* member(std::string_view wanted) const {
    const json_value* found = nullptr;
    for (const json_value& item : items) found = item.name == wanted ? &item : found;
    return found;
  }
};

class json_reader {
 public:
  explicit json_reader(std::string_view text) : whole_(text), rest_(text) {}

  /// False if the text is not one JSON value.
  bool read(json_value& into) { return read_value(into, 0) && trimmed(rest_).empty(); }

  /// Where reading stopped.
  [[nodiscard]] std::ptrdiff_t line() const {
    return 1 + std::count(whole_.begin(), whole_.end() - rest_.size(), '\n');
  }

 private:
  static constexpr int deepest = 32;

  /// Passes over white space, and then over `wanted` if that comes next.
  bool take(char wanted) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    if (rest_.empty() || rest_[0] != wanted) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// After the opening quote.
  bool read_string(std::string_view& into) {
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2U : 1U;
    if (end >= rest_.size()) return false;
    into = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return true;
  }

  CONVGUARD_COLD bool read_items(json_value& into, json_value::kind what, char closing, int depth) {
    into.what = what;
    if (take(closing)) return true;
    do {
      json_value& item = into.items.emplace_back();
      if (what == json_value::kind::object && !(take('"') && read_string(item.name) && take(':')))
        return false;
      if (depth == deepest || !read_value(item, depth + 1)) return false;
    } while (take(','));
    return take(closing);
  }

  CONVGUARD_COLD bool read_value(json_value& into, int depth) {
    if (take('{')) return read_items(into, json_value::kind::object, '}', depth);
    if (take('[')) return read_items(into, json_value::kind::array, ']', depth);
    if (take('"')) {
      into.what = json_value::kind::string;
      return read_string(into.text);
    }
    into.text = rest_.substr(0, rest_.find_first_of(",]} \t\r\n"));
    rest_.remove_prefix(into.text.size());
    return into.text == "true" || into.text == "false" || into.text == "null" ||
           parse_number<double>(into.text);
  }

  std::string_view whole_;
  std::string_view rest_;
};

}  // namespace convguard::detail
