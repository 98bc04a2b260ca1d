// Building and reading short texts, without iostreams: they are slow to compile and follow the program's
// locale.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include <convguard/core/config.hpp>

namespace convguard::detail {

/// One argument of `concat`: a text or a number. It only refers to a text, so it must not be stored.
class piece {
 public:
  piece(std::string_view text) : text_(text) {}
  piece(const char* text) : text_(text != nullptr ? text : "") {}
  piece(const std::string& text) : text_(text) {}
  piece(double number) : kind_(kind::real), real_(number) {}
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  piece(T number)
      : kind_(std::is_signed_v<T> ? kind::integer : kind::natural),
        bits_(static_cast<std::uint64_t>(number)) {}

  void append_to(std::string& out) const {
    std::array<char, 32> digits{};
    char* const first = digits.data();
    char* const last = first + digits.size();
    switch (kind_) {
      case kind::text: out += text_; break;
      case kind::real: out.append(first, std::to_chars(first, last, real_).ptr); break;
      case kind::natural: out.append(first, std::to_chars(first, last, bits_).ptr); break;
      case kind::integer:
        out.append(first, std::to_chars(first, last, static_cast<std::int64_t>(bits_)).ptr);
        break;
    }
  }

 private:
  enum class kind { text, integer, natural, real };
  kind kind_ = kind::text;
  std::string_view text_;
  std::uint64_t bits_ = 0;
  double real_ = 0;
};

using pieces = std::initializer_list<piece>;

inline void append(std::string& out, pieces parts) {
  for (const piece& part : parts) part.append_to(out);
}

inline std::string concat(pieces parts) {
  std::string out;
  append(out, parts);
  return out;
}

/// "131 B", "24.6 MiB", "5011 MiB", "79.2 GiB". Sizes below 10 GiB stay in MiB, as nvidia-smi shows them.
inline std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return concat({bytes, " B"});
  const int shift = bytes >= (10ULL << 30) ? 30 : bytes >= (1ULL << 20) ? 20 : 10;
  const char* unit = shift == 30 ? " GiB" : shift == 20 ? " MiB" : " KiB";
  const std::uint64_t tenths = ((bytes >> (shift - 10)) * 10 + 512) / 1024;
  if (tenths >= 1000 || tenths % 10 == 0) return concat({(tenths + 5) / 10, unit});
  return concat({tenths / 10, ".", tenths % 10, unit});
}

inline std::string_view trimmed(std::string_view text) {
  const auto first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

/// Some editors begin a UTF-8 file with one.
inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.substr(0, 3) == "\xef\xbb\xbf" ? 3 : 0);
}

inline std::string lowercase(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

/// Removes from `text` what stands before the first of `separators`, and that separator; returns the former.
inline std::string_view take_until(std::string_view& text, std::string_view separators) {
  const std::string_view head = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

/// The whole of `text` as a number, or nothing.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const char* const last = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), last, value);
  if (parsed.ec != std::errc{} || parsed.ptr != last) return std::nullopt;
  return value;
}

/// Reads "4096", "64MiB" or "1.5 GB". K, M, G and T count in powers of 1024 however they are spelt.
inline std::optional<std::size_t> parse_bytes(std::string_view text) {
  text = trimmed(text);
  const std::size_t end = std::min(text.size(), text.find_first_not_of("0123456789."));
  const auto number = parse_number<double>(text.substr(0, end));
  if (!number) return std::nullopt;
  const std::string unit = lowercase(trimmed(text.substr(end)));
  double bytes = *number;
  if (unit.empty() || unit == "b") {
    if (text.find('.') != std::string_view::npos) return std::nullopt;
  } else {
    const std::size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string_view rest = std::string_view(unit).substr(1);
    if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib"))
      return std::nullopt;
    bytes *= static_cast<double>(1ULL << (10 * (power + 1)));
  }
  if (bytes >= static_cast<double>(std::numeric_limits<std::size_t>::max())) return std::nullopt;
  return static_cast<std::size_t>(bytes);
}

/// A size, or "none", which gives the largest size.
inline std::optional<std::size_t> parse_limit(std::string_view text) {
  const std::string word = lowercase(trimmed(text));
  return word == "none" || word == "unlimited" ? std::numeric_limits<std::size_t>::max() : parse_bytes(word);
}

/// The length of the well-formed UTF-8 sequence that `text` starts with, or 0 if it is none or a control.
inline std::size_t printable_length(std::string_view text) {
  const auto byte = [text](std::size_t i) -> unsigned {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0U;
  };
  const unsigned lead = byte(0);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const unsigned low = lead == 0xc2 || lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (byte(1) < low || byte(1) > high) return 0;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  for (std::size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
  }
  return length;
}

/// `text` as UTF-8 that is safe on a terminal: any other byte, a control character too, becomes \xNN.
inline std::string printable(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string out;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    const std::size_t byte = static_cast<unsigned char>(text[0]);
    if (length == 0) append(out, {"\\x", hex.substr(byte / 16, 1), hex.substr(byte % 16, 1)});
    out += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

/// `word` as one word of a POSIX shell, quoted if it needs that. The result is printable whatever the word
/// is.
inline std::string shell_quoted(std::string_view word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) return std::string(word);
  std::string out = "'";
  if (printable(word) == word) {
    for (const char& c : word) out += c == '\'' ? std::string_view("'\\''") : std::string_view(&c, 1);
    return out + "'";
  }
  for (const char& c : word) {
    const unsigned byte = static_cast<unsigned char>(c);
    const bool is_plain = plain.find(c) != std::string_view::npos && c != '%' && c != '-';
    is_plain ? append(out, {std::string_view(&c, 1)})
             : append(out, {"\\", byte / 64, byte / 8 % 8, byte % 8});
  }
  // The shell would drop a final newline. Only a folder's name ends a word of ours, and it may take a slash.
  return concat({"\"$(printf ", out, word.back() == '\n' ? "/" : "", "')\""});
}

}  // namespace convguard::detail
