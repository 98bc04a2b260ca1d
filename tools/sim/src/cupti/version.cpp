#include "cupti/version.hpp"

#include "loader/libraries.hpp"

namespace sim {

int tell_cupti_version(std::uint32_t* version) {
  constexpr int success = 0, invalid_parameter = 1;  // CUptiResult
  if (version == nullptr) return invalid_parameter;
  // As cupti_version.h lists them.
  const auto major = static_cast<std::uint32_t>(loaded_major(cupti_library));
  *version = major >= 13 ? major * 10000 : major == 12 ? 19 : 13;
  return success;
}

}  // namespace sim
