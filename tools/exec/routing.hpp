// How an exported function finds the one that its caller was meant to get. A process may hold two CUDA
// runtimes or two cuDNNs, and each caller keeps its own.
#pragma once

#include <cudnn.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <tuple>
#include <type_traits>

#include "libraries.hpp"
#include "outcome.hpp"

namespace convguard::preload {

/// Of one function, for each module that has called it.
class bindings {
 public:
  template <class Bind>
  binding of(const void* caller, Bind bind) {
    for (const std::atomic<const binding*>& entry : known_) {
      const binding* const b = entry.load(std::memory_order_acquire);
      if (b == nullptr) break;
      if (b->begin <= caller && caller < b->end && holds(b)) return *b;
    }
    return add(bind());
  }

 private:
  static bool holds(const binding* b) {
    return b != nullptr && b->unloads == unloads.load(std::memory_order_relaxed);
  }

  __attribute__((noinline)) binding add(const binding& found) {
    if (found.is_guarded_cudnn) watches_calls();
    if (found.function == nullptr || found.end == nullptr) return found;
    for (std::atomic<const binding*>& entry : known_) {
      if (holds(entry)) continue;
      entry = new binding(found);  // the old one may still be read; of two at once, one is found again
      break;
    }
    return found;
  }

  std::array<std::atomic<const binding*>, 32> known_{};
};

template <auto Guard, class = decltype(Guard)>
struct cudnn_hook;

/// `Guard` stands in for a function of the guarded cuDNN. Any other cuDNN gets the call as it is.
template <auto Guard, class Result, class... Parameters>
struct cudnn_hook<Guard, Result (*)(Parameters...)> {
  using result = Result;
  using parameters = std::tuple<Parameters...>;

  static Result call(const binding& to, Parameters... arguments) {
    if (to.is_guarded_cudnn) return Guard(arguments...);
    if (to.function != nullptr) return reinterpret_cast<Result (*)(Parameters...)>(to.function)(arguments...);
    if constexpr (std::is_same_v<Result, cudnnStatus_t>) return CUDNN_STATUS_NOT_INITIALIZED;
    return Result();
  }

  /// What dlsym is to give in place of what it has `found`.
  static void* replace(void* scope, const char* name, void* found) {
    if (!leads_to_guarded_cudnn(scope, name)) return found;
    watches_calls();
    return reinterpret_cast<void*>(Guard);
  }
};

template <auto Around, int Tag, class = decltype(Around)>
struct cuda_hook;

/// `Around` gets the caller's own function. `Tag` tells apart the hooks that share one.
template <auto Around, int Tag, class... Parameters>
struct cuda_hook<Around, Tag, int (*)(int (*)(Parameters...), Parameters...)> {
  using result = int;
  using parameters = std::tuple<Parameters...>;

  static int call(const binding& to, Parameters... arguments) {
    if (to.function == nullptr) return cudaErrorInsufficientDriver;
    return Around(reinterpret_cast<int (*)(Parameters...)>(to.function), arguments...);
  }

  /// Only one library's function can be wrapped, the first that is fetched.
  static void* replace(void* /*scope*/, const char* /*name*/, void* found) {
    static std::atomic<void*> wrapped{nullptr};
    if (void* first = nullptr; !wrapped.compare_exchange_strong(first, found) && first != found) return found;
    int (*const wrapper)(Parameters...) = [](Parameters... arguments) {
      return call({nullptr, nullptr, wrapped}, arguments...);
    };
    return reinterpret_cast<void*>(wrapper);
  }
};

}  // namespace convguard::preload

// clang-format off
#define CONVGUARD_EACH_1(M, H) M(H, 0)
#define CONVGUARD_EACH_2(M, H) CONVGUARD_EACH_1(M, H), M(H, 1)
#define CONVGUARD_EACH_3(M, H) CONVGUARD_EACH_2(M, H), M(H, 2)
#define CONVGUARD_EACH_4(M, H) CONVGUARD_EACH_3(M, H), M(H, 3)
#define CONVGUARD_EACH_5(M, H) CONVGUARD_EACH_4(M, H), M(H, 4)
#define CONVGUARD_EACH_6(M, H) CONVGUARD_EACH_5(M, H), M(H, 5)
#define CONVGUARD_EACH_7(M, H) CONVGUARD_EACH_6(M, H), M(H, 6)
#define CONVGUARD_EACH_8(M, H) CONVGUARD_EACH_7(M, H), M(H, 7)
#define CONVGUARD_EACH_13(M, H) CONVGUARD_EACH_8(M, H), M(H, 8), M(H, 9), M(H, 10), M(H, 11), M(H, 12)
#define CONVGUARD_EACH_18(M, H) CONVGUARD_EACH_13(M, H), M(H, 13), M(H, 14), M(H, 15), M(H, 16), M(H, 17)
// clang-format on
#define CONVGUARD_PARAMETER(Hook, i) std::tuple_element_t<i, Hook::parameters> argument_##i
#define CONVGUARD_ARGUMENT(Hook, i) argument_##i

/// Defines `symbol`, a function of `count` parameters, for `Hook`. `bind` finds what `caller` was meant to
/// get.
#define CONVGUARD_EXPORT(symbol, Hook, count, bind)                                                   \
  __attribute__((visibility("default")))                                                              \
  Hook::result exported_##symbol(CONVGUARD_EACH_##count(CONVGUARD_PARAMETER, Hook)) __asm__(#symbol); \
  Hook::result exported_##symbol(CONVGUARD_EACH_##count(CONVGUARD_PARAMETER, Hook)) {                 \
    static bindings known;                                                                            \
    const void* const caller = __builtin_return_address(0);                                           \
    return Hook::call(known.of(caller, [caller] { return bind; }),                                    \
                      CONVGUARD_EACH_##count(CONVGUARD_ARGUMENT, ));                                  \
  }
