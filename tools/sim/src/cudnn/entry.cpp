#include "cudnn/entry.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "loader/libraries.hpp"
#include "tables.hpp"

// Null unless the program has a leak checker.
extern "C" __attribute__((weak)) void __lsan_disable();
extern "C" __attribute__((weak)) void __lsan_enable();

namespace sim {

foreign_allocations::foreign_allocations() {
  if (__lsan_disable != nullptr) __lsan_disable();
}

foreign_allocations::~foreign_allocations() {
  if (__lsan_enable != nullptr) __lsan_enable();
}

void* find_real(const char* name) {
  void* const found = real_function(cudnn_library, name);
  if (found == nullptr) {
    std::fprintf(stderr, "convguard-sim: the program has loaded no cuDNN that has %s\n", name);
    std::abort();
  }
  return found;
}

void cudnn_call_state::begin() {
  w().current_call = info(which_).name;
  const auto injected = w().failures.strike(which_);
  const auto status = static_cast<cudnnStatus_t>(injected.status);
  const auto kind = info(which_).kind;
  const bool late =
      kind == call_kind::release || (kind == call_kind::launch && injected.at == moment::after_partial_write);
  expect(!injected || late, status, injected_reason);
  late_ = status;
}

cudnnStatus_t cudnn_call_state::fail(const cudnn_failure& failure) const {
  auto& reason = w().thread().cudnn_reason;
  std::snprintf(reason.data(), reason.size(), "%s", failure.reason.c_str());
  return failure.status;
}

// cuDNN has a runtime of its own, so the program's last error is not touched.
cudnnStatus_t cudnn_call_state::fail(cuda_failure failure) const {
  std::string reason = "CUDA error " + std::to_string(failure.status);
  for (const auto& known : runtime_statuses) {
    if (known.number == failure.status) reason = std::string{"CUDA reported "} + known.name;
  }
  if (which_ == call::cudnnCreate) {
    const bool started = failure.status != w().start_error() && failure.status != cudaErrorDevicesUnavailable;
    return fail({started ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_NOT_INITIALIZED, reason});
  }
  const bool bad_handle = failure.status == cudaErrorInvalidResourceHandle;
  return fail({bad_handle ? CUDNN_STATUS_BAD_PARAM : CUDNN_STATUS_EXECUTION_FAILED_CUDART, reason});
}

cudnn_handle& cudnn_call_state::use(cudnnHandle_t handle) {
  expect(handle != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the handle is null");
  auto& found = w().find(w().handles, handle, "handle");
  const auto me = std::this_thread::get_id();
  if (found.users != 0) w().report("concurrent-handle", "another thread is using the handle");
  // The lock would hide any overlap, so a call that follows another thread's lingers outside it.
  if (std::exchange(found.last_thread, me) == me) return found;
  ++found.users;
  forward([] {
    std::this_thread::sleep_for(std::chrono::microseconds{100});
    return CUDNN_STATUS_SUCCESS;
  });
  auto& again = w().find(w().handles, handle, "handle");
  --again.users;
  return again;
}

cudnn_handle& cudnn_call_state::use_here(cudnnHandle_t handle) {
  auto& found = use(handle);
  if (found.device != w().thread().device) {
    w().report("wrong-device", "the handle belongs to device " + std::to_string(found.device) +
                                   ", but device " + std::to_string(w().thread().device) + " is current");
    throw cudnn_failure{CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH, "the handle belongs to another device"};
  }
  return found;
}

SIM_EXPORT void cudnnGetLastErrorString(char* message, std::size_t size) {
  SIM_REAL(cudnnGetLastErrorString)(message, size);
  const locked_world w;
  auto& reason = w->thread().cudnn_reason;
  if (reason[0] != '\0' && message != nullptr) std::snprintf(message, size, "%s", reason.data());
  reason[0] = '\0';
}

}  // namespace sim
