#include "libraries.hpp"

#include <cudnn.h>
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstdio>
#include <vector>

#include <convguard/detail/report/installation.hpp>

#include "deviceless/dlsym_hook.hpp"
#include "deviceless/segment.hpp"

namespace convguard::preload {
namespace {

using detail::starts_with;
using detail::os::loaded_library;
using detail::os::name_of;
using deviceless::segment;
using deviceless::segment_at;
using deviceless::unreplaced_symbol;

constexpr const char* cudnn_9 = "libcudnn.so.9";  // the version of its symbols, in a renamed copy too

// NOLINTNEXTLINE(performance-no-int-to-ptr)
const char* const everywhere = reinterpret_cast<const char*>(~std::uintptr_t{0});

std::atomic<void*> the_cudnn{nullptr};

std::vector<std::string> modules_named(std::string_view stem) {
  struct search {
    std::string_view stem;
    std::vector<std::string> paths;
  } wanted{stem, {}};
  const auto visit = [](dl_phdr_info* module, std::size_t /*unused*/, void* data) {
    search& s = *static_cast<search*>(data);
    const std::string_view name = name_of(module->dlpi_name);
    if (name.substr(0, name.find_first_of(".-")) == s.stem) s.paths.emplace_back(module->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(visit, &wanted);
  return wanted.paths;
}

bool has_version(const void* function) {
  Dl_info unused;
  void *symbol = nullptr, *module = nullptr;
  if (dladdr1(function, &unused, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) return false;
  dladdr1(function, &unused, &module, RTLD_DL_LINKMAP);
  std::uintptr_t symbols = 0, versions = 0;
  for (const ElfW(Dyn)* entry = static_cast<link_map*>(module)->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_SYMTAB) symbols = entry->d_un.d_ptr;
    if (entry->d_tag == DT_VERSYM) versions = entry->d_un.d_ptr;
  }
  const std::size_t index = (detail::address_of(symbol) - symbols) / sizeof(ElfW(Sym));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): glibc has made both entries addresses
  return versions != 0 && reinterpret_cast<const ElfW(Versym)*>(versions)[index] > VER_NDX_GLOBAL;
}

/// As the loader binds a call: to a definition of that version, or of none.
void* bound_in(void* scope, const char* name, const char* version) {
  void* const first = unreplaced_symbol(scope, name);
  return first != nullptr && version != nullptr && has_version(first) ? dlvsym(scope, name, version) : first;
}

bool is_ours(const void* function) {
  return function != nullptr && module_at(function) == module_at(reinterpret_cast<const void*>(&is_ours));
}

/// The definition of another preloaded library, which comes before any that is linked.
void* preloaded_symbol(const char* name) {
  void* const next = unreplaced_symbol(RTLD_NEXT, name);
  const std::string module = module_at(next);
  const char* const list = detail::os::environment("LD_PRELOAD");
  return !module.empty() && list != nullptr && detail::contains(list, name_of(module)) ? next : nullptr;
}

/// For lookups on behalf of a module. Those of the program itself begin after us.
class module_scope {
 public:
  explicit module_scope(const std::string& module)
      : handle_(module.empty() ? nullptr : loaded_library(module)) {}
  module_scope(const module_scope&) = delete;
  module_scope& operator=(const module_scope&) = delete;
  ~module_scope() {
    if (handle_ != nullptr) dlclose(handle_);
  }

  /// The module's own if that has `name`.
  [[nodiscard]] void* that_has(const char* name) const {
    void* const own = handle_ != nullptr ? unreplaced_symbol(handle_, name) : nullptr;
    return own != nullptr && !is_ours(own) ? handle_ : RTLD_NEXT;
  }

 private:
  void* handle_;
};

}  // namespace

std::string module_at(const void* address) { return segment_at(address).module; }

void* loaded_module(std::string_view stem) {
  const std::vector<std::string> paths = modules_named(stem);
  return paths.empty() ? nullptr : loaded_library(paths[0]);
}

bool is_loaded(std::string_view stem) noexcept try {
  return !modules_named(stem).empty();
} catch (const std::bad_alloc&) {
  return false;
}

void count_unloads() noexcept {
  dl_iterate_phdr(
      [](dl_phdr_info* any, std::size_t /*unused*/, void* /*unused*/) { return unloads = any->dlpi_subs, 1; },
      nullptr);
}

bool is_cudnn(std::string_view path) { return starts_with(name_of(path), "libcudnn"); }

const char* cudnn_module_at(const void* address) noexcept {
  const char* const module = segment_at(address).module;
  return is_cudnn(module) ? module : nullptr;
}

void* guarded_cudnn() { return the_cudnn; }

void* adopt_loaded_cudnn() {
  if (void* const loaded = the_cudnn == nullptr ? loaded_module("libcudnn") : nullptr)
    leads_to_guarded_cudnn(loaded, "cudnnCreate");
  return the_cudnn;
}

bool leads_to_guarded_cudnn(void* scope, const char* name) {
  void* function = dlvsym(scope, name, cudnn_9);
  if (is_ours(function)) function = dlvsym(RTLD_NEXT, name, cudnn_9);
  const std::string module = module_at(function);
  dlerror();
  if (!is_cudnn(module)) return false;
  void* const library = loaded_library(module);
  void* first = nullptr;
  return the_cudnn.compare_exchange_strong(first, library) || first == library;
}

binding bind_cudnn_for(const void* caller, const char* name) {
  const segment code = segment_at(caller);
  const module_scope own(code.module);
  void* scope = own.that_has(name);
  // A stub of the program's own fetches the real function with dlsym, and is guarded there.
  const bool is_stub = scope != RTLD_NEXT && dlvsym(scope, name, cudnn_9) == nullptr;
  if (!is_stub && dlvsym(RTLD_NEXT, name, cudnn_9) != nullptr) scope = RTLD_NEXT;
  void* const preloaded = is_stub ? nullptr : preloaded_symbol(name);
  binding found{code.begin, code.end, preloaded != nullptr ? preloaded : unreplaced_symbol(scope, name),
                leads_to_guarded_cudnn(scope, name), unloads};
  // The caller may have come by way of a tail call, or rely on a library that it does not name.
  if (void* const library = found.function == nullptr ? loaded_module("libcudnn") : nullptr) {
    found.function = unreplaced_symbol(library, name);
    found.is_guarded_cudnn = leads_to_guarded_cudnn(library, name);
  }
  dlerror();
  return found;
}

binding bind_cuda_for(const void* caller, const char* name, const char* version) {
  binding found{nullptr, everywhere, bound_in(RTLD_NEXT, name, version), false, unloads};
  if (found.function != nullptr) return found;
  const segment code = segment_at(caller);
  found.begin = code.begin;
  found.end = code.end;
  // After a tail call, the module is that of the caller's caller.
  std::vector<std::string> modules = modules_named(version != nullptr ? "libcudart" : "libcuda");
  modules.insert(modules.begin(), code.module);
  for (const std::string& module : modules) {
    if (found.function == nullptr)
      found.function = bound_in(module_scope(module).that_has(name), name, version);
  }
  dlerror();
  return found;
}

void* symbol_beside(const void* address, const char* name) {
  return unreplaced_symbol(module_scope(module_at(address)).that_has(name), name);
}

void* symbol_past_us(void* scope, const char* name, const void* caller) {
  void* const found = unreplaced_symbol(scope, name);
  if (!is_ours(found)) return found;
  void* const next = unreplaced_symbol(RTLD_NEXT, name);
  if (next != nullptr || scope != RTLD_DEFAULT) return next;
  void* const own = symbol_beside(caller, name);
  return own != nullptr ? own : unreplaced_symbol(RTLD_NEXT, name);  // last, so that dlerror tells of it
}

}  // namespace convguard::preload

convguard::detail::linked_libraries convguard::detail::find_linked_libraries() {
  return {preload::loaded_module("libcudart"), preload::guarded_cudnn()};
}

inline namespace programs_cudnn {
namespace {

thread_local char restored_error[1024];  // NOLINT(modernize-avoid-c-arrays): it needs no destructor

}  // namespace

void* find_cudnn_function(const char* name) {
  using namespace convguard::preload;
  if (guarded_cudnn() == nullptr) return nullptr;
  void* const preloaded = preloaded_symbol(name);
  return preloaded != nullptr ? preloaded : convguard::deviceless::unreplaced_symbol(guarded_cudnn(), name);
}

void cudnnGetLastErrorString(char* message, std::size_t size) {
  static constexpr char name[] = "cudnnGetLastErrorString";  // NOLINT(modernize-avoid-c-arrays)
  cudnn_function<void(char*, std::size_t), name>{}(message, size);
  if (size > 0 && message != nullptr && message[0] == '\0')
    std::snprintf(message, size, "%s", restored_error);
  restored_error[0] = '\0';
}

void restore_last_error(const char* text) {
  char dropped = 0;
  cudnnGetLastErrorString(&dropped, 1);
  std::snprintf(restored_error, sizeof restored_error, "%s", text);
}

}  // namespace programs_cudnn
