// The card that --gpu names.
#pragma once

#include <cstddef>
#include <string>

namespace convguard::cli {

struct card {
  std::string name;
  int compute_capability = 0;    // 75 for 7.5
  std::string description;       // cuDNN's JSON
  std::size_t memory_bytes = 0;  // 0 if that does not tell
};

// "a100, gtx1080, ...": the files of gpus/, which are compiled in.
std::string built_in_card_names();

// Throws std::invalid_argument.
card load_card(const std::string& name_or_file);

}  // namespace convguard::cli
