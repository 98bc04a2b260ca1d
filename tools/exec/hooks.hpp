#pragma once

namespace convguard::preload {

/// What dlsym is to give the code at `caller` in place of `name`, or null to leave the lookup alone.
void* replace_symbol(void* scope, const char* name, const void* caller);

}  // namespace convguard::preload
