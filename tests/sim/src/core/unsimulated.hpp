// Stopping a program that needs what the simulator does not have.
#pragma once

#include <string>

namespace sim {

inline constexpr int unsimulated_exit_status = 69;

/// Prints `why`, and ends the process with `unsimulated_exit_status`.
[[noreturn]] void end_unsimulated(const std::string& why);

}  // namespace sim
