// Loading cuDNN's parts from one place, where the loader would mix them or find none.
#pragma once

namespace convguard::preload {

/// Before the code at `caller` opens the library `name`. It loads nothing for an installation that works as
/// it is.
void before_opening(const char* name, const void* caller) noexcept;

}  // namespace convguard::preload
