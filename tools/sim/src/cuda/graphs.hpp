// Finding graphs by their handles.
#pragma once

#include "core/world.hpp"

namespace sim {

/// The graph behind a cudaGraphExec_t if `executable`, and otherwise behind a cudaGraph_t.
graph& find_graph(world& w, const void* handle, bool executable);

/// cudaStreamGetCaptureInfo as CUDA 12 declares it. Later versions have one more parameter.
cudaError_t get_capture_info(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                             cudaGraph_t* open_graph, const cudaGraphNode_t** dependencies,
                             std::size_t* count);

}  // namespace sim
