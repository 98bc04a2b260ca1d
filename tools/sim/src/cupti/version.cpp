#include "cupti/version.hpp"

#include "loader/libraries.hpp"

namespace sim {

int tell_cupti_version(std::uint32_t* version) {
  constexpr int success = 0, invalid_parameter = 1;  // CUptiResult
  if (version == nullptr) return invalid_parameter;
  // The latest that cupti_version.h lists for each CUDA. A file that is opened by another name tells nothing.
  const int named = loaded_major(cupti_library);
  const auto major = static_cast<std::uint32_t>(named > 0 && named < 100 ? named : runtime_major());
  *version = major >= 13 ? major * 10000 : major == 12 ? 28 : 18;
  return success;
}

}  // namespace sim
