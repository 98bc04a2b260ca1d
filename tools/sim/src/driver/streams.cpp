// The driver's streams and events, which are the runtime's.
#include "core/queue.hpp"
#include "driver/entry.hpp"

namespace sim {

namespace {

// A stream or event knows its context, so only a default stream needs a current one.
template <class... Parameters, class... Arguments>
int on_object(const void* handle, cudaError_t (*function)(Parameters...), Arguments... arguments) {
  const bool is_default = handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
  return driver_call(is_default ? needs::context : needs::init, [&](world& w) {
    const bool was_bound = w.thread().has_context;
    const cudaError_t status = function(arguments...);
    w.thread().has_context = was_bound;
    return status;
  });
}

}  // namespace

SIM_DRIVER(cuStreamCreate)(cudaStream_t* made, unsigned flags) {
  return as_runtime(cudaStreamCreateWithFlags, made, flags);
}
SIM_DRIVER(cuStreamCreateWithPriority)(cudaStream_t* made, unsigned flags, int priority) {
  return as_runtime(cudaStreamCreateWithPriority, made, flags, priority);
}
SIM_DRIVER(cuStreamDestroy_v2)(cudaStream_t gone) { return on_object(gone, cudaStreamDestroy, gone); }
SIM_DRIVER(cuStreamSynchronize)(cudaStream_t on) { return on_object(on, cudaStreamSynchronize, on); }
SIM_DRIVER(cuStreamQuery)(cudaStream_t on) { return on_object(on, cudaStreamQuery, on); }
SIM_DRIVER(cuStreamWaitEvent)(cudaStream_t on, cudaEvent_t mark, unsigned flags) {
  return on_object(on, cudaStreamWaitEvent, on, mark, flags);
}
SIM_DRIVER(cuStreamGetFlags)(cudaStream_t on, unsigned* flags) {
  return on_object(on, cudaStreamGetFlags, on, flags);
}
SIM_DRIVER(cuStreamGetId)(cudaStream_t on, unsigned long long* id) {
  return on_object(on, cudaStreamGetId, on, id);
}
SIM_DRIVER(cuStreamGetPriority)(cudaStream_t on, int* priority) {
  return on_object(on, cudaStreamGetPriority, on, priority);
}
SIM_DRIVER(cuStreamIsCapturing)(cudaStream_t on, cudaStreamCaptureStatus* status) {
  return on_object(on, cudaStreamIsCapturing, on, status);
}

SIM_DRIVER(cuThreadExchangeStreamCaptureMode)(cudaStreamCaptureMode* mode) {
  return on_object(mode, cudaThreadExchangeStreamCaptureMode, mode);
}

SIM_DRIVER(cuStreamGetCtx)(cudaStream_t on, void** context) {
  return driver_call(on != nullptr ? needs::init : needs::context,
                     [&](world& w) { give(context, context_of(find_stream(w, on).device)); });
}

SIM_DRIVER(cuStreamGetCtx_v2)(cudaStream_t on, void** context, void** green_context) {
  if (green_context != nullptr) *green_context = nullptr;
  return convguard_sim_cuStreamGetCtx(on, context);
}

// XLA learns that work is done from such a callback alone, and never waits through CUDA. So it runs at once.
SIM_DRIVER(cuLaunchHostFunc)(cudaStream_t handle, cudaHostFn_t function, void* data) {
  if (const int status = on_object(handle, cudaLaunchHostFunc, handle, function, data)) return status;
  return driver_call(needs::init, [&](world& w) {
    if (const auto& on = find_stream(w, handle); !on.capturing) wait_for(w, on.reached);
  });
}

SIM_DRIVER(cuEventCreate)(cudaEvent_t* made, unsigned flags) {
  return as_runtime(cudaEventCreateWithFlags, made, flags);
}
SIM_DRIVER(cuEventDestroy_v2)(cudaEvent_t gone) { return on_object(gone, cudaEventDestroy, gone); }
SIM_DRIVER(cuEventRecord)(cudaEvent_t mark, cudaStream_t on) {
  return on_object(on, cudaEventRecord, mark, on);
}
SIM_DRIVER(cuEventQuery)(cudaEvent_t mark) { return on_object(mark, cudaEventQuery, mark); }
SIM_DRIVER(cuEventSynchronize)(cudaEvent_t mark) { return on_object(mark, cudaEventSynchronize, mark); }
SIM_DRIVER(cuEventElapsedTime)(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return on_object(start, cudaEventElapsedTime, milliseconds, start, stop);
}
SIM_DRIVER(cuEventElapsedTime_v2)(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return convguard_sim_cuEventElapsedTime(milliseconds, start, stop);
}

}  // namespace sim
