#include "text_lines.hpp"

#include <unicode/ucnv.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>

#include "shapes.hpp"
#include "shapes_table.hpp"

namespace convguard::cli {

// Converts a file to UTF-8 in blocks. A byte order mark gives the encoding, which is otherwise UTF-8.
class text_lines::decoder {
 public:
  explicit decoder(const std::string& file) : file_(file), stream_(open_file(file)) {
    read_block();
    UErrorCode status = U_ZERO_ERROR;
    const char* marked =
        ucnv_detectUnicodeSignature(next_, static_cast<std::int32_t>(end_ - next_), nullptr, &status);
    from_.adoptInstead(ucnv_open(marked != nullptr ? marked : "UTF-8", &status));
    to_.adoptInstead(ucnv_open("UTF-8", &status));
    check(status);
  }

  // Empty at the end of the file.
  std::string_view next_block() {
    char* written = output_.data();
    while (written == output_.data() && !finished_) {
      if (next_ == end_) read_block();
      UErrorCode status = U_ZERO_ERROR;
      ucnv_convertEx(to_.getAlias(), from_.getAlias(), &written, output_.data() + output_.size(), &next_,
                     end_, pivot_.data(), &pivot_read_, &pivot_written_, pivot_.data() + pivot_.size(), false,
                     stream_.eof(), &status);
      if (status == U_BUFFER_OVERFLOW_ERROR) continue;
      check(status);
      finished_ = stream_.eof();
    }
    return {output_.data(), static_cast<std::size_t>(written - output_.data())};
  }

 private:
  void read_block() {
    stream_.read(input_.data(), static_cast<std::streamsize>(input_.size()));
    if (stream_.bad()) throw shapes_error(file_ + ": it cannot be read");
    next_ = input_.data();
    end_ = next_ + stream_.gcount();
  }

  void check(UErrorCode status) const {
    if (U_FAILURE(status)) throw shapes_error(file_ + ": it cannot be decoded: " + u_errorName(status));
  }

  std::string file_;
  std::ifstream stream_;
  icu::LocalUConverterPointer from_, to_;
  std::array<char, 1 << 16> input_{}, output_{};
  std::array<UChar, 1 << 10> pivot_{};
  const char *next_ = nullptr, *end_ = nullptr;
  UChar *pivot_read_ = pivot_.data(), *pivot_written_ = pivot_.data();
  bool finished_ = false;
};

text_lines::text_lines(const std::string& file, std::size_t longest_line)
    : decoder_(std::make_unique<decoder>(file)), longest_line_(longest_line) {}

text_lines::~text_lines() = default;

bool text_lines::has_more() {
  if (unread_.empty()) unread_ = decoder_->next_block();
  return !unread_.empty();
}

bool text_lines::append_next(std::string& text) {
  if (!has_more()) return false;
  std::string line;
  while (has_more()) {
    const auto end =
        std::find_if(unread_.begin(), unread_.end(), [](char c) { return c == '\n' || c == '\r'; });
    const auto length = static_cast<std::size_t>(end - unread_.begin());
    line += unread_.substr(0, std::min(length, longest_line_ + 1 - line.size()));
    unread_.remove_prefix(length);
    if (unread_.empty()) continue;
    const bool is_return = unread_[0] == '\r';
    unread_.remove_prefix(1);
    if (is_return && has_more() && unread_[0] == '\n') unread_.remove_prefix(1);
    break;
  }
  const bool is_plain = std::all_of(line.begin(), line.end(), [](char c) { return c >= ' ' && c <= '~'; });
  text += is_plain || line.size() > longest_line_ ? line : table::decode(line);
  text += '\n';
  return true;
}

}  // namespace convguard::cli
