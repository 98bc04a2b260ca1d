// A child inherits its parent's locks as they were, without the threads that held them. So if any thread was
// in the guard's slower code at the fork, the guard stands aside in that child.
#pragma once

#include <pthread.h>

#include <atomic>

namespace convguard::preload {

inline std::atomic<int> threads_inside{0};
inline std::atomic<bool> stands_aside{false};
/// It stands aside from the start in a program that the doctor runs, which must fail as it does alone.
inline std::atomic<bool> is_only_watching{false};

/// For all code that takes a lock, or that initialises a static object.
class may_lock {
 public:
  may_lock() noexcept { ++threads_inside; }
  may_lock(const may_lock&) = delete;
  may_lock& operator=(const may_lock&) = delete;
  ~may_lock() { --threads_inside; }
};

inline void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { stands_aside = stands_aside || threads_inside != 0; });
}

}  // namespace convguard::preload
