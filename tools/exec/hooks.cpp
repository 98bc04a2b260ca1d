// The functions of cuDNN that LD_PRELOAD puts in front of a program's, and that it gets from dlsym in their
// place.
#include "hooks.hpp"

#include <dlfcn.h>

#include <array>
#include <cstring>

#include "deviceless/dlsym_hook.hpp"
#include "graph_api.hpp"
#include "legacy_api.hpp"
#include "libraries.hpp"
#include "routing.hpp"

namespace convguard::preload {

// clang-format off
#define QUERY(HOOK, name, count) HOOK(cudnn##name, count, legacy<convguard##name>::query<cudnn##name>, false)
#define SETTER(HOOK, name, count) HOOK(cudnnSet##name, count, descriptor_call<cudnnSet##name>::set, false)
#define LEGACY_HOOKS(HOOK, Pass)                                                                                      \
  HOOK(cudnnConvolution##Pass, 13, legacy<convguardConvolution##Pass>::convolution, true)                             \
  QUERY(HOOK, GetConvolution##Pass##WorkspaceSize, 7) QUERY(HOOK, GetConvolution##Pass##Algorithm_v7, 8)              \
  QUERY(HOOK, FindConvolution##Pass##Algorithm, 8) QUERY(HOOK, FindConvolution##Pass##AlgorithmEx, 13)

// Each with the number of its parameters, what is called for it, and whether it launches a convolution.
#define ALL_HOOKS(HOOK)                                                                                               \
  HOOK(cudnnCreate, 1, create, false)                                                                                 \
  HOOK(cudnnDestroy, 1, destroy, false)                                                                               \
  HOOK(cudnnGetErrorString, 1, error_string, false)                                                                   \
  HOOK(cudnnGetLastErrorString, 2, cudnnGetLastErrorString, false)                                                    \
  HOOK(cudnnBackendSetAttribute, 5, set_attribute, false)                                                             \
  HOOK(cudnnBackendGetAttribute, 6, get_attribute, false)                                                             \
  HOOK(cudnnBackendFinalize, 1, finalize, false)                                                                      \
  HOOK(cudnnBackendDestroyDescriptor, 1, destroy_descriptor, false)                                                   \
  HOOK(cudnnBackendExecute, 3, execute, true)                                                                         \
  HOOK(cudnnConvolutionBiasActivationForward, 18, legacy<convguardConvolutionBiasActivationForward>::convolution, true) \
  LEGACY_HOOKS(HOOK, Forward) LEGACY_HOOKS(HOOK, BackwardData) LEGACY_HOOKS(HOOK, BackwardFilter)                     \
  SETTER(HOOK, Tensor4dDescriptor, 7) SETTER(HOOK, Tensor4dDescriptorEx, 10) SETTER(HOOK, TensorNdDescriptor, 5)      \
  SETTER(HOOK, TensorNdDescriptorEx, 5) SETTER(HOOK, Filter4dDescriptor, 7) SETTER(HOOK, FilterNdDescriptor, 5)       \
  SETTER(HOOK, Convolution2dDescriptor, 9) SETTER(HOOK, ConvolutionNdDescriptor, 7)                                   \
  SETTER(HOOK, ConvolutionGroupCount, 2) SETTER(HOOK, ConvolutionMathType, 2) SETTER(HOOK, ActivationDescriptor, 4)

#define DEFINE(name, count, guard, launches)                                                                          \
  using hook_for_##name = cudnn_hook<guard, name, launches>;                                                          \
  CONVGUARD_EXPORT(name, hook_for_##name, count)
#define FIND(name, count, guard, launches)                                                                            \
  if (std::strcmp(wanted, #name) == 0) return {reinterpret_cast<void*>(hook_for_##name::guarded), hook_for_##name::watcher_of};
// clang-format on

ALL_HOOKS(DEFINE)

namespace {

struct hook {
  void* guard = nullptr;
  void* (*watcher_of)(void* function) = nullptr;
};

hook hook_named(const char* wanted) {
  ALL_HOOKS(FIND)
  return {};
}

}  // namespace

void* replace_symbol(void* scope, const char* name, const void* caller) try {
  if (name[0] != 'c' || name[1] != 'u' || (stands_aside && !is_only_watching)) return nullptr;
  if (void* const allocator =
          scope != RTLD_NEXT && !stands_aside ? in_place_of_allocator(name, caller) : nullptr)
    return deviceless::unreplaced_symbol(scope, name) != nullptr ? allocator : nullptr;
  const auto [guard, watcher_of] = hook_named(name);
  if (guard == nullptr) return nullptr;
  // cuDNN finds its own parts in this way, and must get the real ones. So must we, and a preloaded library
  // that we call. One that comes ahead of us, such as a tracer, passes its calls on to us.
  const std::string asker = module_at(caller);
  const preloaded place = place_of(asker);
  if (is_cudnn(asker) || place == preloaded::behind ||
      (scope == RTLD_NEXT && place == preloaded::no && !asker.empty()))
    return nullptr;
  // Asked by us, the default scope would lack the asker's own libraries.
  const bool is_guarded = leads_to_guarded_cudnn(scope == RTLD_DEFAULT ? RTLD_NEXT : scope, name) ||
                          (scope == RTLD_DEFAULT && uses_guarded_cudnn(asker, name));
  if (!is_guarded)
    return scope != RTLD_NEXT && scope != RTLD_DEFAULT
               ? watcher_of(deviceless::unreplaced_symbol(scope, name))
               : nullptr;
  if (!stands_aside) watches_calls();
  return guard;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace convguard::preload
