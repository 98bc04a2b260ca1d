// What every call of the driver does before and after its own job. Most jobs are the simulated runtime's.
//
// cuda.h is not included, since it renames functions from release to release. The driver's statuses, streams,
// events and flags have the runtime's values, and a device address is passed as a pointer is.
#pragma once

#include <new>
#include <type_traits>

#include "cuda/entry.hpp"

/// Defines the function to which libcuda.so.1 passes `name`.
#define SIM_DRIVER(name) SIM_EXPORT int convguard_sim_##name

namespace sim {

enum class needs { nothing, init, context };

/// Keeps a call of the driver from touching the runtime's last error.
class driver_scope {
 public:
  explicit driver_scope(world& w) : me_{w.thread()}, before_{me_.last_error}, nested_{me_.in_driver} {
    me_.in_driver = true;
  }
  ~driver_scope() {
    me_.last_error = before_;
    me_.in_driver = nested_;
  }
  driver_scope(const driver_scope&) = delete;
  driver_scope& operator=(const driver_scope&) = delete;

 private:
  thread_state& me_;
  cudaError_t before_;
  bool nested_;
};

void begin_driver_call(world& w, const char* function, needs what);

/// `body` may return a status, or throw one.
template <class Body>
int driver_call(needs what, Body body, const char* function = __builtin_FUNCTION()) noexcept {
  const locked_world w;
  const driver_scope scope{*w};
  try {
    begin_driver_call(*w, function, what);
    if constexpr (std::is_void_v<decltype(body(*w))>) {
      body(*w);
      return cudaSuccess;
    } else {
      return body(*w);
    }
  } catch (const cuda_failure& failure) {
    return failure.status;
  } catch (const std::bad_alloc&) {
    return cudaErrorMemoryAllocation;
  }
}

/// A call that needs a current context, and is otherwise the same as one of the runtime's.
template <class... Parameters, class... Arguments>
int as_runtime(cudaError_t (*function)(Parameters...), Arguments... arguments) noexcept {
  return driver_call(needs::context, [&](world&) { return function(arguments...); });
}

/// Stores a result, unless its address is null.
template <class Result, class Value>
void give(Result* result, Value value) {
  require(result != nullptr);
  *result = value;
}

/// The handle of a device's primary context, which is the only kind here.
void* context_of(int ordinal);

}  // namespace sim
