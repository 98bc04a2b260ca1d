// Stream capture and the graphs that it makes. A graph replays its nodes in the order they were captured.
#include "cuda/graphs.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "core/queue.hpp"
#include "core/user_objects.hpp"
#include "cuda/entry.hpp"

namespace sim {

graph& find_graph(world& w, const void* handle, bool executable) {
  require(handle != nullptr);
  auto& found = w.find(w.graphs, handle, "graph");
  require(found.executable == executable);
  return found;
}

namespace {

// Stores the stream's status, and returns its capture if it has one.
const capture* tell_capture(world& w, cudaStream_t handle, cudaStreamCaptureStatus* status) {
  require(status != nullptr);
  const auto& on = find_stream(w, handle);
  require(!barred_by_capture(w, on), cudaErrorStreamCaptureImplicit);
  *status = cudaStreamCaptureStatusNone;
  if (!on.capturing) return nullptr;
  *status = on.capturing->invalid ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  return on.capturing.get();
}

// Instantiates or clones a graph.
template <class Handle>
cudaError_t copy_graph(call which, Handle* made, cudaGraph_t handle) {
  return cuda_call(which, [&](world& w) {
    require(made != nullptr);
    const auto& source = find_graph(w, handle, false);
    const object_id id = new_id();
    w.graphs[id] = {source.device, std::is_same_v<Handle, cudaGraphExec_t>, source.nodes, {}, {}};
    copy_references(w, source, w.graphs[id]);
    *made = as_handle<Handle>(id);
  });
}

// Why a capture that is ending gives no graph, or cudaSuccess.
cudaError_t capture_error(capture& ended) {
  if (ended.invalid) return cudaErrorStreamCaptureInvalidated;
  const auto& trunk = ended.branches[ended.origin];
  const bool joined = std::all_of(ended.branches.begin(), ended.branches.end(),
                                  [&](const auto& branch) { return trunk.covers(branch.second); });
  return joined ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t destroy_graph(call which, const void* handle, bool executable) {
  return cuda_release(which, handle, [&](world& w) {
    find_graph(w, handle, executable);
    const auto fills_it = [&](const auto& open) { return open->id == address_of(handle); };
    if (std::any_of(w.captures.begin(), w.captures.end(), fills_it)) {
      w.refuse("graph-in-capture", "the graph belongs to its capture until that ends", cudaErrorIllegalState);
    }
    erase_graph(w, address_of(handle));
  });
}

}  // namespace

SIM_EXPORT cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return cuda_call(call::cudaStreamBeginCapture, [&](world& w) {
    auto& on = find_stream(w, handle);
    require(on.kind != stream::role::legacy, cudaErrorStreamCaptureUnsupported);
    require(!on.capturing, cudaErrorIllegalState);
    on.capturing = std::make_shared<capture>(
        capture{new_id(), on.id, on.device, mode, std::this_thread::get_id(), false, {}});
    w.graphs[on.capturing->id].device = on.device;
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
    if (const auto error = capture_error(*open); error != cudaSuccess || made == nullptr) {
      abandon_capture(w, open);
      return require(error == cudaSuccess, error);
    }
    close_capture(w, open);
    *made = as_handle<cudaGraph_t>(open->id);
  });
}

SIM_EXPORT cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return cuda_call(call::cudaStreamIsCapturing, [&](world& w) { tell_capture(w, handle, status); });
}

// Nodes have no handles here, so asking for the dependencies is refused. An invalidated capture has no graph.
cudaError_t get_capture_info(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                             cudaGraph_t* open_graph, const cudaGraphNode_t** dependencies, std::size_t*) {
  return cuda_call(call::cudaStreamGetCaptureInfo, [&](world& w) {
    const capture* const open = tell_capture(w, handle, status);
    if (open == nullptr) return;
    require(dependencies == nullptr, cudaErrorNotSupported);
    if (id != nullptr) *id = open->id;
    if (open_graph != nullptr) *open_graph = open->invalid ? nullptr : as_handle<cudaGraph_t>(open->id);
  });
}

SIM_EXPORT cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                                   unsigned long long* id, cudaGraph_t* open_graph,
                                                   const cudaGraphNode_t** dependencies, std::size_t* count) {
  return get_capture_info(handle, status, id, open_graph, dependencies, count);
}

#if CUDART_VERSION >= 13000
SIM_EXPORT cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                                unsigned long long* id, cudaGraph_t* open_graph,
                                                const cudaGraphNode_t** dependencies,
                                                const cudaGraphEdgeData**, std::size_t* count) {
  return get_capture_info(handle, status, id, open_graph, dependencies, count);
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
  return copy_graph(call::cudaGraphInstantiate, made, handle);
}

SIM_EXPORT cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t handle,
                                                     unsigned long long) {
  return copy_graph(call::cudaGraphInstantiateWithFlags, made, handle);
}

SIM_EXPORT cudaError_t cudaGraphClone(cudaGraph_t* made, cudaGraph_t handle) {
  return copy_graph(call::cudaGraphClone, made, handle);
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
        submit_crash(w, on, cudaErrorIllegalAddress);
        break;
      }
      submit(w, on, node);
    }
    replayed.last_launch = on.reached;
    if (on.capturing) copy_references(w, replayed, w.graphs.at(on.capturing->id));
  });
}

SIM_EXPORT cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
  return destroy_graph(call::cudaGraphDestroy, handle, false);
}

SIM_EXPORT cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
  return destroy_graph(call::cudaGraphExecDestroy, handle, true);
}

}  // namespace sim
