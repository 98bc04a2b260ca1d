#include "loader/stubs.hpp"

#include <dlfcn.h>

#include "deviceless/dlsym_hook.hpp"
#include "loader/libraries.hpp"

namespace sim {

namespace {

thread_local bool in_stub = false;

}  // namespace

inside_stub::inside_stub() { in_stub = true; }
inside_stub::~inside_stub() { in_stub = false; }

void* displaced_stub(const char* function, const void* caller) {
  if (in_stub) return nullptr;
  // As the loader searches: the global scope, and then the module with its dependencies.
  void* found = dlsym(RTLD_NEXT, function);
  if (void* const module = found == nullptr ? handle_of(path_at(caller)) : nullptr) {
    found = convguard::deviceless::unreplaced_symbol(module, function);
  }
  // The first definition is the simulator's own, or that of a preload which has had its turn.
  if (found == convguard::deviceless::unreplaced_symbol(RTLD_DEFAULT, function) ||
      is_nvidia_library(path_at(found)))
    return nullptr;
  if (std::string_view{function} == "cudnnCreate") module_of_cudnn_stubs = handle_of(path_at(found));
  return found;
}

void* cudnn_stub(const char* function) {
  return in_stub ? nullptr : convguard::deviceless::unreplaced_symbol(module_of_cudnn_stubs, function);
}

}  // namespace sim
