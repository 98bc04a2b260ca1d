// The functions that LD_PRELOAD puts in front of a program's, and that it gets from dlsym in their place.
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include <convguard/compat/drop_ins.hpp>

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

cudnnStatus_t create(cudnnHandle_t* handle) {
  watches_calls();
  if (cudnnHandle_t ahead = handle != nullptr ? end_reserve() : nullptr)
    return *handle = ahead, CUDNN_STATUS_SUCCESS;
  // No check of the installation comes first: what works without us must work with us.
  const cudnnStatus_t status = cudnnCreate(handle);
  if (status == CUDNN_STATUS_SUCCESS) return note_start(), status;
  trim_default_pool();
  return told(detail::create_handle(handle)) == CUDNN_STATUS_SUCCESS ? CUDNN_STATUS_SUCCESS : status;
}

cudnnStatus_t destroy(cudnnHandle_t handle) {
  detail::forget_handle(handle);
  return cudnnDestroy(handle);
}

/// A program asks for this text when a call has failed, whichever call that was.
const char* error_string(cudnnStatus_t status) {
  explain_status(status, "a call of cuDNN's");
  return cudnnGetErrorString(status);
}

template <auto DropIn, class = decltype(DropIn)>
struct reporting;
template <auto DropIn, class... Parameters>
struct reporting<DropIn, cudnnStatus_t (*)(Parameters...)> {
  static cudnnStatus_t convolution(Parameters... arguments) { return told(DropIn(arguments...)); }
  /// Programs expect a query to be refused at times.
  static cudnnStatus_t query(Parameters... arguments) {
    const cudnnStatus_t status = DropIn(arguments...);
    return detail::is_refusal(status) ? status : told(status);
  }
};

// What goes around a function of the runtime's or the driver's.

template <class... Parameters>
int allocating(int (*own)(Parameters...), Parameters... arguments) {
  set_memory_aside();
  int status = own(arguments...);
  if (status == cudaErrorMemoryAllocation && yield_memory()) status = own(arguments...);
  if (status == cudaSuccess) set_memory_aside();  // the thread may have had no context before
  return status;
}

/// The runtime also keeps a failure as its last error, so it must not fail on our account.
int runtime_allocating(int (*own)(void**, std::size_t), void** data, std::size_t bytes) {
  set_memory_aside();
  yield_memory_for(bytes);
  const int status = own(data, bytes);
  if (status == cudaSuccess) set_memory_aside();
  return status;
}

int measuring(int (*own)(std::size_t*, std::size_t*), std::size_t* free, std::size_t* total) {
  const int status = own(free, total);
  return status == cudaSuccess && set_memory_aside() ? own(free, total) : status;
}

}  // namespace

// clang-format off
#define LEGACY_HOOKS(CUDNN, Pass)                                                                                     \
  CUDNN(cudnnConvolution##Pass, 13, reporting<convguardConvolution##Pass>::convolution)                               \
  CUDNN(cudnnGetConvolution##Pass##WorkspaceSize, 7, reporting<convguardGetConvolution##Pass##WorkspaceSize>::query)  \
  CUDNN(cudnnGetConvolution##Pass##Algorithm_v7, 8, reporting<convguardGetConvolution##Pass##Algorithm_v7>::query)    \
  CUDNN(cudnnFindConvolution##Pass##Algorithm, 8, reporting<convguardFindConvolution##Pass##Algorithm>::query)        \
  CUDNN(cudnnFindConvolution##Pass##AlgorithmEx, 13, reporting<convguardFindConvolution##Pass##AlgorithmEx>::query)

// Each with the number of its parameters, and what is called for it.
#define ALL_HOOKS(CUDNN, CUDA)                                                                                        \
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
  CUDA(cudaMalloc, 2, runtime_allocating)                                                                             \
  CUDA(cudaMemGetInfo, 2, measuring)                                                                                  \
  CUDA(cuMemAlloc_v2, 2, (allocating<void**, std::size_t>))                                                           \
  CUDA(cuMemCreate, 4, (allocating<void*, std::size_t, const void*, unsigned long long>))                             \
  CUDA(cuMemGetInfo_v2, 2, measuring)
// clang-format on

#define DEFINE_CUDNN(name, count, guard) CONVGUARD_EXPORT(name, count, cudnn_hook<guard>)
#define DEFINE_CUDA(name, count, around) CONVGUARD_EXPORT(name, count, cuda_hook<around, __COUNTER__>)
ALL_HOOKS(DEFINE_CUDNN, DEFINE_CUDA)

namespace {

struct fetchable {
  const char* name;
  void* (*replace)(void* scope, const char* name, void* found);
};
#define LIST(name, count, function) fetchable{#name, hook_for_##name::replace},
constexpr std::array all_hooks{ALL_HOOKS(LIST, LIST)};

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

extern "C" __attribute__((visibility("default"))) void* dlopen(const char* name, int flags) noexcept {
  using namespace convguard::preload;
  static std::atomic<void*> own{nullptr};
  if (name != nullptr && std::strncmp(name, "libcudnn", 8) == 0 && (flags & RTLD_NOLOAD) == 0)
    before_opening(name, __builtin_return_address(0));
  // This has to compile to a jump, because the run path that counts is the caller's.
  return c_library<void*(const char*, int) noexcept>(own, "dlopen")(name, flags);
}

extern "C" __attribute__((visibility("default"))) void abort() noexcept {
  using namespace convguard::preload;
  static std::atomic<void*> own{nullptr};
  if (const char* const caller = cudnn_module_at(__builtin_return_address(0))) explain_abort(caller);
  c_library<void()>(own, "abort")();
  __builtin_trap();
}
