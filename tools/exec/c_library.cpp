// The functions of the C library that the preload stands in front of, and its start.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <cstdlib>
#include <cstring>

#include <convguard/detail/os/process.hpp>

#include "deviceless/dlsym_hook.hpp"
#include "ending.hpp"
#include "explain.hpp"
#include "fork_safety.hpp"
#include "hooks.hpp"
#include "parts.hpp"
#include "record.hpp"
#include "report_sink.hpp"
#include "routing.hpp"
#include "tally.hpp"

namespace convguard::preload {
namespace {

/// The definition that comes after ours. Another library's constructor may call it before ours has run.
template <class Function>
struct next_function {
  Function* get() {
    if (known == nullptr) known = deviceless::unreplaced_symbol(RTLD_NEXT, name);
    return reinterpret_cast<Function*>(known.load());
  }

  const char* name;
  std::atomic<void*> known{nullptr};
};

next_function<void*(const char*, int) noexcept> next_dlopen{"dlopen"};
next_function<int(void*) noexcept> next_dlclose{"dlclose"};
next_function<void()> next_abort{"abort"};
next_function<void(int)> next_exit{"_exit"};
next_function<void(const char*, const char*, unsigned, const char*)> next_assert_fail{"__assert_fail"};

__attribute__((constructor)) void start_guarding() {
  // Finding these takes the loader's lock, for which a process that is ending must not wait.
  next_abort.get(), next_exit.get(), next_assert_fail.get();
  note_stderr();
  stands_aside = is_only_watching = start_recording();
  watch_forks();
  pthread_atfork(nullptr, nullptr, forget_parent);
  deviceless::hook_dlsym(replace_symbol, true);
}

void before_opening_cudnn(const char* name, const void* caller) {
  const may_lock inside;
  if (std::strstr(name, "_ops_infer.so.8") != nullptr) note_cudnn_in_use(), note_other_release();
  before_opening(name, caller);
}

}  // namespace
}  // namespace convguard::preload

namespace preload = convguard::preload;

#pragma GCC visibility push(default)
extern "C" {

void* dlopen(const char* name, int mode) noexcept {
  if (name != nullptr && std::strncmp(name, "libcudnn", 8) == 0 && (mode & RTLD_NOLOAD) == 0 &&
      !preload::stands_aside)
    preload::before_opening_cudnn(name, __builtin_return_address(0));
  preload::record_opening(name, mode, __builtin_return_address(0));
  // This has to compile to a jump, because the run path that counts is the caller's.
  return preload::next_dlopen.get()(name, mode);
}

char* dlerror() noexcept {
  char* const words = convguard::deviceless::unreplaced_dlerror();
  preload::record_loader_error(words);
  return words;
}

int dlclose(void* library) noexcept {
  preload::record_closing(library);
  const int status = preload::next_dlclose.get()(library);
  const convguard::detail::os::no_cancellation_scope as_dlclose_is;
  preload::drop_unloaded_bindings();
  return status;
}

void abort() noexcept {
  if (!preload::is_only_watching) preload::explain_abort(__builtin_return_address(0));
  preload::conclude(preload::ending::abort);
  preload::next_abort.get()();
  __builtin_trap();
}

// NOLINTBEGIN(bugprone-reserved-identifier): the C library's names

/// A failed assertion calls the C library's own `abort`, and not ours.
void __assert_fail(const char* text, const char* file, unsigned line, const char* function) noexcept {
  preload::conclude(preload::ending::abort);
  preload::next_assert_fail.get()(text, file, line, function);
  __builtin_trap();
}

/// Python's forked workers end in this way.
void _exit(int status) {
  preload::conclude(preload::ending::immediate_exit, status);
  preload::next_exit.get()(status);
  __builtin_trap();
}

void _Exit(int status) noexcept { _exit(status); }

// NOLINTEND(bugprone-reserved-identifier)
}
#pragma GCC visibility pop
