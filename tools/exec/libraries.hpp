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

/// The same question, without the loader's lock.
bool is_loaded(std::string_view stem) noexcept;

/// How many modules have been unloaded, as of the last `count_unloads`.
inline std::atomic<unsigned long long> unloads{0};
void count_unloads() noexcept;

/// Whether this is libcudnn or one of its parts, of any release.
bool is_cudnn(std::string_view path);

/// The path of the module at `address`, if that belongs to cuDNN. It allocates nothing, since the heap may be
/// corrupt.
const char* cudnn_module_at(const void* address) noexcept;

/// The cuDNN that we guard: the first of release 9 that the program calls. Null until then.
void* guarded_cudnn();

/// Before any call: the guarded cuDNN, or else a loaded one of release 9, which becomes that.
void* adopt_loaded_cudnn();

/// Whether a lookup of `name` in `scope` leads to the guarded cuDNN. The first to lead to any cuDNN 9
/// decides.
bool leads_to_guarded_cudnn(void* scope, const char* name);

/// What the code at an address would have called without us.
struct binding {
  const char* begin = nullptr;  ///< Of the caller's code.
  const char* end = nullptr;
  void* function = nullptr;
  bool is_guarded_cudnn = false;
  unsigned long long unloads = 0;  ///< It holds until the next.
};
binding bind_cudnn_for(const void* caller, const char* name);
/// `version` is that of the symbol, or null for the driver's.
binding bind_cuda_for(const void* caller, const char* name, const char* version);

/// What a lookup finds in the module that holds `address`, and its dependencies.
void* symbol_beside(const void* address, const char* name);

/// What a lookup finds if our own definitions are left out.
void* symbol_past_us(void* scope, const char* name, const void* caller);

}  // namespace convguard::preload
