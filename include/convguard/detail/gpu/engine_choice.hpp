// One of cuDNN's engines and its settings, as a value.
#pragma once

#include <cstdint>
#include <vector>

namespace convguard::detail {

struct knob {
  int type = 0;
  std::int64_t value = 0;

  friend bool operator==(const knob& a, const knob& b) { return a.type == b.type && a.value == b.value; }
};

struct engine_choice {
  std::int64_t engine = -1;
  std::vector<knob> knobs;
  bool has_cached_kernel = false;  ///< It was compiled at run time, for dynamic shapes. No file holds this.
};

}  // namespace convguard::detail
