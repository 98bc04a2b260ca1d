// Only compiled: the preload's constants, structures and signatures against NVIDIA's headers.
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace ours {
#include "exec/abi/cuda_types.h"
#include "exec/abi/cudnn_types.h"
}  // namespace ours

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <convguard/detail/base/cudnn_table.hpp>

#if CUDNN_VERSION >= 90800
#include "abi_constants.inc"
#endif

#define SAME_SIGNATURE(Result, name, count, ...) \
  static_assert(std::is_same_v<Result(__VA_ARGS__), decltype(name)>);
CONVGUARD_CUDNN_FUNCTIONS(SAME_SIGNATURE)

#define SAME_PLACE(Type, field) (offsetof(ours::Type, field) == offsetof(Type, field))
#define SAME_RESULT(Type)                                                                                   \
  static_assert(sizeof(ours::Type) == sizeof(Type) && SAME_PLACE(Type, algo) && SAME_PLACE(Type, status) && \
                SAME_PLACE(Type, memory) && SAME_PLACE(Type, determinism) && SAME_PLACE(Type, mathType))
SAME_RESULT(cudnnConvolutionFwdAlgoPerf_t);
SAME_RESULT(cudnnConvolutionBwdDataAlgoPerf_t);
SAME_RESULT(cudnnConvolutionBwdFilterAlgoPerf_t);

static_assert(sizeof(ours::rectangle_copy) == sizeof(CUDA_MEMCPY2D));
static_assert(offsetof(ours::rectangle_copy, from.memory_type) == offsetof(CUDA_MEMCPY2D, srcMemoryType));
static_assert(offsetof(ours::rectangle_copy, from.device) == offsetof(CUDA_MEMCPY2D, srcDevice));
static_assert(offsetof(ours::rectangle_copy, to.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch));
static_assert(offsetof(ours::rectangle_copy, width) == offsetof(CUDA_MEMCPY2D, WidthInBytes));

// The preload passes these constants of the runtime to the driver as they are.
#define SAME_VALUE(runtime, driver) static_assert(static_cast<int>(runtime) == static_cast<int>(driver))
SAME_VALUE(cudaStreamNonBlocking, CU_STREAM_NON_BLOCKING);
SAME_VALUE(cudaStreamCaptureStatusActive, CU_STREAM_CAPTURE_STATUS_ACTIVE);
SAME_VALUE(cudaStreamCaptureStatusInvalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
SAME_VALUE(cudaUserObjectNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
SAME_VALUE(cudaGraphUserObjectMove, CU_GRAPH_USER_OBJECT_MOVE);
static_assert(std::is_same_v<ours::cudaHostFn_t, CUhostFn>);
