// Stopping a program that needs what the simulator does not have.
#pragma once

#include <string>

namespace sim {

inline constexpr int unsimulated_exit_status = 69;

/// Prints `why`, and ends the process with `unsimulated_exit_status`.
[[noreturn]] void end_unsimulated(const std::string& why);

/// Ends the process, unless the driver is the stub, whose status it then gives.
int unsimulated_driver_call(const char* name);

}  // namespace sim
