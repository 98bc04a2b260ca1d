// Where the preload's reports go, since the program does not know to ask for them.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include <convguard/core/report.hpp>

namespace convguard::preload {

/// Appends to the file that CONVGUARD_REPORT_FILE names, or else writes to standard error. A program may
/// ignore a status in a loop, so a failure that repeats is written once.
void publish(const report& r) noexcept;

/// Whether any report has been.
bool has_published() noexcept;

/// From now on nothing counts as a repeat.
void forget_told() noexcept;

/// One line on standard error, the first time that its `topic` comes up.
void say_once(std::string_view topic, std::string_view line) noexcept;

/// As the library is loaded: notes which file standard error is.
void note_stderr() noexcept;

/// False if the program has closed standard error, whose number may now be one of its files.
bool has_first_stderr() noexcept;

/// A line for the end of the process, when the heap and the locks may be in any state.
class fixed_line {
 public:
  fixed_line() { add("convguard: "); }

  __attribute__((format(printf, 2, 3))) void add(const char* format, ...) noexcept;

  /// It says nothing unless `has_first_stderr`.
  void say_at_end() noexcept;

 private:
  std::array<char, 768> text_{};
  std::size_t size_ = 0;
};

}  // namespace convguard::preload
