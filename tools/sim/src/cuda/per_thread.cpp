// The entry points of a program that is compiled for a per-thread default stream. Each is its ordinary twin,
// with a null stream standing for the calling thread's own.
#include <cstddef>
#include <tuple>

#include "cuda/entry.hpp"
#include "cuda/graphs.hpp"

namespace sim {

namespace {

template <class... Parameters>
std::tuple<Parameters...> parameters_of(cudaError_t (*)(Parameters...));

struct per_thread_default {
  per_thread_default() { set(true); }
  ~per_thread_default() { set(false); }
  per_thread_default(const per_thread_default&) = delete;
  per_thread_default& operator=(const per_thread_default&) = delete;

  static void set(bool on) {
    const locked_world w;
    w->thread().null_stream_is_own = on;
  }
};

}  // namespace

// SIM_EACH_n(X, name) lists X(name, 0) to X(name, n - 1).
#define SIM_EACH_1(X, name) X(name, 0)
#define SIM_EACH_2(X, name) SIM_EACH_1(X, name), X(name, 1)
#define SIM_EACH_3(X, name) SIM_EACH_2(X, name), X(name, 2)
#define SIM_EACH_4(X, name) SIM_EACH_3(X, name), X(name, 3)
#define SIM_EACH_5(X, name) SIM_EACH_4(X, name), X(name, 4)
#define SIM_EACH_6(X, name) SIM_EACH_5(X, name), X(name, 5)
#define SIM_EACH_7(X, name) SIM_EACH_6(X, name), X(name, 6)
#define SIM_EACH_8(X, name) SIM_EACH_7(X, name), X(name, 7)
#define SIM_PARAMETER(name, i) std::tuple_element_t<i, decltype(parameters_of(&::name))> argument##i
#define SIM_ARGUMENT(name, i) argument##i
#define SIM_JOIN(name, suffix) name##suffix
#define SIM_PER_THREAD(name, suffix, count)                                              \
  SIM_EXPORT cudaError_t SIM_JOIN(name, suffix)(SIM_EACH_##count(SIM_PARAMETER, name)) { \
    const per_thread_default scope;                                                      \
    return ::name(SIM_EACH_##count(SIM_ARGUMENT, name));                                 \
  }

SIM_PER_THREAD(cudaMemcpy, _ptds, 4)
SIM_PER_THREAD(cudaMemcpy2D, _ptds, 7)
SIM_PER_THREAD(cudaMemset, _ptds, 3)
SIM_PER_THREAD(cudaMemset2D, _ptds, 5)
SIM_PER_THREAD(cudaMemcpyAsync, _ptsz, 5)
SIM_PER_THREAD(cudaMemcpy2DAsync, _ptsz, 8)
SIM_PER_THREAD(cudaMemsetAsync, _ptsz, 4)
SIM_PER_THREAD(cudaMemset2DAsync, _ptsz, 6)
SIM_PER_THREAD(cudaMallocAsync, _ptsz, 3)
SIM_PER_THREAD(cudaMallocFromPoolAsync, _ptsz, 4)
SIM_PER_THREAD(cudaFreeAsync, _ptsz, 2)
SIM_PER_THREAD(cudaStreamSynchronize, _ptsz, 1)
SIM_PER_THREAD(cudaStreamQuery, _ptsz, 1)
SIM_PER_THREAD(cudaStreamWaitEvent, _ptsz, 3)
SIM_PER_THREAD(cudaStreamGetFlags, _ptsz, 2)
SIM_PER_THREAD(cudaStreamGetId, _ptsz, 2)
SIM_PER_THREAD(cudaStreamGetPriority, _ptsz, 2)
SIM_PER_THREAD(cudaLaunchKernel, _ptsz, 6)
SIM_PER_THREAD(cudaLaunchKernelExC, _ptsz, 3)
SIM_PER_THREAD(cudaLaunchCooperativeKernel, _ptsz, 6)
SIM_PER_THREAD(cudaLaunchHostFunc, _ptsz, 3)
SIM_PER_THREAD(cudaEventRecord, _ptsz, 2)
SIM_PER_THREAD(cudaEventRecordWithFlags, _ptsz, 3)
SIM_PER_THREAD(cudaStreamBeginCapture, _ptsz, 2)
SIM_PER_THREAD(cudaStreamEndCapture, _ptsz, 2)
SIM_PER_THREAD(cudaStreamIsCapturing, _ptsz, 2)
SIM_PER_THREAD(cudaGraphLaunch, _ptsz, 2)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
SIM_PER_THREAD(cudaGetDriverEntryPoint, _ptsz, 4)
#pragma GCC diagnostic pop
#if CUDART_VERSION >= 12050
SIM_PER_THREAD(cudaGetDriverEntryPointByVersion, _ptsz, 5)
#endif
#if CUDART_VERSION >= 12080
SIM_PER_THREAD(cudaStreamGetDevice, _ptsz, 2)
#endif
#if CUDART_VERSION >= 13000
SIM_PER_THREAD(cudaStreamGetCaptureInfo, _ptsz, 7)
#endif

SIM_EXPORT cudaError_t cudaStreamGetCaptureInfo_v2_ptsz(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                                        unsigned long long* id, cudaGraph_t* open_graph,
                                                        const cudaGraphNode_t** dependencies,
                                                        std::size_t* count) {
  const per_thread_default scope;
  return get_capture_info(handle, status, id, open_graph, dependencies, count);
}

}  // namespace sim
