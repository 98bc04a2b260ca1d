// cuDNN handles, and the legacy descriptors, which are real but counted.
#include "core/queue.hpp"
#include "cudnn/entry.hpp"
#include "loader/libraries.hpp"
#include "loader/stubs.hpp"

namespace sim {

namespace {

template <class Descriptor, class Create>
cudnnStatus_t create_legacy(call which, Descriptor* made, Create create) {
  return cudnn_call(which, [&](cudnn_call_state& state) {
    state.forward([&] { return create(made); });
    state.w().descriptors.insert(*made);
  });
}

template <class Descriptor, class Destroy>
cudnnStatus_t destroy_legacy(call which, Descriptor gone, Destroy destroy) {
  return cudnn_call(which, [&](cudnn_call_state& state) {
    state.w().descriptors.erase(gone);
    state.forward([&] { return destroy(gone); });
  });
}

}  // namespace

SIM_EXPORT cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (const auto status =
          call_displaced_stub<cudnnStatus_t>("cudnnCreate", __builtin_return_address(0), handle))
    return *status;
  // As the real call does, this loads libcudnn_graph, and aborts if that is missing.
  if (SIM_REAL(cudnnGetVersion)() / 1000 == 8) {
    // cuDNN 8 knows its version without its parts, and creates handles in libcudnn_ops_infer.
    reinterpret_cast<int (*)()>(find_real("cudnnOpsInferVersionCheck"))();
  }
  return cudnn_call(call::cudnnCreate, [&](cudnn_call_state& state) {
    auto& w = state.w();
    expect(handle != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the handle's address is null");
    w.start();
    w.throw_if_sticky();
    const int device = w.thread().device;
    w.enter_context(device);
    forbid_during_capture(w);
    w.charge(device, w.setup.handle_bytes);
    const object_id id = new_id();
    w.handles[id] = {device, nullptr, std::this_thread::get_id()};
    *handle = as_handle<cudnnHandle_t>(id);
  });
}

SIM_EXPORT cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  SIM_BY_WAY_OF_STUB(cudnnDestroy, handle)
  return cudnn_call(call::cudnnDestroy, [&](cudnn_call_state& state) {
    auto& w = state.w();
    if (handle == nullptr || w.outlived(handle)) return;
    w.check_not_inherited();
    w.start();
    const int device = state.use(handle).device;
    w.handles.erase(address_of(handle));
    w.device_at(device).own_bytes -= w.setup.handle_bytes;
    forbid_during_capture(w);
    wait_for_device(w, device);
  });
}

SIM_EXPORT cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return cudnn_call(call::cudnnSetStream, [&](cudnn_call_state& state) {
    auto& w = state.w();
    auto& found = state.use(handle);
    const bool is_default = stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
    if (!is_default && find_stream(w, stream).device != found.device) {
      w.report("wrong-device", "the handle and the stream are on different devices");
      throw cudnn_failure{CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH, "the stream belongs to another device"};
    }
    found.stream = stream;
  });
}

SIM_EXPORT cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  return cudnn_call(call::cudnnGetStream, [&](cudnn_call_state& state) {
    expect(stream != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the stream's address is null");
    *stream = state.use(handle).stream;
  });
}

#define SIM_COUNTED_DESCRIPTOR(kind)                                                        \
  SIM_EXPORT cudnnStatus_t cudnnCreate##kind##Descriptor(cudnn##kind##Descriptor_t* made) { \
    return create_legacy(call::cudnnCreate##kind##Descriptor, made,                         \
                         SIM_REAL(cudnnCreate##kind##Descriptor));                          \
  }                                                                                         \
  SIM_EXPORT cudnnStatus_t cudnnDestroy##kind##Descriptor(cudnn##kind##Descriptor_t gone) { \
    return destroy_legacy(call::cudnnDestroy##kind##Descriptor, gone,                       \
                          SIM_REAL(cudnnDestroy##kind##Descriptor));                        \
  }

SIM_COUNTED_DESCRIPTOR(Tensor)
SIM_COUNTED_DESCRIPTOR(Filter)
SIM_COUNTED_DESCRIPTOR(Convolution)
SIM_COUNTED_DESCRIPTOR(Activation)

}  // namespace sim
