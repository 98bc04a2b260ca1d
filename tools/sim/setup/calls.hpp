// Every simulated call: what it needs, how it fails, and a status that it could plausibly return.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace sim {

enum class call_kind {
  inquiry,     ///< Works whatever the state of the driver, and is left out of sweeps.
  host,        ///< Needs no context.
  work,        ///< Needs a healthy context, as do those below.
  allocation,  ///< Takes device or pinned memory.
  launch,      ///< May fail after a partial write.
  wait,        ///< Does its job even when it reports a failure.
  release,     ///< Likewise.
};

// clang-format off
#define SIM_CUDA_CALLS(X)                                                                                  \
  X(inquiry, cudaErrorUnknown, cudaGetLastError) X(inquiry, cudaErrorUnknown, cudaPeekAtLastError)         \
  X(inquiry, cudaErrorUnknown, cudaDriverGetVersion)                                                       \
  X(inquiry, cudaErrorUnknown, cudaThreadExchangeStreamCaptureMode)                                        \
  X(inquiry, cudaErrorUnknown, cuCtxGetCurrent) X(inquiry, cudaErrorUnknown, cuCtxGetId)                   \
  X(host, cudaErrorInitializationError, cudaGetDeviceCount) X(host, cudaErrorUnknown, cudaGetDevice)       \
  X(host, cudaErrorDevicesUnavailable, cudaSetDevice) X(host, cudaErrorUnknown, cudaSetDeviceFlags)        \
  X(host, cudaErrorDevicesUnavailable, cudaInitDevice) X(host, cudaErrorUnknown, cudaDeviceReset)          \
  X(host, cudaErrorUnknown, cudaGetDeviceProperties) X(host, cudaErrorUnknown, cudaDeviceGetAttribute)     \
  X(host, cudaErrorUnknown, cudaDeviceGetPCIBusId) X(host, cudaErrorUnknown, cudaDeviceCanAccessPeer)      \
  X(host, cudaErrorNotSupported, cudaGetDriverEntryPoint)                                                  \
  X(host, cudaErrorNotSupported, cudaGetDriverEntryPointByVersion)                                         \
  X(host, cudaErrorUnknown, cudaPointerGetAttributes)                                                      \
  X(work, cudaErrorUnknown, cudaMemGetInfo) X(wait, cudaErrorUnknown, cudaDeviceSynchronize)               \
  X(work, cudaErrorUnknown, cudaDeviceGetStreamPriorityRange)                                              \
  X(allocation, cudaErrorMemoryAllocation, cudaMalloc)                                                     \
  X(allocation, cudaErrorMemoryAllocation, cudaMallocPitch)                                                \
  X(allocation, cudaErrorMemoryAllocation, cudaMallocManaged)                                              \
  X(allocation, cudaErrorMemoryAllocation, cudaMallocHost)                                                 \
  X(allocation, cudaErrorMemoryAllocation, cudaHostAlloc)                                                  \
  X(allocation, cudaErrorMemoryAllocation, cudaHostRegister)                                               \
  X(allocation, cudaErrorMemoryAllocation, cudaMallocAsync)                                                \
  X(allocation, cudaErrorMemoryAllocation, cudaMallocFromPoolAsync)                                        \
  X(release, cudaErrorUnknown, cudaFree) X(release, cudaErrorUnknown, cudaFreeHost)                        \
  X(release, cudaErrorUnknown, cudaHostUnregister) X(release, cudaErrorUnknown, cudaFreeAsync)             \
  X(work, cudaErrorUnknown, cudaHostGetDevicePointer)                                                      \
  X(work, cudaErrorMemoryAllocation, cudaMemPoolCreate) X(release, cudaErrorUnknown, cudaMemPoolDestroy)   \
  X(work, cudaErrorUnknown, cudaMemPoolSetAttribute) X(work, cudaErrorUnknown, cudaMemPoolGetAttribute)    \
  X(work, cudaErrorUnknown, cudaMemPoolTrimTo) X(work, cudaErrorUnknown, cudaDeviceGetDefaultMemPool)      \
  X(work, cudaErrorUnknown, cudaDeviceGetMemPool) X(work, cudaErrorUnknown, cudaDeviceSetMemPool)          \
  X(work, cudaErrorUnknown, cudaMemcpy) X(work, cudaErrorUnknown, cudaMemcpyAsync)                         \
  X(work, cudaErrorUnknown, cudaMemcpy2D) X(work, cudaErrorUnknown, cudaMemcpy2DAsync)                     \
  X(work, cudaErrorUnknown, cudaMemset) X(work, cudaErrorUnknown, cudaMemsetAsync)                         \
  X(work, cudaErrorUnknown, cudaMemset2D) X(work, cudaErrorUnknown, cudaMemset2DAsync)                     \
  X(work, cudaErrorMemoryAllocation, cudaStreamCreate)                                                     \
  X(work, cudaErrorMemoryAllocation, cudaStreamCreateWithFlags)                                            \
  X(work, cudaErrorMemoryAllocation, cudaStreamCreateWithPriority)                                         \
  X(release, cudaErrorUnknown, cudaStreamDestroy) X(wait, cudaErrorUnknown, cudaStreamSynchronize)         \
  X(work, cudaErrorUnknown, cudaStreamQuery) X(work, cudaErrorUnknown, cudaStreamWaitEvent)                \
  X(work, cudaErrorUnknown, cudaStreamGetFlags) X(work, cudaErrorUnknown, cudaStreamGetId)                 \
  X(work, cudaErrorUnknown, cudaStreamGetDevice) X(work, cudaErrorUnknown, cudaLaunchHostFunc)             \
  X(work, cudaErrorMemoryAllocation, cudaEventCreate)                                                      \
  X(work, cudaErrorMemoryAllocation, cudaEventCreateWithFlags)                                             \
  X(release, cudaErrorUnknown, cudaEventDestroy) X(work, cudaErrorUnknown, cudaEventRecord)                \
  X(work, cudaErrorUnknown, cudaEventRecordWithFlags) X(work, cudaErrorUnknown, cudaEventQuery)            \
  X(wait, cudaErrorUnknown, cudaEventSynchronize) X(work, cudaErrorUnknown, cudaEventElapsedTime)          \
  X(work, cudaErrorLaunchOutOfResources, cudaLaunchKernel)                                                 \
  X(host, cudaErrorJitCompilerNotFound, cuLibraryLoadData) X(host, cudaErrorUnknown, cuLibraryGetKernel)   \
  X(work, cudaErrorMemoryAllocation, cuKernelGetFunction)                                                  \
  X(work, cudaErrorLaunchOutOfResources, cuLaunchKernel)                                                   \
  X(work, cudaErrorUnknown, cudaFuncGetAttributes) X(work, cudaErrorUnknown, cudaFuncSetAttribute)         \
  X(work, cudaErrorUnknown, cudaOccupancyMaxActiveBlocksPerMultiprocessor)                                 \
  X(work, cudaErrorUnknown, cudaStreamGetPriority)                                                         \
  X(work, cudaErrorUnknown, cudaStreamBeginCapture) X(wait, cudaErrorUnknown, cudaStreamEndCapture)        \
  X(work, cudaErrorUnknown, cudaStreamIsCapturing) X(work, cudaErrorUnknown, cudaStreamGetCaptureInfo)     \
  X(work, cudaErrorMemoryAllocation, cudaGraphInstantiate)                                                 \
  X(work, cudaErrorMemoryAllocation, cudaGraphInstantiateWithFlags)                                        \
  X(work, cudaErrorUnknown, cudaGraphGetNodes) X(work, cudaErrorUnknown, cudaGraphLaunch)                  \
  X(work, cudaErrorMemoryAllocation, cudaGraphClone)                                                       \
  X(host, cudaErrorMemoryAllocation, cudaUserObjectCreate)                                                 \
  X(host, cudaErrorUnknown, cudaUserObjectRetain) X(release, cudaErrorUnknown, cudaUserObjectRelease)      \
  X(host, cudaErrorMemoryAllocation, cudaGraphRetainUserObject)                                            \
  X(release, cudaErrorUnknown, cudaGraphReleaseUserObject)                                                 \
  X(release, cudaErrorUnknown, cudaGraphDestroy) X(release, cudaErrorUnknown, cudaGraphExecDestroy)

