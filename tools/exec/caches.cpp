#include "caches.hpp"

#include <convguard/detail/gpu/resources.hpp>
#include <convguard/detail/report/installation.hpp>

#include "driver.hpp"
#include "libraries.hpp"

namespace convguard::preload {
namespace {

/// That of cudaMallocAsync. Its memory counts as in use until the release has been waited for.
void trim_default_pool() {
  void* pool = nullptr;
  if (DRIVER(cuDeviceGetDefaultMemPool)(&pool, detail::current_device()) == cudaSuccess &&
      cudaDeviceSynchronize() == cudaSuccess)
    DRIVER(cuMemPoolTrimTo)(pool, std::size_t{0});
}

/// PyTorch makes a handle for each thread, and so one for the backward pass, when its cache is fullest. Only
/// its Python function is the same in every release.
void empty_pytorchs_cache() {
  const auto find = [](const char* name) { return deviceless::unreplaced_symbol(RTLD_DEFAULT, name); };
  const auto is_running = reinterpret_cast<int (*)()>(find("Py_IsInitialized"));
  if (!is_loaded("libtorch_python") || is_running == nullptr || is_running() == 0) return;
  const int state = reinterpret_cast<int (*)()>(find("PyGILState_Ensure"))();
  reinterpret_cast<int (*)(const char*, void*)>(find("PyRun_SimpleStringFlags"))(
      "__import__('torch').cuda.empty_cache()", nullptr);
  reinterpret_cast<void (*)(int)>(find("PyGILState_Release"))(state);
}

}  // namespace

void empty_caches() noexcept try {
  if (detail::query_memory().free >= detail::room_to_start) return;
  empty_pytorchs_cache();
  trim_default_pool();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next try will tell what is wrong
}

}  // namespace convguard::preload
