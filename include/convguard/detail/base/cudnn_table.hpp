// Calling a cuDNN that is not linked, as the preload does and a program built with CONVGUARD_OPEN_CUDNN.
// Whoever uses it declares cuDNN's types, and defines `find_cudnn_function`.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

namespace convguard::detail {

/// Null if there is none.
void* find_cudnn_function(const char* name);

template <class Function, const char* Name>
struct cudnn_function;

template <class Result, class... Parameters, const char* Name>
struct cudnn_function<Result(Parameters...), Name> {
  using type = Result(Parameters...);
  using parameters = std::tuple<Parameters...>;
  static constexpr const char* name = Name;

  Result operator()(Parameters... arguments) const {
    static std::atomic<void*> known{nullptr};
    void* function = known.load(std::memory_order_relaxed);
    if (function == nullptr) known = function = find_cudnn_function(Name);
    if (function != nullptr) return reinterpret_cast<Result (*)(Parameters...)>(function)(arguments...);
    if constexpr (std::is_enum_v<Result>) return Result::CUDNN_STATUS_NOT_INITIALIZED;
    if constexpr (std::is_pointer_v<Result>) return "cuDNN is not loaded";
    return Result();
  }
};

}  // namespace convguard::detail

// The functions, each as X(result, name, number of parameters, their types...).
// clang-format off
#define CONVGUARD_CUDNN_QUERIES(X, Pass, Short, First, Second, Third)                                                       \
  X(cudnnStatus_t, cudnnConvolution##Pass, 13, cudnnHandle_t, const void*, First, const void*, Second, const void*,         \
    cudnnConvolutionDescriptor_t, cudnnConvolution##Short##Algo_t, void*, size_t, const void*, Third, void*)                \
  X(cudnnStatus_t, cudnnGetConvolution##Pass##WorkspaceSize, 7, cudnnHandle_t, First, Second,                               \
    cudnnConvolutionDescriptor_t, Third, cudnnConvolution##Short##Algo_t, size_t*)                                          \
  X(cudnnStatus_t, cudnnGetConvolution##Pass##Algorithm_v7, 8, cudnnHandle_t, First, Second,                                \
    cudnnConvolutionDescriptor_t, Third, int, int*, cudnnConvolution##Short##AlgoPerf_t*)                                   \
  X(cudnnStatus_t, cudnnFindConvolution##Pass##Algorithm, 8, cudnnHandle_t, First, Second,                                  \
    cudnnConvolutionDescriptor_t, Third, int, int*, cudnnConvolution##Short##AlgoPerf_t*)                                   \
  X(cudnnStatus_t, cudnnFindConvolution##Pass##AlgorithmEx, 13, cudnnHandle_t, First, const void*, Second, const void*,     \
    cudnnConvolutionDescriptor_t, Third, void*, int, int*, cudnnConvolution##Short##AlgoPerf_t*, void*, size_t)

#define CONVGUARD_CUDNN_FUNCTIONS(X)                                                                                        \
  X(size_t, cudnnGetVersion, 0, void)                                                                                       \
  X(size_t, cudnnGetCudartVersion, 0, void)                                                                                 \
  X(const char*, cudnnGetErrorString, 1, cudnnStatus_t)                                                                     \
  X(cudnnStatus_t, cudnnCreate, 1, cudnnHandle_t*)                                                                          \
  X(cudnnStatus_t, cudnnDestroy, 1, cudnnHandle_t)                                                                          \
  X(cudnnStatus_t, cudnnGetStream, 2, cudnnHandle_t, cudaStream_t*)                                                         \
  X(cudnnStatus_t, cudnnSetStream, 2, cudnnHandle_t, cudaStream_t)                                                          \
  X(cudnnStatus_t, cudnnBackendCreateDescriptor, 2, cudnnBackendDescriptorType_t, cudnnBackendDescriptor_t*)                \
  X(cudnnStatus_t, cudnnBackendDestroyDescriptor, 1, cudnnBackendDescriptor_t)                                              \
  X(cudnnStatus_t, cudnnBackendFinalize, 1, cudnnBackendDescriptor_t)                                                       \
  X(cudnnStatus_t, cudnnBackendSetAttribute, 5, cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,                      \
    cudnnBackendAttributeType_t, int64_t, const void*)                                                                      \
  X(cudnnStatus_t, cudnnBackendGetAttribute, 6, cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,                      \
    cudnnBackendAttributeType_t, int64_t, int64_t*, void*)                                                                  \
  X(cudnnStatus_t, cudnnBackendExecute, 3, cudnnHandle_t, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t)               \
  X(cudnnStatus_t, cudnnSetTensor4dDescriptor, 7, cudnnTensorDescriptor_t, cudnnTensorFormat_t, cudnnDataType_t, int,       \
    int, int, int)                                                                                                          \
  X(cudnnStatus_t, cudnnSetTensor4dDescriptorEx, 10, cudnnTensorDescriptor_t, cudnnDataType_t, int, int, int, int, int,     \
    int, int, int)                                                                                                          \
  X(cudnnStatus_t, cudnnSetTensorNdDescriptor, 5, cudnnTensorDescriptor_t, cudnnDataType_t, int, const int*, const int*)    \
  X(cudnnStatus_t, cudnnSetTensorNdDescriptorEx, 5, cudnnTensorDescriptor_t, cudnnTensorFormat_t, cudnnDataType_t, int,     \
    const int*)                                                                                                             \
  X(cudnnStatus_t, cudnnSetFilter4dDescriptor, 7, cudnnFilterDescriptor_t, cudnnDataType_t, cudnnTensorFormat_t, int,       \
    int, int, int)                                                                                                          \
  X(cudnnStatus_t, cudnnSetFilterNdDescriptor, 5, cudnnFilterDescriptor_t, cudnnDataType_t, cudnnTensorFormat_t, int,       \
    const int*)                                                                                                             \
  X(cudnnStatus_t, cudnnSetConvolution2dDescriptor, 9, cudnnConvolutionDescriptor_t, int, int, int, int, int, int,          \
    cudnnConvolutionMode_t, cudnnDataType_t)                                                                                \
  X(cudnnStatus_t, cudnnSetConvolutionNdDescriptor, 7, cudnnConvolutionDescriptor_t, int, const int*, const int*,           \
    const int*, cudnnConvolutionMode_t, cudnnDataType_t)                                                                    \
  X(cudnnStatus_t, cudnnSetConvolutionGroupCount, 2, cudnnConvolutionDescriptor_t, int)                                     \
  X(cudnnStatus_t, cudnnSetConvolutionMathType, 2, cudnnConvolutionDescriptor_t, cudnnMathType_t)                           \
  X(cudnnStatus_t, cudnnSetActivationDescriptor, 4, cudnnActivationDescriptor_t, cudnnActivationMode_t,                     \
    cudnnNanPropagation_t, double)                                                                                          \
  X(cudnnStatus_t, cudnnGetTensorNdDescriptor, 6, cudnnTensorDescriptor_t, int, cudnnDataType_t*, int*, int*, int*)         \
  X(cudnnStatus_t, cudnnGetFilterNdDescriptor, 6, cudnnFilterDescriptor_t, int, cudnnDataType_t*, cudnnTensorFormat_t*,     \
    int*, int*)                                                                                                             \
  X(cudnnStatus_t, cudnnGetConvolutionNdDescriptor, 8, cudnnConvolutionDescriptor_t, int, int*, int*, int*, int*,           \
    cudnnConvolutionMode_t*, cudnnDataType_t*)                                                                              \
  X(cudnnStatus_t, cudnnGetConvolutionGroupCount, 2, cudnnConvolutionDescriptor_t, int*)                                    \
  X(cudnnStatus_t, cudnnGetConvolutionMathType, 2, cudnnConvolutionDescriptor_t, cudnnMathType_t*)                          \
  X(cudnnStatus_t, cudnnGetActivationDescriptor, 4, cudnnActivationDescriptor_t, cudnnActivationMode_t*,                    \
    cudnnNanPropagation_t*, double*)                                                                                        \
  X(cudnnStatus_t, cudnnGetActivationDescriptorSwishBeta, 2, cudnnActivationDescriptor_t, double*)                          \
  X(cudnnStatus_t, cudnnConvolutionBiasActivationForward, 18, cudnnHandle_t, const void*, cudnnTensorDescriptor_t,          \
    const void*, cudnnFilterDescriptor_t, const void*, cudnnConvolutionDescriptor_t, cudnnConvolutionFwdAlgo_t, void*,      \
    size_t, const void*, cudnnTensorDescriptor_t, const void*, cudnnTensorDescriptor_t, const void*,                        \
    cudnnActivationDescriptor_t, cudnnTensorDescriptor_t, void*)                                                            \
  CONVGUARD_CUDNN_QUERIES(X, Forward, Fwd, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t)       \
  CONVGUARD_CUDNN_QUERIES(X, BackwardData, BwdData, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t,                       \
                          cudnnTensorDescriptor_t)                                                                          \
  CONVGUARD_CUDNN_QUERIES(X, BackwardFilter, BwdFilter, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t,                   \
                          cudnnFilterDescriptor_t)

// These spell out the parameters of a definition, and pass them on.
#define CONVGUARD_EACH_0(M, H)
#define CONVGUARD_EACH_1(M, H) M(H, 0)
#define CONVGUARD_EACH_2(M, H) CONVGUARD_EACH_1(M, H), M(H, 1)
#define CONVGUARD_EACH_3(M, H) CONVGUARD_EACH_2(M, H), M(H, 2)
#define CONVGUARD_EACH_4(M, H) CONVGUARD_EACH_3(M, H), M(H, 3)
#define CONVGUARD_EACH_5(M, H) CONVGUARD_EACH_4(M, H), M(H, 4)
#define CONVGUARD_EACH_6(M, H) CONVGUARD_EACH_5(M, H), M(H, 5)
#define CONVGUARD_EACH_7(M, H) CONVGUARD_EACH_6(M, H), M(H, 6)
#define CONVGUARD_EACH_8(M, H) CONVGUARD_EACH_7(M, H), M(H, 7)
#define CONVGUARD_EACH_9(M, H) CONVGUARD_EACH_8(M, H), M(H, 8)
#define CONVGUARD_EACH_10(M, H) CONVGUARD_EACH_9(M, H), M(H, 9)
#define CONVGUARD_EACH_13(M, H) CONVGUARD_EACH_10(M, H), M(H, 10), M(H, 11), M(H, 12)
#define CONVGUARD_EACH_18(M, H) CONVGUARD_EACH_13(M, H), M(H, 13), M(H, 14), M(H, 15), M(H, 16), M(H, 17)
// clang-format on
#define CONVGUARD_PARAMETER(Hook, i) std::tuple_element_t<i, Hook::parameters> argument_##i
#define CONVGUARD_ARGUMENT(Hook, i) argument_##i