#define SIM_DESCRIPTOR_CALLS(X, create, destroy)                                                           \
  X(host, CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, create)                                      \
  X(release, CUDNN_STATUS_INTERNAL_ERROR, destroy)

#define SIM_CONVOLUTION_CALLS(X, pass)                                                                     \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnConvolution##pass)                                         \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnGetConvolution##pass##WorkspaceSize)                           \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnGetConvolution##pass##Algorithm_v7)                            \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnFindConvolution##pass##Algorithm)                              \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnFindConvolution##pass##AlgorithmEx)                            \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnGetConvolution##pass##AlgorithmMaxCount)

#define SIM_CUDNN_CALLS(X)                                                                                 \
  X(work, CUDNN_STATUS_INTERNAL_ERROR, cudnnCreate) X(release, CUDNN_STATUS_INTERNAL_ERROR, cudnnDestroy)  \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnSetStream) X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnGetStream)\
  SIM_DESCRIPTOR_CALLS(X, cudnnBackendCreateDescriptor, cudnnBackendDestroyDescriptor)                     \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnBackendSetAttribute)                                           \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnBackendGetAttribute)                                           \
  X(host, CUDNN_STATUS_INTERNAL_ERROR, cudnnBackendFinalize)                                               \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnBackendExecute)                                            \
  SIM_DESCRIPTOR_CALLS(X, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor)                       \
  SIM_DESCRIPTOR_CALLS(X, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)                       \
  SIM_DESCRIPTOR_CALLS(X, cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)             \
  SIM_DESCRIPTOR_CALLS(X, cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor)               \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnTransformTensor)                                           \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnAddTensor)                                                 \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnScaleTensor)                                               \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnSetTensor)                                                 \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnActivationForward)                                         \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnActivationBackward)                                        \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnConvolutionBackwardBias)                                   \
  X(launch, CUDNN_STATUS_EXECUTION_FAILED, cudnnConvolutionBiasActivationForward)                          \
  SIM_CONVOLUTION_CALLS(X, Forward) SIM_CONVOLUTION_CALLS(X, BackwardData)                                 \
  SIM_CONVOLUTION_CALLS(X, BackwardFilter)
// clang-format on

#define SIM_ENUMERATOR(kind, status, name) name,
enum class call : std::size_t { SIM_CUDA_CALLS(SIM_ENUMERATOR) SIM_CUDNN_CALLS(SIM_ENUMERATOR) };
#undef SIM_ENUMERATOR

struct call_info {
  const char* name;
  call_kind kind;
  int plausible_status;
  bool cudnn;
};

#define SIM_CUDA_ROW(kind, status, name) call_info{#name, call_kind::kind, status, false},
#define SIM_CUDNN_ROW(kind, status, name) call_info{#name, call_kind::kind, status, true},
inline constexpr std::array call_table{SIM_CUDA_CALLS(SIM_CUDA_ROW) SIM_CUDNN_CALLS(SIM_CUDNN_ROW)};
#undef SIM_CUDA_ROW
#undef SIM_CUDNN_ROW

constexpr const call_info& info(call which) { return call_table[static_cast<std::size_t>(which)]; }

inline std::optional<call> find_call(std::string_view name) {
  for (std::size_t i = 0; i < call_table.size(); ++i) {
    if (name == call_table[i].name) return static_cast<call>(i);
  }
  return std::nullopt;
}

}  // namespace sim
