// Streams and events.
#include "core/queue.hpp"
#include "cuda/entry.hpp"

namespace sim {

namespace {

cudaError_t create_stream(call which, cudaStream_t* handle, unsigned flags) {
  return cuda_call(which, [&](world& w) {
    require(handle != nullptr && flags <= cudaStreamNonBlocking);
    const object_id id = new_id();
    w.streams[id] = {id, w.thread().device, stream::role::created, flags != cudaStreamNonBlocking, 0, {}, {}};
    *handle = as_handle<cudaStream_t>(id);
  });
}

cudaError_t create_event(call which, cudaEvent_t* handle, unsigned flags) {
  return cuda_call(which, [&](world& w) {
    require(handle != nullptr);
    const object_id id = new_id();
    w.events[id].device = w.thread().device;
    w.events[id].timed = (flags & cudaEventDisableTiming) == 0;
    *handle = as_handle<cudaEvent_t>(id);
  });
}

cudaError_t record_event(call which, cudaEvent_t handle, cudaStream_t stream_handle) {
  return cuda_call(which, [&](world& w) {
    auto& mark = w.find(w.events, handle, "event");
    auto& on = find_stream(w, stream_handle);
    if (mark.device != on.device) {
      w.refuse("wrong-device", "the event and the stream are on different devices",
               cudaErrorInvalidResourceHandle);
    }
    if (on.capturing) {
      require(!on.capturing->invalid, cudaErrorStreamCaptureInvalidated);
    } else {
      advance(w, on);
    }
    mark.point = on.capturing ? on.capturing->branches[on.id] : on.reached;
    mark.recorded = true;
    mark.captured = on.capturing != nullptr;
    mark.captured_in = on.capturing;
  });
}

// Where the host must get to, to have waited for a stream or an event.
const timeline& end_of(world& w, cudaStream_t handle) {
  auto& on = find_stream(w, handle);
  if (on.capturing) invalidate(*on.capturing, cudaErrorStreamCaptureUnsupported);
  forbid_during_capture(w);
  if (on.kind == stream::role::legacy) join_implicit(w, on);
  return on.reached;
}

const timeline& end_of(world& w, cudaEvent_t handle) {
  const auto& mark = w.find(w.events, handle, "event");
  if (const auto open = mark.captured_in.lock()) invalidate(*open, cudaErrorCapturedEvent);
  require(!mark.captured);
  forbid_during_capture(w);
  return mark.point;
}

template <class Handle>
cudaError_t synchronize(call which, Handle handle) {
  return cuda_call(which, [&](world& w) {
    wait_for(w, end_of(w, handle));
    w.throw_if_sticky();
  });
}

// Pending work is "not ready" once and done by the next query, so a loop that polls ends.
template <class Handle>
cudaError_t query(call which, Handle handle) {
  return cuda_call(which, [&](world& w) {
    const auto& point = end_of(w, handle);
    require(!run_until(w, point), cudaErrorNotReady);
    w.host.include(point);
  });
}

void wait_in_capture(world& w, stream& on, const event& mark) {
  const auto open = mark.captured_in.lock();
  if (on.capturing && on.capturing != open) {
    invalidate(*on.capturing, open ? cudaErrorStreamCaptureMerge : cudaErrorStreamCaptureIsolation);
  }
  require(open != nullptr);
  if (on.id == w.device_at(on.device).legacy_stream) invalidate(*open, cudaErrorStreamCaptureImplicit);
  on.capturing = open;
  open->branches[on.id].include(mark.point);
}

}  // namespace

SIM_EXPORT cudaError_t cudaStreamCreate(cudaStream_t* handle) {
  return create_stream(call::cudaStreamCreate, handle, cudaStreamDefault);
}

SIM_EXPORT cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return create_stream(call::cudaStreamCreateWithFlags, handle, flags);
}

SIM_EXPORT cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned flags, int) {
  return create_stream(call::cudaStreamCreateWithPriority, handle, flags);
}

SIM_EXPORT cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return cuda_call(call::cudaDeviceGetStreamPriorityRange, [&](world&) {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = 0;
  });
}

