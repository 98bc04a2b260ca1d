// The functions of cuDNN that the preload calls, each as X(result, name, parameters...).
#pragma once

// clang-format off
#define CONVGUARD_CUDNN_QUERIES(X, Pass, Short, First, Second, Third)                                                   \
  X(cudnnStatus_t, cudnnConvolution##Pass, cudnnHandle_t, const void*, First, const void*, Second, const void*,         \
    cudnnConvolutionDescriptor_t, cudnnConvolution##Short##Algo_t, void*, size_t, const void*, Third, void*)            \
  X(cudnnStatus_t, cudnnGetConvolution##Pass##WorkspaceSize, cudnnHandle_t, First, Second,                              \
    cudnnConvolutionDescriptor_t, Third, cudnnConvolution##Short##Algo_t, size_t*)                                      \
  X(cudnnStatus_t, cudnnGetConvolution##Pass##Algorithm_v7, cudnnHandle_t, First, Second,                               \
    cudnnConvolutionDescriptor_t, Third, int, int*, cudnnConvolution##Short##AlgoPerf_t*)                               \
  X(cudnnStatus_t, cudnnFindConvolution##Pass##Algorithm, cudnnHandle_t, First, Second,                                 \
    cudnnConvolutionDescriptor_t, Third, int, int*, cudnnConvolution##Short##AlgoPerf_t*)                               \
  X(cudnnStatus_t, cudnnFindConvolution##Pass##AlgorithmEx, cudnnHandle_t, First, const void*, Second, const void*,     \
    cudnnConvolutionDescriptor_t, Third, void*, int, int*, cudnnConvolution##Short##AlgoPerf_t*, void*, size_t)

#define CONVGUARD_CUDNN_FUNCTIONS(X)                                                                                    \
  X(size_t, cudnnGetVersion, void)                                                                                      \
  X(size_t, cudnnGetCudartVersion, void)                                                                                \
  X(const char*, cudnnGetErrorString, cudnnStatus_t)                                                                    \
  X(cudnnStatus_t, cudnnCreate, cudnnHandle_t*)                                                                         \
  X(cudnnStatus_t, cudnnDestroy, cudnnHandle_t)                                                                         \
  X(cudnnStatus_t, cudnnGetStream, cudnnHandle_t, cudaStream_t*)                                                        \
  X(cudnnStatus_t, cudnnSetStream, cudnnHandle_t, cudaStream_t)                                                         \
  X(cudnnStatus_t, cudnnBackendCreateDescriptor, cudnnBackendDescriptorType_t, cudnnBackendDescriptor_t*)               \
  X(cudnnStatus_t, cudnnBackendDestroyDescriptor, cudnnBackendDescriptor_t)                                             \
  X(cudnnStatus_t, cudnnBackendFinalize, cudnnBackendDescriptor_t)                                                      \
  X(cudnnStatus_t, cudnnBackendSetAttribute, cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,                     \
    cudnnBackendAttributeType_t, int64_t, const void*)                                                                  \
  X(cudnnStatus_t, cudnnBackendGetAttribute, cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,                     \
    cudnnBackendAttributeType_t, int64_t, int64_t*, void*)                                                              \
  X(cudnnStatus_t, cudnnBackendExecute, cudnnHandle_t, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t)              \
  X(cudnnStatus_t, cudnnSetTensor4dDescriptor, cudnnTensorDescriptor_t, cudnnTensorFormat_t, cudnnDataType_t, int,      \
    int, int, int)                                                                                                      \
  X(cudnnStatus_t, cudnnSetTensor4dDescriptorEx, cudnnTensorDescriptor_t, cudnnDataType_t, int, int, int, int, int,     \
    int, int, int)                                                                                                      \
  X(cudnnStatus_t, cudnnSetTensorNdDescriptor, cudnnTensorDescriptor_t, cudnnDataType_t, int, const int*, const int*)   \
  X(cudnnStatus_t, cudnnSetTensorNdDescriptorEx, cudnnTensorDescriptor_t, cudnnTensorFormat_t, cudnnDataType_t, int,    \
    const int*)                                                                                                         \
  X(cudnnStatus_t, cudnnSetFilter4dDescriptor, cudnnFilterDescriptor_t, cudnnDataType_t, cudnnTensorFormat_t, int,      \
    int, int, int)                                                                                                      \
  X(cudnnStatus_t, cudnnSetFilterNdDescriptor, cudnnFilterDescriptor_t, cudnnDataType_t, cudnnTensorFormat_t, int,      \
    const int*)                                                                                                         \
  X(cudnnStatus_t, cudnnSetConvolution2dDescriptor, cudnnConvolutionDescriptor_t, int, int, int, int, int, int,         \
    cudnnConvolutionMode_t, cudnnDataType_t)                                                                            \
  X(cudnnStatus_t, cudnnSetConvolutionNdDescriptor, cudnnConvolutionDescriptor_t, int, const int*, const int*,          \
    const int*, cudnnConvolutionMode_t, cudnnDataType_t)                                                                \
  X(cudnnStatus_t, cudnnSetConvolutionGroupCount, cudnnConvolutionDescriptor_t, int)                                    \
  X(cudnnStatus_t, cudnnSetConvolutionMathType, cudnnConvolutionDescriptor_t, cudnnMathType_t)                          \
  X(cudnnStatus_t, cudnnSetActivationDescriptor, cudnnActivationDescriptor_t, cudnnActivationMode_t,                    \
    cudnnNanPropagation_t, double)                                                                                      \
  X(cudnnStatus_t, cudnnGetTensorNdDescriptor, cudnnTensorDescriptor_t, int, cudnnDataType_t*, int*, int*, int*)        \
  X(cudnnStatus_t, cudnnGetFilterNdDescriptor, cudnnFilterDescriptor_t, int, cudnnDataType_t*, cudnnTensorFormat_t*,    \
    int*, int*)                                                                                                         \
  X(cudnnStatus_t, cudnnGetConvolutionNdDescriptor, cudnnConvolutionDescriptor_t, int, int*, int*, int*, int*,          \
    cudnnConvolutionMode_t*, cudnnDataType_t*)                                                                          \
  X(cudnnStatus_t, cudnnGetConvolutionGroupCount, cudnnConvolutionDescriptor_t, int*)                                   \
  X(cudnnStatus_t, cudnnGetConvolutionMathType, cudnnConvolutionDescriptor_t, cudnnMathType_t*)                         \
  X(cudnnStatus_t, cudnnGetActivationDescriptor, cudnnActivationDescriptor_t, cudnnActivationMode_t*,                   \
    cudnnNanPropagation_t*, double*)                                                                                    \
  X(cudnnStatus_t, cudnnGetActivationDescriptorSwishBeta, cudnnActivationDescriptor_t, double*)                         \
  X(cudnnStatus_t, cudnnConvolutionBiasActivationForward, cudnnHandle_t, const void*, cudnnTensorDescriptor_t,          \
    const void*, cudnnFilterDescriptor_t, const void*, cudnnConvolutionDescriptor_t, cudnnConvolutionFwdAlgo_t, void*,  \
    size_t, const void*, cudnnTensorDescriptor_t, const void*, cudnnTensorDescriptor_t, const void*,                    \
    cudnnActivationDescriptor_t, cudnnTensorDescriptor_t, void*)                                                        \
  CONVGUARD_CUDNN_QUERIES(X, Forward, Fwd, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t)   \
  CONVGUARD_CUDNN_QUERIES(X, BackwardData, BwdData, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t,                   \
                          cudnnTensorDescriptor_t)                                                                      \
  CONVGUARD_CUDNN_QUERIES(X, BackwardFilter, BwdFilter, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t,               \
                          cudnnFilterDescriptor_t)
// clang-format on
