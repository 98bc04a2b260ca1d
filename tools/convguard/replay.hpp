// Reads the file that --replay names: a log from CONVGUARD_LOG, an error's JSON, or this tool's own.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <convguard/core/policy.hpp>
#include <convguard/core/problem.hpp>

namespace convguard::cli {

struct recorded_call {
  std::size_t line = 0;
  std::string label;
  problem what;  // not yet validated: it may be what the recorded error was about
  policy rules;
};

struct recording {
  std::vector<recorded_call> calls;   // each problem once for each policy, in the order of the file
  std::vector<std::string> warnings;  // one for each reason for which lines were passed over
};

// Returns at least one call, or throws shapes_error.
recording read_recording(const std::string& file);

}  // namespace convguard::cli
