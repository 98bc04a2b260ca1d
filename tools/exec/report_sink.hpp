// Where the preload's reports go, since the program does not know to ask for them.
#pragma once

#include <string_view>

#include <convguard/core/report.hpp>

namespace convguard::preload {

/// Appends to the file that CONVGUARD_REPORT_FILE names, or else writes to standard error. A program may
/// ignore a status in a loop, so a failure that repeats is written once.
void publish(const report& r) noexcept;

/// Whether any report has been.
bool has_published() noexcept;

/// One line on standard error, the first time that its `topic` comes up.
void say_once(std::string_view topic, std::string_view line) noexcept;

}  // namespace convguard::preload
