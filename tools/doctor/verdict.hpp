// The outcome of one check-up, as a child hands it to the doctor.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <convguard/core/cause.hpp>

#include "installers.hpp"

namespace doctor {

struct fault : convguard::finding {
  bool stops_it = true;   ///< Otherwise it only makes the program slower, or stops others.
  bool is_cured = false;  ///< By the command that the verdicts' changes make.
};

struct verdict {
  std::vector<fault> faults;
  changes cure;
  std::vector<std::string> notes, next_steps;
  bool proved = false;
  // The checklist. The first part and the last are alike for all frameworks.
  std::string machine_rows;
  std::string library_rows;
  std::string background_rows;
  // Members of a JSON object.
  std::string attempts_json;
  std::string facts_json;
  std::string libraries_json;
};

/// The text can share a stream with what the libraries print.
std::string encoded(verdict whole);
verdict decoded(std::string_view text);

}  // namespace doctor
