#include "cuda/entry.hpp"

#include <algorithm>
#include <array>

#include "core/user_objects.hpp"

namespace sim {

namespace {

// The errors after which, by CUDA's documentation, the process must be started again.
bool is_sticky(int status) {
  constexpr std::array codes{226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  return std::find(codes.begin(), codes.end(), status) != codes.end();
}

cudaError_t read_last_error(call which, bool clear) {
  const locked_world w;
  if (const auto injected = w->failures.strike(which)) return static_cast<cudaError_t>(injected.status);
  if (const auto error = w->start_error(); error != cudaSuccess) return error;
  auto& last = w->thread().last_error;
  const cudaError_t error = w->sticky != cudaSuccess ? w->sticky : last;
  if (clear) last = cudaSuccess;
  return error;
}

}  // namespace

cudaError_t begin_cuda_call(world& w, call which) {
  const auto kind = info(which).kind;
  w.current_call = info(which).name;
  if (w.thread().in_host_function) {
    w.refuse("call-in-host-function", "a host function or a user object's destructor may not call CUDA",
             cudaErrorNotPermitted);
  }
  const auto injected = static_cast<cudaError_t>(w.failures.strike(which).status);
  if (is_sticky(injected)) w.sticky = injected;

  if (kind == call_kind::release || kind == call_kind::wait) {
    w.start();
    if (kind == call_kind::wait) w.enter_context(w.thread().device);
    return injected != cudaSuccess ? injected : w.sticky;
  }
  require(injected == cudaSuccess, injected);
  if (kind != call_kind::inquiry) w.start();
  if (kind != call_kind::inquiry && kind != call_kind::host) {
    w.throw_if_sticky();
    w.enter_context(w.thread().device);
  }
  return cudaSuccess;
}

cudaError_t end_cuda_call(world& w, cudaError_t status) {
  run_due_destructors(w);
  if (status != cudaSuccess && status != cudaErrorNotReady) w.thread().last_error = status;
  return status;
}

SIM_EXPORT cudaError_t cudaGetLastError() { return read_last_error(call::cudaGetLastError, true); }
SIM_EXPORT cudaError_t cudaPeekAtLastError() { return read_last_error(call::cudaPeekAtLastError, false); }

}  // namespace sim
