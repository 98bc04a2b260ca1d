#include "loader/static_runtimes.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>

#include "loader/growing_list.hpp"
#include "loader/libraries.hpp"
#include "loader/runtime_functions.hpp"

namespace sim {

namespace {

struct examined_module {
  std::size_t path_hash;
  std::uintptr_t base;
  int runtime_major;  ///< 0 unless it has a runtime that was redirected.
};
growing_list<examined_module> examined_modules;
std::atomic<unsigned long long> loads_examined{0};

std::size_t hash_of(std::string_view path) { return std::hash<std::string_view>{}(path); }

unsigned long long loads_so_far() {
  unsigned long long count = 0;
  const auto read = [](dl_phdr_info* first, std::size_t, void* result) {
    *static_cast<unsigned long long*>(result) = first->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

#if defined(__x86_64__)
// The pages stay writable, since another thread may be writing the same bytes.
bool write_jump(std::uintptr_t from, std::size_t room, const void* to) {
  std::array<unsigned char, 14> code{0xFF, 0x25};  // jmp *0(%rip), and then the address
  std::memcpy(&code[6], &to, sizeof to);
  const std::uintptr_t page = from - from % static_cast<std::uintptr_t>(getpagesize());
  if (room < code.size() || mprotect(reinterpret_cast<void*>(page), from + code.size() - page,
                                     PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
    return false;
  }
  std::memcpy(reinterpret_cast<void*>(from), code.data(), code.size());
  return true;
}
#else
bool write_jump(std::uintptr_t, std::size_t, const void*) { return false; }
#endif

// cudaRuntimeGetVersion would tell, but the module's constructors may not have run yet.
int major_by_names(const std::vector<function_symbol>& functions) {
  const auto has = [&](std::string_view name) {
    return std::any_of(functions.begin(), functions.end(),
                       [&](const auto& each) { return each.name == name; });
  };
  if (has("cudaGetDeviceProperties_v2")) return 12;
  return has("cudaGetDriverEntryPointByVersion") ? 13 : 11;
}

// That of CUDA 11 asks the real driver first. Its minor version is not known, so this gives the last.
int tell_cuda_11(int* version) {
  *version = 11080;
  return 0;
}

// Gives the runtime's major version, or 0 if the module has none that could be redirected.
int redirect(const loaded_module& module) {
  if (is_nvidia_library(module.path)) return 0;
  const auto functions = runtime_functions_in(module);
  // The handle is kept, because a module that was unloaded would come back unchanged.
  if (functions.empty() || (!module.path.empty() && handle_of(module.path) == nullptr)) return 0;
  const int major = major_by_names(functions);
  for (const function_symbol& function : functions) {
    void* simulated = is_runtime_function(function.name) ? own_function(function.name.c_str()) : nullptr;
    if (major == 11 && function.name == "cudaRuntimeGetVersion")
      simulated = reinterpret_cast<void*>(tell_cuda_11);
    if (simulated != nullptr && !write_jump(module.base + function.offset, function.bytes, simulated))
      return 0;
  }
  return major;
}

}  // namespace

void redirect_static_runtimes() {
  const auto loads = loads_so_far();
  if (loads == loads_examined) return;
  for (const auto& module : loaded_modules()) {
    const std::size_t hash = hash_of(module.path);
    const auto same = [&](const examined_module& known) {
      return known.path_hash == hash && known.base == module.base;
    };
    if (examined_modules.find(same) == nullptr) examined_modules.add({hash, module.base, redirect(module)});
  }
  loads_examined = loads;
}

bool has_redirected_runtime(const void* address) {
  const std::uintptr_t base = base_at(address);
  return examined_modules.find(
             [&](const auto& known) { return known.runtime_major != 0 && known.base == base; }) != nullptr;
}

int static_runtime_major() {
  const auto* const found = examined_modules.find([](const auto& known) { return known.runtime_major != 0; });
  return found != nullptr ? found->runtime_major : 0;
}

}  // namespace sim
