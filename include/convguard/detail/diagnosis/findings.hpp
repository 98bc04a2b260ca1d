// The list that the rules of diagnosis add to.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <convguard/core/cause.hpp>
#include <convguard/detail/base/lines.hpp>

namespace convguard::detail {

/// Rules run in the order in which things should be fixed, and add their findings as they go.
struct findings {
  std::vector<finding> blocking;  ///< Each of these would explain the failure.
  std::vector<finding> lesser;    ///< These are wrong too, but cannot have caused it.
  // For a cause that stays unknown. Each rule speaks only for what it has tested.
  std::vector<std::string> ruled_out{};
  std::vector<std::string> doubts{};
  std::vector<std::string> to_try{};

  [[nodiscard]] bool has(cause why) const {
    for (const finding& f : blocking) {
      if (f.cause == why) return true;
    }
    return false;
  }

  /// Returns the new finding's evidence, to be added to.
  std::vector<std::string>& add(cause why, pieces message, pieces remedy, bool blocks = true) {
    std::vector<finding>& list = blocks ? blocking : lesser;
    list.push_back({why, concat(message), concat(remedy), {}});
    return list.back().evidence;
  }
};

}  // namespace convguard::detail
