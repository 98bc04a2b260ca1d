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

/// On a thread of ours, with the CUDA context of the one that waits.
void ask_pytorch(void* context) {
  const auto find = [](const char* name) { return deviceless::unreplaced_symbol(RTLD_DEFAULT, name); };
  const auto is_running = reinterpret_cast<int (*)()>(find("Py_IsInitialized"));
  if (!is_loaded("libtorch_python") || is_running == nullptr || is_running() == 0) return;
  DRIVER(cuCtxSetCurrent)(context);
  const int state = reinterpret_cast<int (*)()>(find("PyGILState_Ensure"))();
  reinterpret_cast<int (*)(const char*, void*)>(find("PyRun_SimpleStringFlags"))(
      "__import__('torch').cuda.empty_cache()", nullptr);
  reinterpret_cast<void (*)(int)>(find("PyGILState_Release"))(state);
}

/// PyTorch makes a handle for each thread, and so one for the backward pass, when its cache is fullest. Only
/// its Python function is the same in every release. The thread that has Python's lock may be waiting for
/// this one, so another thread asks for it.
void empty_pytorchs_cache() {
  constexpr unsigned patience_ms = 3000;
  void* context = nullptr;
  if (DRIVER(cuCtxGetCurrent)(&context) == cudaSuccess)
    detail::os::finishes_within(patience_ms, ask_pytorch, context);
}

}  // namespace

bool empty_caches() noexcept try {
  const detail::relaxed_capture_scope relaxed;
  const std::size_t before = detail::query_memory().free;
  if (before >= detail::room_to_start) return false;
  empty_pytorchs_cache();
  trim_default_pool();
  return detail::query_memory().free > before;
} catch (const std::exception&) {  // the next try will tell what is wrong
  return false;
}

}  // namespace convguard::preload
