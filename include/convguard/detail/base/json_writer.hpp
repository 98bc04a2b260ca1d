// A writer for the one-line JSON of reports.
#pragma once

#include <string>
#include <string_view>

#include <convguard/detail/base/finite.hpp>
#include <convguard/detail/base/text.hpp>

namespace convguard::detail {

/// Every call takes the member's name first. Leave it empty inside an array and for the outermost value.
class json_writer {
 public:
  json_writer& begin_object(std::string_view name = {}) { return raw(name, "{"); }
  json_writer& begin_array(std::string_view name = {}) { return raw(name, "["); }
  json_writer& end_object() { return close('}'); }
  json_writer& end_array() { return close(']'); }

  json_writer& boolean(std::string_view name, bool value) { return raw(name, value ? "true" : "false"); }
  json_writer& null(std::string_view name) { return raw(name, "null"); }
  json_writer& integer(std::string_view name, const piece& value) { return raw(name, value); }
  json_writer& real(std::string_view name, double value) {
    return is_finite(value) ? raw(name, value) : null(name);
  }

  /// Valid JSON whatever bytes `value` holds.
  json_writer& text(std::string_view name, std::string_view value) {
    raw(name, "\"");
    for (const char c : printable(value)) {
      if (c == '"' || c == '\\') out_ += '\\';
      out_ += c;
    }
    return close('"');
  }

  /// Adds an object that another writer wrote.
  json_writer& object(std::string_view name, std::string_view written) { return raw(name, written); }

  /// Adds what another writer wrote, outside any object.
  json_writer& members(std::string_view written) { return written.empty() ? *this : raw({}, written); }

  [[nodiscard]] const std::string& str() const { return out_; }

 private:
  json_writer& raw(std::string_view name, const piece& value) {
    if (!out_.empty() && out_.back() != '{' && out_.back() != '[') out_ += ',';
    if (!name.empty()) append(out_, {"\"", name, "\":"});
    value.append_to(out_);
    return *this;
  }

  json_writer& close(char bracket) {
    out_ += bracket;
    return *this;
  }

  std::string out_;
};

}  // namespace convguard::detail
