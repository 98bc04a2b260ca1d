#include "loader/libraries.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "deviceless/dlsym_hook.hpp"

namespace sim {

namespace {

using convguard::deviceless::unreplaced_symbol;

// Never freed, and without a lock: the loader may call in at any time, even from a destructor.
struct used_copy {
  std::string path;
  const used_copy* earlier;
};
std::atomic<const used_copy*> used_copies{nullptr};

// What a lookup in the global scope finds behind the simulator comes first, as it would without the
// simulator.
std::string path_in_use(std::string_view name) {
  for (const used_copy* copy = used_copies; copy != nullptr; copy = copy->earlier) {
    if (library_name(copy->path) == name) return copy->path;
  }
  const char* const probe = name == cudnn_library     ? "cudnnCreate"
                            : name == runtime_library ? "cudaMalloc"
                                                      : "cublasCreate_v2";
  const auto global = path_at(dlsym(RTLD_NEXT, probe));
  if (library_name(global) == name) return std::string{global};
  for (const auto& module : loaded_modules()) {
    if (library_name(module.path) == name) return module.path;
  }
  return "";
}

void* handle_of(std::string_view path) {
  return path.empty() ? nullptr : dlopen(std::string{path}.c_str(), RTLD_LAZY | RTLD_NOLOAD);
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
  Dl_info module{};
  return dladdr(address, &module) != 0 && module.dli_fname != nullptr ? module.dli_fname : "";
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

void note_use(std::string_view path) {
  for (const used_copy* copy = used_copies; copy != nullptr; copy = copy->earlier) {
    if (library_name(copy->path) == library_name(path)) return;
  }
  auto* const copy = new used_copy{std::string{path}, used_copies};
  while (!used_copies.compare_exchange_weak(copy->earlier, copy)) {
  }
}

void* loaded_library(std::string_view name) { return handle_of(path_in_use(name)); }

int runtime_major() {
  // By the file's name alone. The callers hold the world's lock, and so must not wait for the loader's.
  const auto major_of = [](const std::string& path) {
    const auto suffix = path.rfind(".so.");
    const bool tells = library_name(path) == runtime_library && suffix != std::string::npos;
    return tells ? std::atoi(path.c_str() + suffix + 4) : 0;
  };
  for (const used_copy* copy = used_copies; copy != nullptr; copy = copy->earlier) {
    if (const int major = major_of(copy->path)) return major;
  }
  for (const auto& module : loaded_modules()) {
    if (const int major = major_of(module.path)) return major;
  }
  return CUDART_VERSION / 1000;
}

void* displaced_stub(std::string_view library, const char* function, const void* caller) {
  if (!path_in_use(library).empty()) return nullptr;
  if (void* const global = dlsym(RTLD_NEXT, function)) return global;
  void* const module = handle_of(path_at(caller));
  void* const local = module != nullptr ? unreplaced_symbol(module, function) : nullptr;
  return path_at(local) != own_path() ? local : nullptr;
}

void* own_function(const char* name) {
  void* const found = unreplaced_symbol(handle_of(own_path()), name);
  // A handle also reaches the library's dependencies.
  return path_at(found) == own_path() ? found : nullptr;
}

}  // namespace sim
