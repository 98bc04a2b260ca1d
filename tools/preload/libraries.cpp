#include "libraries.hpp"

#include <cudnn.h>
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstdio>

#include <convguard/detail/cudnn/preflight.hpp>

#include "deviceless/dlsym_hook.hpp"

namespace convguard::preload {
namespace {

using detail::starts_with;
using detail::os::loaded_library;
using detail::os::name_of;
using deviceless::unreplaced_symbol;

constexpr const char* cudnn_9 = "libcudnn.so.9";  // the version of its symbols, in a renamed copy too

std::atomic<void*> the_cudnn{nullptr};

struct segment {
  const char* module = "";
  const char* begin = nullptr;
  const char* end = nullptr;
};

/// dladdr would search the module's symbols too, which takes long.
segment segment_at(const void* address) {
  segment found{"", static_cast<const char*>(address), nullptr};
  const auto visit = [](dl_phdr_info* module, std::size_t /*unused*/, void* data) {
    segment& wanted = *static_cast<segment*>(data);
    for (const ElfW(Phdr)* header = module->dlpi_phdr; header != module->dlpi_phdr + module->dlpi_phnum;
         ++header) {
      const std::uintptr_t offset = detail::address_of(wanted.begin) - (module->dlpi_addr + header->p_vaddr);
      if (header->p_type != PT_LOAD || offset >= header->p_memsz) continue;
      wanted = {module->dlpi_name, wanted.begin - offset, wanted.begin - offset + header->p_memsz};
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(visit, &found);
  return found;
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
  struct search {
    std::string_view stem;
    std::string path;
  } wanted{stem, {}};
  const auto visit = [](dl_phdr_info* module, std::size_t /*unused*/, void* data) {
    search& s = *static_cast<search*>(data);
    const std::string_view name = name_of(module->dlpi_name);
    if (name.substr(0, name.find_first_of(".-")) == s.stem) s.path = module->dlpi_name;
    return s.path.empty() ? 0 : 1;
  };
  return dl_iterate_phdr(visit, &wanted) != 0 ? loaded_library(wanted.path) : nullptr;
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

binding bind_for(const void* caller, const char* name) {
  const segment code = segment_at(caller);
  const module_scope own(code.module);
  void* const scope = own.that_has(name);
  void* const linked = unreplaced_symbol(scope, name);
  // A stub of the program's own fetches the real function with dlsym, and is guarded there.
  const bool is_stub =
      scope != RTLD_NEXT && dlvsym(scope, name, cudnn_9) == nullptr && starts_with(name, "cudnn");
  void* const preloaded = is_stub ? nullptr : preloaded_symbol(name);
  binding found{code.begin, code.end, preloaded != nullptr ? preloaded : linked,
                starts_with(name, "cudnn") && leads_to_guarded_cudnn(scope, name)};
  // The caller may have come by way of a tail call, or rely on a library that it does not name.
  if (found.function == nullptr) {
    void* const library = loaded_module(starts_with(name, "cudnn")  ? "libcudnn"
                                        : starts_with(name, "cuda") ? "libcudart"
                                                                    : "libcuda");
    if (library != nullptr) found.function = unreplaced_symbol(library, name);
    found.is_guarded_cudnn = library != nullptr && leads_to_guarded_cudnn(library, name);
  }
  if (const std::string module = module_at(found.function); !module.empty())
    loaded_library(module);  // it must stay
  dlerror();
  return found;
}

void* symbol_past_us(void* scope, const char* name, const void* caller) {
  void* const found = unreplaced_symbol(scope, name);
  if (!is_ours(found)) return found;
  void* const next = unreplaced_symbol(RTLD_NEXT, name);
  if (next != nullptr || scope != RTLD_DEFAULT) return next;
  return unreplaced_symbol(module_scope(module_at(caller)).that_has(name), name);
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
  if (restored_error[0] != '\0' && message != nullptr) std::snprintf(message, size, "%s", restored_error);
  restored_error[0] = '\0';
}

void restore_last_error(const char* text) {
  std::snprintf(restored_error, sizeof restored_error, "%s", text);
}

}  // namespace programs_cudnn
