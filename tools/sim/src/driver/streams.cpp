// The driver's streams, events and user objects, which are the runtime's.
#include "core/queue.hpp"
#include "cuda/graphs.hpp"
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

template <class... Parameters, class... Arguments>
int without_context(cudaError_t (*function)(Parameters...), Arguments... arguments) {
  return driver_call(needs::init, [&](world&) { return function(arguments...); });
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

SIM_DRIVER(cuStreamGetCaptureInfo_v2)
(cudaStream_t on, cudaStreamCaptureStatus* status, unsigned long long* id, cudaGraph_t* open_graph,
 const cudaGraphNode_t** dependencies, std::size_t* count) {
  return on_object(on, get_capture_info, on, status, id, open_graph, dependencies, count);
}
SIM_DRIVER(cuStreamGetCaptureInfo)(cudaStream_t on, cudaStreamCaptureStatus* status, unsigned long long* id) {
  return convguard_sim_cuStreamGetCaptureInfo_v2(on, status, id, nullptr, nullptr, nullptr);
}
SIM_DRIVER(cuStreamGetCaptureInfo_v3)
(cudaStream_t on, cudaStreamCaptureStatus* status, unsigned long long* id, cudaGraph_t* open_graph,
 const cudaGraphNode_t** dependencies, const void** /*edges*/, std::size_t* count) {
  return convguard_sim_cuStreamGetCaptureInfo_v2(on, status, id, open_graph, dependencies, count);
}

SIM_DRIVER(cuUserObjectCreate)
(cudaUserObject_t* made, void* data, cudaHostFn_t destroy, unsigned count, unsigned flags) {
  return without_context(cudaUserObjectCreate, made, data, destroy, count, flags);
}
SIM_DRIVER(cuUserObjectRetain)(cudaUserObject_t object, unsigned count) {
  return without_context(cudaUserObjectRetain, object, count);
}
SIM_DRIVER(cuUserObjectRelease)(cudaUserObject_t object, unsigned count) {
  return without_context(cudaUserObjectRelease, object, count);
}
SIM_DRIVER(cuGraphRetainUserObject)
(cudaGraph_t holder, cudaUserObject_t object, unsigned count, unsigned flags) {
  return without_context(cudaGraphRetainUserObject, holder, object, count, flags);
}
SIM_DRIVER(cuGraphReleaseUserObject)(cudaGraph_t holder, cudaUserObject_t object, unsigned count) {
  return without_context(cudaGraphReleaseUserObject, holder, object, count);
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
