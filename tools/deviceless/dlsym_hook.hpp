// The module that links this defines dlsym for the whole process, and can replace what a lookup finds.
#pragma once

namespace convguard::deviceless {

/// Returns what dlsym should give in place of `name`, or null to leave the lookup alone. `caller` is an
/// address in the code that asked.
using symbol_replacer = void* (*)(void* library, const char* name, const void* caller);

/// From now on `replacer` sees each lookup in a library's own handle, and if asked those in RTLD_DEFAULT and
/// RTLD_NEXT.
void hook_dlsym(symbol_replacer replacer, bool all_scopes = false);

/// What dlsym finds in a library's own handle when the replacer is not asked.
void* unreplaced_symbol(void* library, const char* name);

/// For a module that defines dlerror too.
char* unreplaced_dlerror();

}  // namespace convguard::deviceless
