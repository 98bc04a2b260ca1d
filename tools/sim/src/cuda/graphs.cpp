// Stream capture and the graphs that it makes. A graph replays its nodes in the order they were captured.
#include <algorithm>
#include <utility>

#include "core/queue.hpp"
#include "cuda/entry.hpp"

namespace sim {

namespace {

graph& find_graph(world& w, const void* handle, bool executable) {
  require(handle != nullptr);
  auto& found = w.find(w.graphs, handle, "graph");
  require(found.executable == executable);
  return found;
}

void tell_capture(world& w, cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id) {
  require(status != nullptr);
  const auto& on = find_stream(w, handle);
  require(!barred_by_capture(w, on), cudaErrorStreamCaptureImplicit);
  *status = cudaStreamCaptureStatusNone;
  if (!on.capturing) return;
  *status = on.capturing->invalid ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  if (id != nullptr) *id = on.capturing->id;
}

cudaError_t instantiate(call which, cudaGraphExec_t* made, cudaGraph_t handle) {
  return cuda_call(which, [&](world& w) {
    require(made != nullptr);
    const auto& source = find_graph(w, handle, false);
    const object_id id = new_id();
    w.graphs[id] = {source.device, true, source.nodes, {}};
    *made = as_handle<cudaGraphExec_t>(id);
  });
}

cudaError_t destroy_graph(call which, const void* handle, bool executable) {
  return cuda_release(which, handle, [&](world& w) {
    find_graph(w, handle, executable);
    w.graphs.erase(address_of(handle));
  });
}

}  // namespace

SIM_EXPORT cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return cuda_call(call::cudaStreamBeginCapture, [&](world& w) {
    auto& on = find_stream(w, handle);
    require(on.kind != stream::role::legacy, cudaErrorStreamCaptureUnsupported);
    require(!on.capturing, cudaErrorIllegalState);
    on.capturing = std::make_shared<capture>(
        capture{new_id(), on.id, on.device, mode, std::this_thread::get_id(), false, {}, {}});
    w.captures.push_back(on.capturing);
  });
}

SIM_EXPORT cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* made) {
  return cuda_call(call::cudaStreamEndCapture, [&](world& w) {
    const auto& on = find_stream(w, handle);
    const auto open = on.capturing;
    if (made != nullptr) *made = nullptr;
    require(open != nullptr, cudaErrorIllegalState);
    if (open->origin != on.id) invalidate(*open, cudaErrorStreamCaptureUnmatched);
    require(open->mode == cudaStreamCaptureModeRelaxed || open->thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread);
    close_capture(w, open);
    require(!open->invalid, cudaErrorStreamCaptureInvalidated);
    const auto& trunk = open->branches[on.id];
    for (const auto& branch : open->branches)
      require(trunk.covers(branch.second), cudaErrorStreamCaptureUnjoined);
    if (made == nullptr) return;
    w.graphs[open->id] = {on.device, false, std::move(open->nodes), {}};
    *made = as_handle<cudaGraph_t>(open->id);
  });
}

SIM_EXPORT cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return cuda_call(call::cudaStreamIsCapturing, [&](world& w) { tell_capture(w, handle, status, nullptr); });
}

// A capture's graph cannot be edited here, so asking for it or for its nodes is refused.
SIM_EXPORT cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                                unsigned long long* id, cudaGraph_t* open_graph,
                                                const cudaGraphNode_t** dependencies,
#if CUDART_VERSION >= 13000
                                                const cudaGraphEdgeData**,
#endif
                                                std::size_t*) {
  return cuda_call(call::cudaStreamGetCaptureInfo, [&](world& w) {
    tell_capture(w, handle, status, id);
    require(*status == cudaStreamCaptureStatusNone || (open_graph == nullptr && dependencies == nullptr),
            cudaErrorNotSupported);
  });
}

#if CUDART_VERSION >= 13000
// CUDA 12's name for it.
SIM_EXPORT cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                                   unsigned long long* id, cudaGraph_t* open_graph,
                                                   const cudaGraphNode_t** dependencies, std::size_t* count) {
  return cudaStreamGetCaptureInfo(handle, status, id, open_graph, dependencies, nullptr, count);
}
#endif

SIM_EXPORT cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return cuda_call(call::cudaThreadExchangeStreamCaptureMode, [&](world& w) {
    w.start();
    require(mode != nullptr);
    std::swap(*mode, w.thread().capture_mode);
  });
}

SIM_EXPORT cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t handle, unsigned long long) {
  return instantiate(call::cudaGraphInstantiate, made, handle);
}

SIM_EXPORT cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t handle,
                                                     unsigned long long) {
  return instantiate(call::cudaGraphInstantiateWithFlags, made, handle);
}

// Only the count is given: nodes have no handles here.
SIM_EXPORT cudaError_t cudaGraphGetNodes(cudaGraph_t handle, cudaGraphNode_t* nodes, std::size_t* count) {
  return cuda_call(call::cudaGraphGetNodes, [&](world& w) {
    require(count != nullptr);
    require(nodes == nullptr, cudaErrorNotSupported);
    *count = find_graph(w, handle, false).nodes.size();
  });
}

SIM_EXPORT cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream_handle) {
  return cuda_call(call::cudaGraphLaunch, [&](world& w) {
    auto& on = find_stream(w, stream_handle);
    const auto freed = [](const operand& use) { return !use.memory->live; };
    auto& replayed = find_graph(w, handle, true);
    on.reached.include(replayed.last_launch);
    for (const auto& node : replayed.nodes) {
      if (std::any_of(node.operands.begin(), node.operands.end(), freed)) {
        w.report("dead-memory", std::string{"memory that the captured "} + node.by + " uses has been freed");
        return submit_crash(w, on, cudaErrorIllegalAddress);
      }
      submit(w, on, node);
    }
    replayed.last_launch = on.reached;
  });
}

SIM_EXPORT cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
  return destroy_graph(call::cudaGraphDestroy, handle, false);
}

SIM_EXPORT cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
  return destroy_graph(call::cudaGraphExecDestroy, handle, true);
}

}  // namespace sim
