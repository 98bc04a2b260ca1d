// Reads a text file or pipe of any size, one line at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace convguard::cli {

class text_lines {
 public:
  // Throws shapes_error if the file cannot be opened.
  text_lines(const std::string& file, std::size_t longest_line);
  ~text_lines();
  text_lines(const text_lines&) = delete;
  text_lines& operator=(const text_lines&) = delete;

  // Appends the next line and a \n, decoded as by table::decode. Returns false at the end of the file.
  // Only the first `longest_line` + 1 bytes of a longer line are kept.
  bool append_next(std::string& text);

 private:
  class decoder;

  bool has_more();

  std::unique_ptr<decoder> decoder_;
  std::size_t longest_line_;
  std::string_view unread_;  // in the decoder's buffer
};

}  // namespace convguard::cli
