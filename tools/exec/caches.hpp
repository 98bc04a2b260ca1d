// Getting back the memory that the program has cached and does not use.
#pragma once

namespace convguard::preload {

/// When cuDNN has failed to start. It does nothing unless the current device is short of memory. True if more
/// is free afterwards.
bool empty_caches() noexcept;

}  // namespace convguard::preload
