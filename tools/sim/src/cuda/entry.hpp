// What every call of the CUDA runtime does before and after its own job.
#pragma once

#include <new>

#include "core/world.hpp"

namespace sim {

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) throw cuda_failure{otherwise};
}

/// Counts the call, starts CUDA as far as it needs, and gives the status that it must report once done.
cudaError_t begin_cuda_call(world& w, call which);
/// Runs the user objects' destructors that are due, and makes a failure the thread's last error.
cudaError_t end_cuda_call(world& w, cudaError_t status);

template <class Body>
cudaError_t cuda_call(call which, Body body) noexcept {
  const locked_world w;
  try {
    const cudaError_t late = begin_cuda_call(*w, which);
    body(*w);
    return end_cuda_call(*w, late);
  } catch (const cuda_failure& failure) {
    return end_cuda_call(*w, failure.status);
  } catch (const std::bad_alloc&) {
    return end_cuda_call(*w, cudaErrorMemoryAllocation);
  }
}

/// A call that destroys `handle`. A forked child must leave alone what it inherited.
template <class Body>
cudaError_t cuda_release(call which, const void* handle, Body body) noexcept {
  const locked_world w;
  if (w->outlived(handle)) return cudaSuccess;
  w->current_call = info(which).name;
  if (handle != nullptr) w->check_not_inherited();
  return cuda_call(which, body);
}

}  // namespace sim
