#include "deviceless/dlsym_hook.hpp"

#include <dlfcn.h>

#include <atomic>
#include <initializer_list>

namespace convguard::deviceless {
namespace {

using lookup = void* (*)(void*, const char*) noexcept;

std::atomic<symbol_replacer> current_replacer{nullptr};
std::atomic<bool> sees_all_scopes{false};
// Not a local static: sanitizers call dlsym before they are ready for the guard of one.
std::atomic<lookup> known_dlsym{nullptr};
std::atomic<void*> known_dlerror{nullptr};

// The C library's, or another hook's: a program with this one may run on the simulator, which has its own.
lookup next_dlsym() {
  // Only dlvsym can find dlsym. Its version is the first since glibc 2.34; before, the second on x86-64 and
  // the third on Arm.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (known_dlsym != nullptr) break;
    const auto system = reinterpret_cast<lookup>(dlvsym(RTLD_NEXT, "dlsym", version));
    if (system == nullptr) continue;
    known_dlerror = system(RTLD_NEXT, "dlerror");  // now, since finding it after a failure would clear that
    known_dlsym = reinterpret_cast<lookup>(system(RTLD_NEXT, "dlsym"));
  }
  return known_dlsym;
}

}  // namespace

void hook_dlsym(symbol_replacer replacer, bool all_scopes) {
  sees_all_scopes = all_scopes;
  current_replacer = replacer;
}

void* unreplaced_symbol(void* library, const char* name) { return next_dlsym()(library, name); }

char* unreplaced_dlerror() {
  next_dlsym();
  return reinterpret_cast<char* (*)()>(known_dlerror.load())();
}

}  // namespace convguard::deviceless

extern "C" __attribute__((visibility("default"))) void* dlsym(void* handle, const char* name) noexcept {
  using namespace convguard::deviceless;
  const symbol_replacer replace = current_replacer;
  if (replace != nullptr && (sees_all_scopes || (handle != RTLD_DEFAULT && handle != RTLD_NEXT))) {
    if (void* const replacement = replace(handle, name, __builtin_return_address(0))) return replacement;
  }
  // This has to compile to a jump, because RTLD_NEXT and RTLD_DEFAULT go by the return address.
  return next_dlsym()(handle, name);
}
