// The descriptions in gpus/, by their names.
#pragma once

#include <map>
#include <string>

namespace test {

inline std::map<std::string, std::string> shipped_descriptions() {
  return {
#include "built_in_cards.inc"
  };
}

}  // namespace test