SIM_EXPORT cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return cuda_release(call::cudaStreamDestroy, handle, [&](world& w) {
    auto& gone = w.find(w.streams, handle, "stream");
    if (const auto open = gone.capturing; open && open->origin == gone.id) abandon_capture(w, open);
    // Its work goes on, and whatever would have waited for it still does.
    auto& on = w.device_at(gone.device);
    auto& left = gone.blocking ? on.left_by_blocking : on.left_by_others;
    left.include(gone.reached);
    left.forget(w.host);
    w.streams.erase(address_of(handle));
  });
}

SIM_EXPORT cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return synchronize(call::cudaStreamSynchronize, handle);
}
SIM_EXPORT cudaError_t cudaStreamQuery(cudaStream_t handle) { return query(call::cudaStreamQuery, handle); }

SIM_EXPORT cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event_handle, unsigned) {
  return cuda_call(call::cudaStreamWaitEvent, [&](world& w) {
    auto& on = find_stream(w, handle);
    const auto& mark = w.find(w.events, event_handle, "event");
    if (!mark.recorded) return;
    if (on.capturing || mark.captured) return wait_in_capture(w, on, mark);
    join_implicit(w, on);
    on.reached.include(mark.point);
  });
}

SIM_EXPORT cudaError_t cudaStreamGetFlags(cudaStream_t handle, unsigned* flags) {
  return cuda_call(call::cudaStreamGetFlags, [&](world& w) {
    require(flags != nullptr);
    *flags = find_stream(w, handle).blocking ? cudaStreamDefault : cudaStreamNonBlocking;
  });
}

SIM_EXPORT cudaError_t cudaStreamGetPriority(cudaStream_t handle, int* priority) {
  return cuda_call(call::cudaStreamGetPriority, [&](world& w) {
    require(priority != nullptr);
    find_stream(w, handle);
    *priority = 0;
  });
}

SIM_EXPORT cudaError_t cudaStreamGetId(cudaStream_t handle, unsigned long long* id) {
  return cuda_call(call::cudaStreamGetId, [&](world& w) {
    require(id != nullptr);
    *id = find_stream(w, handle).id;
  });
}

SIM_EXPORT cudaError_t cudaStreamGetDevice(cudaStream_t handle, int* device) {
  return cuda_call(call::cudaStreamGetDevice, [&](world& w) {
    require(device != nullptr);
    *device = find_stream(w, handle).device;
  });
}

SIM_EXPORT cudaError_t cudaLaunchHostFunc(cudaStream_t handle, cudaHostFn_t function, void* data) {
  return cuda_call(call::cudaLaunchHostFunc, [&](world& w) {
    require(function != nullptr);
    const auto run = [&w, function, data] { call_host_function(w, function, data); };
    submit(w, find_stream(w, handle), {w.current_call, {}, run});
  });
}

SIM_EXPORT cudaError_t cudaEventCreate(cudaEvent_t* handle) {
  return create_event(call::cudaEventCreate, handle, cudaEventDefault);
}

SIM_EXPORT cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  return create_event(call::cudaEventCreateWithFlags, handle, flags);
}

SIM_EXPORT cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return cuda_release(call::cudaEventDestroy, handle, [&](world& w) {
    w.find(w.events, handle, "event");
    w.events.erase(address_of(handle));
  });
}

SIM_EXPORT cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t on) {
  return record_event(call::cudaEventRecord, handle, on);
}

SIM_EXPORT cudaError_t cudaEventRecordWithFlags(cudaEvent_t handle, cudaStream_t on, unsigned) {
  return record_event(call::cudaEventRecordWithFlags, handle, on);
}

SIM_EXPORT cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return synchronize(call::cudaEventSynchronize, handle);
}
SIM_EXPORT cudaError_t cudaEventQuery(cudaEvent_t handle) { return query(call::cudaEventQuery, handle); }

SIM_EXPORT cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return cuda_call(call::cudaEventElapsedTime, [&](world& w) {
    require(milliseconds != nullptr);
    const auto time_of = [&](cudaEvent_t handle) {
      const auto& mark = w.find(w.events, handle, "event");
      require(mark.recorded && mark.timed && !mark.captured, cudaErrorInvalidResourceHandle);
      require(w.host.covers(mark.point), cudaErrorNotReady);
      return mark.point.milliseconds();
    };
    const double begin = time_of(start);
    *milliseconds = static_cast<float>(time_of(stop) - begin);
  });
}

}  // namespace sim
