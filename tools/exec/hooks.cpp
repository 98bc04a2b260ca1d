// The functions that LD_PRELOAD puts in front of a program's, and that it gets from dlsym in their place.
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include <convguard/compat/drop_ins.hpp>

#include "caches.hpp"
#include "deviceless/dlsym_hook.hpp"
#include "explain.hpp"
#include "graph_api.hpp"
#include "libraries.hpp"
#include "outcome.hpp"
#include "parts.hpp"
#include "reserve.hpp"
#include "routing.hpp"

namespace convguard::preload {
namespace {

// What stands in for a function of cuDNN's.

std::atomic<bool> cudnn_is_in_use{false};

cudnnStatus_t create(cudnnHandle_t* handle) {
  cudnn_is_in_use = true;
  if (cudnnHandle_t ahead = handle != nullptr ? end_reserve() : nullptr)
    return *handle = ahead, CUDNN_STATUS_SUCCESS;
  // No check of the installation comes first: what works without us must work with us.
  const cudnnStatus_t status = cudnnCreate(handle);
  if (status == CUDNN_STATUS_SUCCESS)
    return end_reserve(), status;  // the thread may have had no context before
  empty_caches();
  return told(detail::create_handle(handle)) == CUDNN_STATUS_SUCCESS ? CUDNN_STATUS_SUCCESS : status;
}

cudnnStatus_t destroy(cudnnHandle_t handle) {
  detail::forget_handle(handle);
  return cudnnDestroy(handle);
}

/// A program asks for this text when a call has failed, whichever call that was.
const char* error_string(cudnnStatus_t status) {
  if (cudnn_is_in_use) explain_status(status, "a call of cuDNN's");
  return cudnnGetErrorString(status);
}

template <auto DropIn, class = decltype(DropIn)>
struct reporting;
template <auto DropIn, class... Parameters>
struct reporting<DropIn, cudnnStatus_t (*)(Parameters...)> {
  static cudnnStatus_t convolution(Parameters... arguments) { return told(DropIn(arguments...)); }
  /// Programs expect a query to be refused at times.
  template <const auto& Own>
  static cudnnStatus_t query(Parameters... arguments) {
    static const bool is_left_alone = is_turned_off("CONVGUARD_GUARD_QUERIES");
    if (is_left_alone) return Own(arguments...);
    const cudnnStatus_t status = DropIn(arguments...);
    return detail::is_refusal(status) ? status : told(status);
  }
};

// What goes around a function of the runtime's or the driver's.

enum class library { driver, runtime };
using flags = unsigned long long;

/// For an allocator that is fast, since this costs nothing unless it fails.
template <library Of, class Address, class... Rest>
int retrying(int (*own)(Address, std::size_t, Rest...), Address address, std::size_t bytes, Rest... rest) {
  int status = own(address, bytes, rest...);
  while (status == cudaErrorMemoryAllocation && yield_memory_for(bytes)) {
    // The runtime keeps a failure as its last error, and this one was on our account.
    if (void* const clear = Of == library::runtime
                                ? symbol_beside(reinterpret_cast<void*>(own), "cudaGetLastError")
                                : nullptr)
      reinterpret_cast<int (*)()>(clear)();
    status = own(address, bytes, rest...);
  }
  return status;
}

template <library Of, class Address, class... Rest>
int allocating(int (*own)(Address, std::size_t, Rest...), Address address, std::size_t bytes, Rest... rest) {
  set_memory_aside();
  const int status = retrying<Of>(own, address, bytes, rest...);
  if (status != cudaSuccess) return status;
  set_memory_aside();  // the thread may have had no context before
  yield_memory_if_short();
  return status;
}

void* in_place_of_entry_point(const char* name, void* found);

template <class... Rest>
int fetching(int (*own)(const char*, void**, Rest...), const char* name, void** function, Rest... rest) {
  const int status = own(name, function, rest...);
  if (status == cudaSuccess && *function != nullptr) *function = in_place_of_entry_point(name, *function);
  return status;
}

int measuring(int (*own)(std::size_t*, std::size_t*), std::size_t* free, std::size_t* total) {
  const int status = own(free, total);
  return status == cudaSuccess && set_memory_aside() ? own(free, total) : status;
}

}  // namespace

// clang-format off
#define QUERY(name) reporting<convguard##name>::query<cudnn##name>
#define LEGACY_HOOKS(CUDNN, Pass)                                                                                     \
  CUDNN(cudnnConvolution##Pass, 13, reporting<convguardConvolution##Pass>::convolution)                               \
  CUDNN(cudnnGetConvolution##Pass##WorkspaceSize, 7, QUERY(GetConvolution##Pass##WorkspaceSize))                      \
  CUDNN(cudnnGetConvolution##Pass##Algorithm_v7, 8, QUERY(GetConvolution##Pass##Algorithm_v7))                        \
  CUDNN(cudnnFindConvolution##Pass##Algorithm, 8, QUERY(FindConvolution##Pass##Algorithm))                            \
  CUDNN(cudnnFindConvolution##Pass##AlgorithmEx, 13, QUERY(FindConvolution##Pass##AlgorithmEx))

// Each with the number of its parameters, and what is called for it.
#define ALL_HOOKS(CUDNN, RUNTIME, OF_DRIVER)                                                                          \
  CUDNN(cudnnCreate, 1, create)                                                                                       \
  CUDNN(cudnnDestroy, 1, destroy)                                                                                     \
  CUDNN(cudnnGetErrorString, 1, error_string)                                                                         \
  CUDNN(cudnnGetLastErrorString, 2, cudnnGetLastErrorString)                                                          \
  CUDNN(cudnnBackendSetAttribute, 5, set_attribute)                                                                   \
  CUDNN(cudnnBackendGetAttribute, 6, get_attribute)                                                                   \
  CUDNN(cudnnBackendFinalize, 1, finalize)                                                                            \
  CUDNN(cudnnBackendDestroyDescriptor, 1, destroy_descriptor)                                                         \
  CUDNN(cudnnBackendExecute, 3, execute)                                                                              \
  CUDNN(cudnnConvolutionBiasActivationForward, 18, reporting<convguardConvolutionBiasActivationForward>::convolution) \
  LEGACY_HOOKS(CUDNN, Forward) LEGACY_HOOKS(CUDNN, BackwardData) LEGACY_HOOKS(CUDNN, BackwardFilter)                  \
  RUNTIME(cudaMalloc, 2, (allocating<library::runtime, void**>))                                                      \
  RUNTIME(cudaMallocAsync, 3, (retrying<library::runtime, void**, void*>))                                            \
  RUNTIME(cudaMallocAsync_ptsz, 3, (retrying<library::runtime, void**, void*>))                                       \
  RUNTIME(cudaMallocFromPoolAsync, 4, (retrying<library::runtime, void**, void*, void*>))                             \
  RUNTIME(cudaMallocFromPoolAsync_ptsz, 4, (retrying<library::runtime, void**, void*, void*>))                        \
  RUNTIME(cudaMemGetInfo, 2, measuring)                                                                               \
  RUNTIME(cudaGetDriverEntryPoint, 4, (fetching<flags, void*>))                                                       \
  RUNTIME(cudaGetDriverEntryPointByVersion, 5, (fetching<unsigned, flags, void*>))                                    \
  OF_DRIVER(cuMemAlloc_v2, 2, (allocating<library::driver, void**>))                                                  \
  OF_DRIVER(cuMemAllocAsync, 3, (retrying<library::driver, void**, void*>))                                           \
  OF_DRIVER(cuMemAllocFromPoolAsync, 4, (retrying<library::driver, void**, void*, void*>))                            \
  OF_DRIVER(cuMemCreate, 4, (allocating<library::driver, void*, const void*, flags>))                                 \
  OF_DRIVER(cuMemGetInfo_v2, 2, measuring)

#define DEFINE_CUDNN(name, count, guard)                                                                              \
  using hook_for_##name = cudnn_hook<guard>;                                                                          \
  CONVGUARD_EXPORT(name, hook_for_##name, count, bind_cudnn_for(caller, #name))
#define DEFINE_FOR_RUNTIME(name, count, major)                                                                        \
  CONVGUARD_EXPORT(convguard_##name##major, hook_for_##name, count, bind_cuda_for(caller, #name, "libcudart.so." #major)) \
  __asm__(".symver convguard_" #name #major ", " #name "@libcudart.so." #major);
#define DEFINE_RUNTIME(name, count, around)                                                                           \
  using hook_for_##name = cuda_hook<around, __COUNTER__>;                                                             \
  DEFINE_FOR_RUNTIME(name, count, 12) DEFINE_FOR_RUNTIME(name, count, 13)
#define DEFINE_DRIVER(name, count, around)                                                                            \
  using hook_for_##name = cuda_hook<around, __COUNTER__>;                                                             \
  CONVGUARD_EXPORT(name, hook_for_##name, count, bind_cuda_for(caller, #name, nullptr))
// clang-format on

ALL_HOOKS(DEFINE_CUDNN, DEFINE_RUNTIME, DEFINE_DRIVER)

namespace {

/// PyTorch's expandable segments allocate in this way.
void* in_place_of_entry_point(const char* name, void* found) {
  return std::strcmp(name, "cuMemCreate") == 0 ? hook_for_cuMemCreate::replace(nullptr, name, found) : found;
}

struct fetchable {
  const char* name;
  void* (*replace)(void* scope, const char* name, void* found);
};
#define LIST(name, count, function) fetchable{#name, hook_for_##name::replace},
constexpr std::array all_hooks{ALL_HOOKS(LIST, LIST, LIST)};

void* replace_symbol(void* scope, const char* name, const void* caller) try {
  if (name[0] != 'c' || name[1] != 'u') return nullptr;
  for (const fetchable& hook : all_hooks) {
    if (std::strcmp(hook.name, name) != 0) continue;
    // cuDNN finds its own parts in this way, and must get the real ones. So must we.
    const std::string asker = module_at(caller);
    if (is_cudnn(asker) || asker == module_at(reinterpret_cast<const void*>(&replace_symbol))) return nullptr;
    void* const found = symbol_past_us(scope, name, caller);
    return found != nullptr ? hook.replace(scope, name, found) : deviceless::no_symbol;
  }
  return nullptr;
} catch (const std::bad_alloc&) {
  return nullptr;
}

__attribute__((constructor)) void hook_lookups() { deviceless::hook_dlsym(replace_symbol, true); }

template <class Function>
Function* c_library(std::atomic<void*>& known, const char* name) {
  if (known == nullptr) known = deviceless::unreplaced_symbol(RTLD_NEXT, name);
  return reinterpret_cast<Function*>(known.load());
}

}  // namespace
}  // namespace convguard::preload

extern "C" __attribute__((visibility("default"))) void* dlopen(const char* name, int mode) noexcept {
  using namespace convguard::preload;
  static std::atomic<void*> own{nullptr};
  if (name != nullptr && std::strncmp(name, "libcudnn", 8) == 0 && (mode & RTLD_NOLOAD) == 0)
    before_opening(name, __builtin_return_address(0));
  // This has to compile to a jump, because the run path that counts is the caller's.
  return c_library<void*(const char*, int) noexcept>(own, "dlopen")(name, mode);
}

extern "C" __attribute__((visibility("default"))) int dlclose(void* library) noexcept {
  using namespace convguard::preload;
  static std::atomic<void*> own{nullptr};
  const int status = c_library<int(void*) noexcept>(own, "dlclose")(library);
  count_unloads();
  return status;
}

extern "C" __attribute__((visibility("default"))) void abort() noexcept {
  using namespace convguard::preload;
  static std::atomic<void*> own{nullptr};
  if (const char* const caller = cudnn_module_at(__builtin_return_address(0))) explain_abort(caller);
  c_library<void()>(own, "abort")();
  __builtin_trap();
}
