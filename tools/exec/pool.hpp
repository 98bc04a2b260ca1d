// The one allocation that the guard may refuse.
//
// TensorFlow takes nearly all of the card for a pool that it never gives back, and only then starts cuDNN.
// When the pool is refused it asks for a tenth less. So a pool that leaves cuDNN unable to start is refused.
#pragma once

#include <cstddef>
#include <string_view>

namespace convguard::preload {

bool is_tensorflow(std::string_view module);

/// What TensorFlow gets in place of the driver's cuMemAlloc.
int allocate_pool(void** address, std::size_t bytes) noexcept;

/// When the program has started cuDNN on the current device, whose pools are then its own affair.
void note_cudnn_started() noexcept;

}  // namespace convguard::preload
