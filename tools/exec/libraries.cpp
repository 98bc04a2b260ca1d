#include "libraries.hpp"

#include <cudnn.h>
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstdio>
#include <vector>

#include <convguard/detail/report/installation.hpp>

#include "deviceless/dlsym_hook.hpp"
#include "mappings.hpp"

namespace convguard::preload {
namespace {

using detail::starts_with;
using detail::os::loaded_library;
using detail::os::name_of;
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

/// The faster dl_iterate_phdr takes a lock that a forked child can find taken for good.
const link_map* link_map_at(const void* address) {
  Dl_info unused{};
  void* module = nullptr;
  return dladdr1(address, &unused, &module, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(module) : nullptr;
}

bool is_ours(const void* function) {
  return link_map_at(function) == link_map_at(reinterpret_cast<const void*>(&is_ours));
}

/// The definition of another preloaded library, which comes before any that is linked.
void* preloaded_symbol(const char* name) {
  void* const next = unreplaced_symbol(RTLD_NEXT, name);
  return place_of(module_at(next)) == preloaded::behind ? next : nullptr;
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
    void* const own = handle_ != nullptr ? dlvsym(handle_, name, cudnn_9) : nullptr;
    return own != nullptr && !is_ours(own) ? handle_ : RTLD_NEXT;
  }

 private:
  void* handle_;
};

}  // namespace

std::string module_at(const void* address) {
  const link_map* const module = link_map_at(address);
  return module != nullptr ? module->l_name : "";
}

void* loaded_module(std::string_view stem) {
  const std::vector<std::string> paths = modules_named(stem);
  return paths.empty() ? nullptr : loaded_library(paths[0]);
}

bool is_loaded(std::string_view stem) noexcept try {
  return !modules_named(stem).empty();
} catch (const std::bad_alloc&) {
  return false;
}

bool is_loaded_as(std::string_view path) {
  const std::string_view file = name_of(path);
  const std::vector<std::string> alike = modules_named(file.substr(0, file.find_first_of(".-")));
  return std::any_of(alike.begin(), alike.end(),
                     [file](const std::string& each) { return name_of(each) == file; });
}

bool is_cudnn(std::string_view path) { return starts_with(name_of(path), "libcudnn"); }

preloaded place_of(std::string_view module) {
  if (module.empty() || is_cudnn(module)) return preloaded::no;
  // Only the program and the libraries that were preloaded can come before us, and those never move.
  for (const link_map* each = link_map_at(reinterpret_cast<const void*>(&place_of))->l_prev; each != nullptr;
       each = each->l_prev) {
    if (module == each->l_name) return preloaded::ahead;
  }
  const char* const list = detail::os::environment("LD_PRELOAD");
  const bool is_listed = list != nullptr && detail::contains(list, name_of(module));
  return is_listed || name_of(module) == "libconvguard_preload.so" ? preloaded::behind : preloaded::no;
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

bool uses_guarded_cudnn(const std::string& module, const char* name) {
  return leads_to_guarded_cudnn(module_scope(module).that_has(name), name);
}

binding bind_cudnn_for(const void* caller, const char* name) {
  const bool is_global = dlvsym(RTLD_NEXT, name, cudnn_9) != nullptr;
  const module_scope own(is_global ? "" : module_at(caller));
  const mapping code = is_global ? mapping{nullptr, everywhere} : mapping_at(caller);
  void* const scope = own.that_has(name);
  void* const next = preloaded_symbol(name);
  binding found{code.begin, code.end, next != nullptr ? next : dlvsym(scope, name, cudnn_9),
                leads_to_guarded_cudnn(scope, name)};
  // The caller may have come by way of a tail call, or rely on a library that it does not name.
  if (void* const library = found.function == nullptr ? loaded_module("libcudnn") : nullptr) {
    found.function = unreplaced_symbol(library, name);
    found.is_guarded_cudnn = leads_to_guarded_cudnn(library, name);
  }
  dlerror();
  return found;
}

}  // namespace convguard::preload

convguard::detail::linked_libraries convguard::detail::find_linked_libraries() {
  return {preload::loaded_module("libcudart"), preload::guarded_cudnn()};
}

inline namespace programs_cudnn {
namespace {

thread_local char restored_error[1024];  // NOLINT(modernize-avoid-c-arrays): it needs no destructor

}  // namespace

void cudnnGetLastErrorString(char* message, std::size_t size) {
  static constexpr char name[] = "cudnnGetLastErrorString";  // NOLINT(modernize-avoid-c-arrays)
  convguard::detail::cudnn_function<void(char*, std::size_t), name>{}(message, size);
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

void* convguard::detail::find_cudnn_function(const char* name) {
  using namespace convguard::preload;
  if (guarded_cudnn() == nullptr) return nullptr;
  void* const next = preloaded_symbol(name);
  return next != nullptr ? next : convguard::deviceless::unreplaced_symbol(guarded_cudnn(), name);
}
