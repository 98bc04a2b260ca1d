#include "json_objects.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>
#include <variant>

#include "text_lines.hpp"

namespace convguard::cli {
namespace {

class object_finder {
 public:
  object_finder(const std::string& file, const json_handlers& handlers)
      : lines_(file, longest_json_line), handlers_(handlers) {}

  void read_file() {
    while (at_ < text_.size() || lines_.append_next(text_)) {
      read_line();
      at_ = text_.find('\n', at_) + 1;
      ++line_;
      if (at_ > text_.size() / 2) text_.erase(0, std::exchange(at_, 0));
    }
  }

 private:
  // An object that runs over several lines moves `at_` and `line_` to its last.
  void read_line() {
    if (rest_of_line().size() > longest_json_line) return pass_over(unreadable::too_long);
    while (text_[at_ = text_.find_first_not_of(" \t,[]", at_)] != '\n') {
      const std::size_t begin = text_.find_first_of("{\n", at_);
      if (text_[begin] != '{') return pass_over(unreadable::not_json);
      const auto end = object_end(begin);
      if (const auto* why = std::get_if<unreadable>(&end)) return pass_over(*why);

      const char *first = text_.data() + begin, *last = text_.data() + std::get<std::size_t>(end);
      const auto object = nlohmann::json::parse(first, last, nullptr, /*allow_exceptions=*/false);
      if (object.is_discarded()) return pass_over(unreadable::not_json);
      handlers_.on_object(line_, object);
      line_ += static_cast<std::size_t>(std::count(first, last, '\n'));
      at_ = std::get<std::size_t>(end);
    }
  }

  // Matches brackets, reading more lines as needed, so that the parser sees nothing beyond the limits.
  // Objects that fail here and overlap are nested, so no byte is scanned more than `deepest_json` + 1 times.
  std::variant<std::size_t, unreadable> object_end(std::size_t begin) {
    std::size_t depth = 0;
    bool in_string = false;
    bool seems_cut = false;  // then it only reaches a limit by taking in unrelated lines
    char previous = ':';
    for (std::size_t i = begin; i < text_.size() || lines_.append_next(text_); ++i) {
      if (i - begin >= longest_json_line) return seems_cut ? unreadable::not_json : unreadable::too_long;
      const char c = text_[i];
      if (c == '\n') {
        if (in_string) break;
        seems_cut = text_[begin + 1] != '\n';
      } else if (in_string) {
        if (c == '\\' && text_[i + 1] != '\n') ++i;
        in_string = c != '"';
      } else if (c == '{' || c == '[') {
        if (previous != ':' && previous != ',' && previous != '[') break;
        if (++depth > deepest_json) return seems_cut ? unreadable::not_json : unreadable::too_deep;
      } else if (c == '}' || c == ']') {
        if (--depth == 0) return i + 1;
      } else {
        in_string = c == '"';
      }
      if (c != ' ' && c != '\t' && c != '\n') previous = c;
    }
    return unreadable::not_json;
  }

  [[nodiscard]] std::string_view rest_of_line() const {
    return std::string_view(text_).substr(at_, text_.find('\n', at_) - at_);
  }
  void pass_over(unreadable why) const { handlers_.on_other_text(line_, rest_of_line(), why); }

  text_lines lines_;
  const json_handlers& handlers_;
  std::string text_;  // whole lines: the current one, and any that were read ahead
  std::size_t at_ = 0, line_ = 1;
};

}  // namespace

void read_json_objects(const std::string& file, const json_handlers& handlers) {
  object_finder(file, handlers).read_file();
}

}  // namespace convguard::cli
