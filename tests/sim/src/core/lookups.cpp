// What libraries fetch with dlsym, which a preloaded definition does not reach.
#include <dlfcn.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "core/unsimulated.hpp"
#include "core/world.hpp"
#include "deviceless/cublaslt_stand_in.hpp"
#include "deviceless/dlsym_hook.hpp"

namespace sim {

namespace {

// A CUDA runtime begins by fetching cuGetProcAddress from the driver. NVIDIA's own libraries each hold one,
// and plan without it. Any other runtime would fail every call, in a program that may not check.
void refuse_static_runtime(const void* caller) {
  Dl_info module{};
  if (dladdr(caller, &module) == 0 || module.dli_fname == nullptr) return;
  const std::string_view path = module.dli_fname;
  const std::string_view file = path.substr(path.rfind('/') + 1);
  for (const std::string_view nvidia : {"libcudart.", "libcudnn", "libcublas", "libnvrtc", "libnvJitLink"}) {
    if (file.substr(0, nvidia.size()) == nvidia) return;
  }
  end_unsimulated(std::string{path} +
                  " has a static CUDA runtime, which cannot be simulated; link it with the shared one "
                  "(nvcc -cudart shared, or CUDA::cudart in CMake)");
}

void* replace_symbol(const char* name, const void* caller) {
  if (std::string_view{name}.rfind("cuGetProcAddress", 0) == 0) refuse_static_runtime(caller);
  return convguard::deviceless::cublaslt_stand_in(name, caller);
}

// A machine without a working GPU is left as it is, so cuBLASLt does not start there.
__attribute__((constructor)) void hook_lookups() try {
  const machine setup = launch_options().setup;
  if (setup.driver == driver_state::ok && setup.devices > 0)
    convguard::deviceless::hook_dlsym(replace_symbol);
} catch (const std::invalid_argument&) {  // the first simulated call reports damaged options
}

}  // namespace

}  // namespace sim
