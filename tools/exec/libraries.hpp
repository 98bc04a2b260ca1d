// The libraries that the program has loaded, and which of them a call of its own was meant for.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

namespace convguard::preload {

/// Empty for the program itself, and for an address in no module.
std::string module_at(const void* address);

/// The first loaded module whose file is named `stem`, then ".so" or the "-" of a renamed copy. Null if there
/// is none, and otherwise it stays loaded.
void* loaded_module(std::string_view stem);

/// The same question, without a reference to it.
bool is_loaded(std::string_view stem) noexcept;

/// Whether a module of that file name is loaded. It leaves dlerror's text alone.
bool is_loaded_as(std::string_view path);

/// Whether this is libcudnn or one of its parts, of any release.
bool is_cudnn(std::string_view path);

/// Whether this module was preloaded, and if so whether ahead of us. Our own counts as behind.
enum class preloaded { no, ahead, behind };
preloaded place_of(std::string_view module);

/// The cuDNN that we guard: the first of release 9 that the program calls. Null until then.
void* guarded_cudnn();

/// Before any call: the guarded cuDNN, or else a loaded one of release 9, which becomes that.
void* adopt_loaded_cudnn();

/// Whether a lookup of `name` in `scope` leads to the guarded cuDNN. The first to lead to any cuDNN 9
/// decides.
bool leads_to_guarded_cudnn(void* scope, const char* name);

/// The same for a lookup in a module and its dependencies.
bool uses_guarded_cudnn(const std::string& module, const char* name);

/// What the code at an address would have called without us.
struct binding {
  const char* begin = nullptr;  ///< Of the caller's code, or null if it holds for all code.
  const char* end = nullptr;
  void* function = nullptr;
  bool is_guarded_cudnn = false;
};
binding bind_cudnn_for(const void* caller, const char* name);
}  // namespace convguard::preload
