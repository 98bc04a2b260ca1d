// How an exported function finds the one that its caller was meant to get. A process may hold two cuDNNs, and
// each caller keeps its own.
#pragma once

#include <cudnn.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <tuple>
#include <type_traits>

#include "ending.hpp"
#include "fork_safety.hpp"
#include "libraries.hpp"
#include "outcome.hpp"
#include "record.hpp"
#include "tally.hpp"

namespace convguard::preload {

/// A binding that is kept. It is never freed, since another thread may be reading it.
struct kept_binding : binding {
  std::atomic<bool> is_gone{false};
  kept_binding* older = nullptr;
};
inline std::atomic<kept_binding*> newest_binding{nullptr};

/// After a module may have been unloaded, since another can take its addresses. It takes no lock.
inline void drop_unloaded_bindings() noexcept {
  const int error = errno;
  for (kept_binding* b = newest_binding; b != nullptr; b = b->older) {
    if (b->begin != nullptr && !b->is_gone && msync(const_cast<char*>(b->begin), 1, MS_ASYNC) != 0)
      b->is_gone = true;
  }
  errno = error;
}

/// Of one function, for each module that has called it.
class bindings {
 public:
  template <class Bind>
  binding of(const void* caller, Bind bind) {
    for (const std::atomic<const kept_binding*>& entry : known_) {
      const kept_binding* const b = entry.load(std::memory_order_acquire);
      if (b == nullptr) break;
      if (b->begin <= caller && caller < b->end && !b->is_gone.load(std::memory_order_relaxed)) return *b;
    }
    const may_lock inside;
    const int error = errno;
    const binding found = bind();
    keep(found);
    errno = error;
    return found;
  }

 private:
  __attribute__((noinline)) void keep(const binding& found) {
    if (found.is_guarded_cudnn && !stands_aside) watches_calls();
    if (found.function == nullptr || found.end == nullptr) return;
    for (std::atomic<const kept_binding*>& entry : known_) {
      if (const kept_binding* const b = entry; b != nullptr && !b->is_gone) continue;
      auto* const added = new kept_binding{found};
      while (!newest_binding.compare_exchange_weak(added->older, added)) continue;
      entry = added;  // of two at once, one is found again
      return;
    }
  }

  std::array<std::atomic<const kept_binding*>, 32> known_{};
};

template <auto Guard, const auto& Own, bool Launches, class = decltype(Guard)>
struct cudnn_hook;

/// `Guard` stands in for `Own`, a function of the guarded cuDNN. Any other cuDNN gets the call as it is.
template <auto Guard, const auto& Own, bool Launches, class Result, class... Parameters>
struct cudnn_hook<Guard, Own, Launches, Result (*)(Parameters...)> {
  using result = Result;
  using parameters = std::tuple<Parameters...>;

  static Result call(const binding& to, Parameters... arguments) {
    if (to.is_guarded_cudnn) return guarded(arguments...);
    if constexpr (Launches) note_cudnn_in_use(), count_convolution(), count_beyond(beyond::other_cudnn);
    if (to.function != nullptr) return reinterpret_cast<Result (*)(Parameters...)>(to.function)(arguments...);
    if constexpr (std::is_same_v<Result, cudnnStatus_t>) return CUDNN_STATUS_NOT_INITIALIZED;
    return Result();
  }

  static Result guarded(Parameters... arguments) {
    if (!stands_aside.load(std::memory_order_relaxed)) return Guard(arguments...);
    if constexpr (is_recorded) {
      if (is_only_watching) return recorded(Own(arguments...));
    }
    return Own(arguments...);
  }

  /// What a program gets from dlsym for `function`, of a cuDNN that is not guarded. Null leaves it alone.
  static void* watcher_of([[maybe_unused]] void* function) {
    if constexpr (is_recorded) {
      static std::atomic<void*> watched{nullptr};
      Result (*const watcher)(Parameters...) = [](Parameters... arguments) {
        return recorded(reinterpret_cast<Result (*)(Parameters...)>(watched.load())(arguments...));
      };
      if (void* first = nullptr;
          function != nullptr && (watched.compare_exchange_strong(first, function) || first == function))
        return reinterpret_cast<void*>(watcher);
    }
    return nullptr;
  }

 private:
  /// These have had the same parameters since cuDNN 7.
  static constexpr bool is_recorded = Launches || std::is_same_v<parameters, std::tuple<cudnnHandle_t*>>;

  static cudnnStatus_t recorded(cudnnStatus_t status) {
    record_call(Own.name, status);
    return status;
  }
};

}  // namespace convguard::preload

/// Defines cuDNN's function `name`, of `count` parameters, for `Hook`. The version is not the symbol's
/// default, so only a module that was linked with cuDNN 9 binds to it.
#define CONVGUARD_EXPORT(name, Hook, count)                                                 \
  extern "C" __attribute__((visibility("default")))                                         \
  Hook::result convguard_hook_##name(CONVGUARD_EACH_##count(CONVGUARD_PARAMETER, Hook)) {   \
    static bindings known;                                                                  \
    const void* const caller = __builtin_return_address(0);                                 \
    return Hook::call(known.of(caller, [caller] { return bind_cudnn_for(caller, #name); }), \
                      CONVGUARD_EACH_##count(CONVGUARD_ARGUMENT, ));                        \
  }                                                                                         \
  __asm__(".symver convguard_hook_" #name ", " #name "@libcudnn.so.9");
