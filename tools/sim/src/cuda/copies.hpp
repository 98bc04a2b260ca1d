// Fills with elements wider than a byte, which only the driver offers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/world.hpp"

namespace sim {

struct fill_value {
  std::uint32_t bits;
  std::size_t bytes;
};

/// `which` is cudaMemset or cudaMemsetAsync.
cudaError_t fill_elements(call which, void* to, fill_value value, std::size_t count, cudaStream_t on);

}  // namespace sim
