// The one allocation that the guard may refuse.
//
// TensorFlow takes nearly all of the card for a pool that it never gives back, and only then starts cuDNN.
// When the pool is refused it asks for a tenth less. So a pool that leaves cuDNN unable to start is refused.
#pragma once

#include <string_view>

namespace convguard::preload {

/// What the code at `caller` gets in place of the driver's function `name`: null unless it is TensorFlow's,
/// and the function is one that its pool comes from.
void* in_place_of_allocator(std::string_view name, const void* caller);

/// When the program has started cuDNN on the current device, whose pools are then its own affair.
void note_cudnn_started() noexcept;

}  // namespace convguard::preload
