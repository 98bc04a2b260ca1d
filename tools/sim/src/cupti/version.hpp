// CUPTI does not tell its version without a real driver, and JAX does not start without that version.
#pragma once

#include <cstdint>

namespace sim {

/// In place of cuptiGetVersion: the first version of the major release that the program has loaded.
int tell_cupti_version(std::uint32_t* version);

}  // namespace sim
