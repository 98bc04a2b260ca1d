// The outcome of one check-up, as a child hands it to the doctor.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <convguard/core/cause.hpp>

namespace doctor {

struct fault : convguard::finding {
  std::string command;  ///< Cures it when pasted into a shell; empty if none does.
};

struct verdict {
  std::vector<fault> faults;
  std::vector<std::string> notes;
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

/// Bytes that are not printable are spelt out, so the text can share a stream with what the libraries print.
std::string encoded(verdict whole);
verdict decoded(std::string_view text);

}  // namespace doctor
