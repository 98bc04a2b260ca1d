#include "loader/libraries.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "deviceless/dlsym_hook.hpp"
#include "loader/growing_list.hpp"
#include "loader/segment.hpp"
#include "loader/static_runtimes.hpp"

namespace sim {

namespace {

using convguard::deviceless::unreplaced_symbol;

growing_list<std::string> used_copies;

const std::string* used_copy(std::string_view name) {
  return used_copies.find([&](const std::string& path) { return library_name(path) == name; });
}

// The copy that the program first fetched from, or else the one in the global scope, or else the first
// loaded.
std::string path_in_use(std::string_view name, const char* function) {
  if (const auto* const used = used_copy(name)) return *used;
  const auto global = path_at(dlsym(RTLD_NEXT, function));
  if (library_name(global) == name) return std::string{global};
  for (const auto& module : loaded_modules()) {
    if (library_name(module.path) == name) return module.path;
  }
  return "";
}

std::string_view own_path() { return path_at(reinterpret_cast<const void*>(&own_path)); }

}  // namespace

std::vector<loaded_module> loaded_modules() {
  std::vector<loaded_module> all;
  const auto add = [](dl_phdr_info* module, std::size_t, void* list) {
    static_cast<std::vector<loaded_module>*>(list)->push_back({module->dlpi_name, module->dlpi_addr});
    return 0;
  };
  dl_iterate_phdr(add, &all);
  return all;
}

std::string_view path_at(const void* address) {
  const auto found = segment_at(address);
  return found.end != nullptr && *found.module == '\0' ? program_invocation_name : found.module;
}

std::uintptr_t base_at(const void* address) {
  Dl_info module{};
  void* map = nullptr;
  const bool found = dladdr1(address, &module, &map, RTLD_DL_LINKMAP) != 0;
  return found ? static_cast<const link_map*>(map)->l_addr : ~std::uintptr_t{0};
}

std::string_view library_name(std::string_view path) {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return file.substr(0, file.find_first_of(".-"));
}

bool is_nvidia_library(std::string_view path) {
  constexpr std::array<std::string_view, 12> prefixes{
      "libcudart",   "libcudnn", "libcublas", "libcufft", "libcurand",    "libcusolver",
      "libcusparse", "libcupti", "libnccl",   "libnvrtc", "libnvJitLink", "libnvshmem"};
  const auto name = library_name(path);
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](auto prefix) { return name.substr(0, prefix.size()) == prefix; });
}

bool is_runtime_function(std::string_view name) {
  return name.rfind("cuda", 0) == 0 || name.rfind("__cuda", 0) == 0;
}

void note_use(std::string_view path) {
  if (used_copy(library_name(path)) == nullptr) used_copies.add(std::string{path});
}

void* handle_of(std::string_view path) {
  return path.empty() ? nullptr : dlopen(std::string{path}.c_str(), RTLD_LAZY | RTLD_NOLOAD);
}

void* real_function(std::string_view library, const char* name) {
  void* const handle = handle_of(path_in_use(library, name));
  return handle != nullptr ? unreplaced_symbol(handle, name) : nullptr;
}

int loaded_major(std::string_view library) {
  // By the file's name alone. The callers hold the world's lock, and so must not wait for the loader's.
  const auto major_of = [&](const std::string& path) {
    const auto suffix = path.rfind(".so.");
    const bool tells = library_name(path) == library && suffix != std::string::npos;
    return tells ? std::atoi(path.c_str() + suffix + 4) : 0;
  };
  if (const auto* const used = used_copy(library)) {
    if (const int major = major_of(*used)) return major;
  }
  for (const auto& module : loaded_modules()) {
    if (const int major = major_of(module.path)) return major;
  }
  return 0;
}

int runtime_major() {
  if (const int shared = loaded_major(runtime_library)) return shared;
  const int linked_in = static_runtime_major();
  return linked_in != 0 ? linked_in : CUDART_VERSION / 1000;
}

void* own_function(const char* name) {
  void* const found = unreplaced_symbol(handle_of(own_path()), name);
  // A handle also reaches the library's dependencies.
  return path_at(found) == own_path() ? found : nullptr;
}

}  // namespace sim
