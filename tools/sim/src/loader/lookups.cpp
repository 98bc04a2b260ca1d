// What programs fetch with dlsym from a library's own handle, which a preloaded definition does not reach.
#include <stdexcept>
#include <string_view>

#include "core/world.hpp"
#include "cupti/version.hpp"
#include "deviceless/cublaslt_stand_in.hpp"
#include "deviceless/dlsym_hook.hpp"
#include "loader/libraries.hpp"
#include "loader/static_runtimes.hpp"

namespace sim {

namespace {

bool has_working_gpu = false;

bool starts_with(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

void* simulated_function(const char* name) {
  // Not exported, since CUPTI must be loaded for it and fails by itself without a working GPU.
  if (std::string_view{name} == "cuptiGetVersion")
    return has_working_gpu ? reinterpret_cast<void*>(&tell_cupti_version) : nullptr;
  const bool may_be = is_runtime_function(name) || starts_with(name, "cudnn") || starts_with(name, "cublas");
  return may_be ? own_function(name) : nullptr;
}

void* replace_symbol(void* library, const char* name, const void* caller) {
  // Whoever opens a module looks into it before using it, as Python does with an extension.
  redirect_static_runtimes();
  // cuDNN looks up the driver's functions for each plan that it compiles, and finding the caller is slow.
  const bool may_be_ours =
      starts_with(name, "cudnn") || starts_with(name, "cublas") || starts_with(name, "cupti");
  if (!may_be_ours && !is_runtime_function(name)) return nullptr;
  // cuDNN finds its own parts in this way, and must get the real ones. A machine without a working GPU is
  // left as it is, so cuBLASLt does not start there.
  if (is_nvidia_library(path_at(caller)))
    return has_working_gpu ? convguard::deviceless::cublaslt_stand_in(library, name, caller) : nullptr;

  void* const simulated = simulated_function(name);
  if (simulated == nullptr) return nullptr;
  // Last, so that dlerror tells of this lookup. What the real library lacks stays missing.
  const auto real = path_at(convguard::deviceless::unreplaced_symbol(library, name));
  if (!is_nvidia_library(real)) return nullptr;
  note_use(real);
  return simulated;
}

__attribute__((constructor)) void hook_lookups() try {
  const machine setup = launch_options().setup;
  has_working_gpu = setup.driver == driver_state::ok && setup.devices > 0;
  redirect_static_runtimes();
  convguard::deviceless::hook_dlsym(replace_symbol);
} catch (const std::invalid_argument&) {  // the first simulated call reports damaged options
}

}  // namespace

}  // namespace sim
