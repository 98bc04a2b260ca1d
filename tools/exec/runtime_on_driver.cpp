// Defines what abi/cuda_runtime_api.h declares.
#include <cuda_runtime_api.h>

#include "driver.hpp"

inline namespace runtime_on_driver {
namespace {

/// As the runtime does, this gives a thread that has no context that of device 0.
template <class Call, class... Arguments>
cudaError_t in_context(Call call, Arguments... arguments) {
  void* context = nullptr;
  if (DRIVER(cuCtxGetCurrent)(&context) != cudaSuccess || context == nullptr) {
    if (const cudaError_t error = cudaSetDevice(0)) return error;
  }
  return call(arguments...);
}

}  // namespace

const char* cudaGetErrorName(cudaError_t error) {
  const char* name = nullptr;
  if (DRIVER(cuGetErrorName)(error, &name) == cudaSuccess && name != nullptr) return name;
  return error == cudaErrorInsufficientDriver ? "cudaErrorInsufficientDriver" : "an unknown CUDA error";
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = nullptr;
  return DRIVER(cuGetErrorString)(error, &text) == cudaSuccess && text != nullptr ? text : "";
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned /*flags*/, cudaDriverEntryPointQueryResult* /*found*/) {
  *function = convguard::preload::driver_symbol(name);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const cudaError_t error = DRIVER(cuInit)(0U);
  return error != cudaSuccess ? error : DRIVER(cuDeviceGetCount)(count);
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  const cudaError_t error = DRIVER(cuCtxGetDevice)(device);
  return error == cudaErrorDeviceUninitialized ? cudaSuccess : error;
}

cudaError_t cudaSetDevice(int device) {
  void* context = nullptr;
  cudaError_t error = DRIVER(cuInit)(0U);
  if (error == cudaSuccess) error = DRIVER(cuDevicePrimaryCtxRetain)(&context, device);
  return error != cudaSuccess ? error : DRIVER(cuCtxSetCurrent)(context);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return DRIVER(cuDeviceGetAttribute)(value, attribute, device);
}
cudaError_t cudaDeviceSynchronize() { return in_context(DRIVER(cuCtxSynchronize)); }

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return in_context(DRIVER(cuMemGetInfo_v2), free, total);
}
cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  return in_context(DRIVER(cuMemAlloc_v2), data, bytes);
}
cudaError_t cudaFree(void* data) {
  return data != nullptr ? in_context(DRIVER(cuMemFree_v2), data) : in_context([] { return cudaSuccess; });
}
cudaError_t cudaMallocHost(void** data, std::size_t bytes) {
  return in_context(DRIVER(cuMemAllocHost_v2), data, bytes);
}
cudaError_t cudaFreeHost(void* data) {
  return data != nullptr ? in_context(DRIVER(cuMemFreeHost), data) : cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* pointer) {
  constexpr int memory_type = 2, device_pointer = 3;  // CUpointer_attribute
  *found = {};
  cudaError_t error = in_context(DRIVER(cuPointerGetAttribute), &found->type, memory_type, pointer);
  if (error == cudaSuccess)
    error = DRIVER(cuPointerGetAttribute)(&found->devicePointer, device_pointer, pointer);
  return error == cudaErrorInvalidValue ? cudaSuccess
                                        : error;  // memory that CUDA does not know, or cannot reach
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return in_context(DRIVER(cuMemsetD8Async), to, static_cast<unsigned char>(value), bytes, stream);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return in_context(DRIVER(cuMemcpyAsync), to, from, bytes, stream);
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                              std::size_t width, std::size_t height, cudaMemcpyKind /*kind*/,
                              cudaStream_t stream) {
  constexpr int unified = 4;  // CU_MEMORYTYPE_UNIFIED
  const rectangle_copy copy{{0, 0, unified, nullptr, from, nullptr, from_pitch},
                            {0, 0, unified, nullptr, to, nullptr, to_pitch},
                            width,
                            height};
  return in_context(DRIVER(cuMemcpy2DAsync_v2), &copy, stream);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return in_context(DRIVER(cuStreamCreate), stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return DRIVER(cuStreamDestroy_v2)(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return in_context(DRIVER(cuStreamSynchronize), stream);
}
cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return in_context(DRIVER(cuStreamGetId), stream, id);
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return in_context(DRIVER(cuStreamIsCapturing), stream, status);
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph) {
  void* const unwanted = nullptr;  // the dependencies and their number
  return in_context(DRIVER(cuStreamGetCaptureInfo_v2), stream, status, id, graph, unwanted, unwanted);
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return DRIVER(cuThreadExchangeStreamCaptureMode)(mode);
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data, cudaHostFn_t destroy, unsigned count,
                                 unsigned flags) {
  return in_context(DRIVER(cuUserObjectCreate), object, data, destroy, count, flags);
}
cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return DRIVER(cuUserObjectRelease)(object, count);
}
cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  return DRIVER(cuGraphRetainUserObject)(graph, object, count, flags);
}

}  // namespace runtime_on_driver
