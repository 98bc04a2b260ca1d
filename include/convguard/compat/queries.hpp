// The queries of <convguard/compat.h>, which describes them, defined inline.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/compat.h>
#include <convguard/detail/compat/queries.hpp>

extern "C" {

inline cudnnStatus_t convguardGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc, cudnnConvolutionFwdAlgo_t algo,
    size_t* sizeInBytes) {
  return convguard::detail::guard_size(
      "cudnnGetConvolutionForwardWorkspaceSize", handle,
      {convguard::direction::forward, xDesc, wDesc, convDesc, yDesc}, algo,
      cudnnGetConvolutionForwardWorkspaceSize(handle, xDesc, wDesc, convDesc, yDesc, algo, sizeInBytes),
      sizeInBytes);
}

inline cudnnStatus_t convguardGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc, int requestedAlgoCount,
    int* returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t* perfResults) {
  return convguard::detail::guard_search(
      "cudnnGetConvolutionForwardAlgorithm_v7", handle,
      {convguard::direction::forward, xDesc, wDesc, convDesc, yDesc},
      cudnnGetConvolutionForwardAlgorithm_v7(handle, xDesc, wDesc, convDesc, yDesc, requestedAlgoCount,
                                             returnedAlgoCount, perfResults),
      requestedAlgoCount, returnedAlgoCount, perfResults, false);
}

inline cudnnStatus_t convguardFindConvolutionForwardAlgorithm(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc, int requestedAlgoCount,
    int* returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t* perfResults) {
  return convguard::detail::guard_search(
      "cudnnFindConvolutionForwardAlgorithm", handle,
      {convguard::direction::forward, xDesc, wDesc, convDesc, yDesc},
      cudnnFindConvolutionForwardAlgorithm(handle, xDesc, wDesc, convDesc, yDesc, requestedAlgoCount,
                                           returnedAlgoCount, perfResults),
      requestedAlgoCount, returnedAlgoCount, perfResults, false);
}

inline cudnnStatus_t convguardFindConvolutionForwardAlgorithmEx(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, const void* x, cudnnFilterDescriptor_t wDesc,
    const void* w, cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc, void* y,
    int requestedAlgoCount, int* returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t* perfResults,
    void* workSpace, size_t workSpaceSizeInBytes) {
  convguard::detail::align_workspace(workSpace, workSpaceSizeInBytes);
  return convguard::detail::guard_search(
      "cudnnFindConvolutionForwardAlgorithmEx", handle,
      {convguard::direction::forward, xDesc, wDesc, convDesc, yDesc},
      cudnnFindConvolutionForwardAlgorithmEx(handle, xDesc, x, wDesc, w, convDesc, yDesc, y,
                                             requestedAlgoCount, returnedAlgoCount, perfResults, workSpace,
                                             workSpaceSizeInBytes),
      requestedAlgoCount, returnedAlgoCount, perfResults, true);
}

inline cudnnStatus_t convguardGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc, cudnnConvolutionBwdDataAlgo_t algo,
    size_t* sizeInBytes) {
  return convguard::detail::guard_size("cudnnGetConvolutionBackwardDataWorkspaceSize", handle,
                                       {convguard::direction::backward_data, dxDesc, wDesc, convDesc, dyDesc},
                                       algo,
                                       cudnnGetConvolutionBackwardDataWorkspaceSize(
                                           handle, wDesc, dyDesc, convDesc, dxDesc, algo, sizeInBytes),
                                       sizeInBytes);
}

inline cudnnStatus_t convguardGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc, int requestedAlgoCount,
    int* returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t* perfResults) {
  return convguard::detail::guard_search(
      "cudnnGetConvolutionBackwardDataAlgorithm_v7", handle,
      {convguard::direction::backward_data, dxDesc, wDesc, convDesc, dyDesc},
      cudnnGetConvolutionBackwardDataAlgorithm_v7(handle, wDesc, dyDesc, convDesc, dxDesc, requestedAlgoCount,
                                                  returnedAlgoCount, perfResults),
      requestedAlgoCount, returnedAlgoCount, perfResults, false);
}

inline cudnnStatus_t convguardFindConvolutionBackwardDataAlgorithm(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc, int requestedAlgoCount,
    int* returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t* perfResults) {
  return convguard::detail::guard_search(
      "cudnnFindConvolutionBackwardDataAlgorithm", handle,
      {convguard::direction::backward_data, dxDesc, wDesc, convDesc, dyDesc},
      cudnnFindConvolutionBackwardDataAlgorithm(handle, wDesc, dyDesc, convDesc, dxDesc, requestedAlgoCount,
                                                returnedAlgoCount, perfResults),
      requestedAlgoCount, returnedAlgoCount, perfResults, false);
}

inline cudnnStatus_t convguardFindConvolutionBackwardDataAlgorithmEx(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, const void* w, cudnnTensorDescriptor_t dyDesc,
    const void* dy, cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc, void* dx,
    int requestedAlgoCount, int* returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t* perfResults,
    void* workSpace, size_t workSpaceSizeInBytes) {
  convguard::detail::align_workspace(workSpace, workSpaceSizeInBytes);
  return convguard::detail::guard_search(
      "cudnnFindConvolutionBackwardDataAlgorithmEx", handle,
      {convguard::direction::backward_data, dxDesc, wDesc, convDesc, dyDesc},
      cudnnFindConvolutionBackwardDataAlgorithmEx(handle, wDesc, w, dyDesc, dy, convDesc, dxDesc, dx,
                                                  requestedAlgoCount, returnedAlgoCount, perfResults,
                                                  workSpace, workSpaceSizeInBytes),
      requestedAlgoCount, returnedAlgoCount, perfResults, true);
}

inline cudnnStatus_t convguardGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t dwDesc,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t* sizeInBytes) {
  return convguard::detail::guard_size(
      "cudnnGetConvolutionBackwardFilterWorkspaceSize", handle,
      {convguard::direction::backward_filter, xDesc, dwDesc, convDesc, dyDesc}, algo,
      cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, xDesc, dyDesc, convDesc, dwDesc, algo,
                                                     sizeInBytes),
      sizeInBytes);
}

inline cudnnStatus_t convguardGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t dwDesc, int requestedAlgoCount,
    int* returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t* perfResults) {
  return convguard::detail::guard_search(
      "cudnnGetConvolutionBackwardFilterAlgorithm_v7", handle,
      {convguard::direction::backward_filter, xDesc, dwDesc, convDesc, dyDesc},
      cudnnGetConvolutionBackwardFilterAlgorithm_v7(handle, xDesc, dyDesc, convDesc, dwDesc,
                                                    requestedAlgoCount, returnedAlgoCount, perfResults),
      requestedAlgoCount, returnedAlgoCount, perfResults, false);
}

inline cudnnStatus_t convguardFindConvolutionBackwardFilterAlgorithm(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t dwDesc, int requestedAlgoCount,
    int* returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t* perfResults) {
  return convguard::detail::guard_search(
      "cudnnFindConvolutionBackwardFilterAlgorithm", handle,
      {convguard::direction::backward_filter, xDesc, dwDesc, convDesc, dyDesc},
      cudnnFindConvolutionBackwardFilterAlgorithm(handle, xDesc, dyDesc, convDesc, dwDesc, requestedAlgoCount,
                                                  returnedAlgoCount, perfResults),
      requestedAlgoCount, returnedAlgoCount, perfResults, false);
}

inline cudnnStatus_t convguardFindConvolutionBackwardFilterAlgorithmEx(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, const void* x, cudnnTensorDescriptor_t dyDesc,
    const void* dy, cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t dwDesc, void* dw,
    int requestedAlgoCount, int* returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t* perfResults,
    void* workSpace, size_t workSpaceSizeInBytes) {
  convguard::detail::align_workspace(workSpace, workSpaceSizeInBytes);
  return convguard::detail::guard_search(
      "cudnnFindConvolutionBackwardFilterAlgorithmEx", handle,
      {convguard::direction::backward_filter, xDesc, dwDesc, convDesc, dyDesc},
      cudnnFindConvolutionBackwardFilterAlgorithmEx(handle, xDesc, x, dyDesc, dy, convDesc, dwDesc, dw,
                                                    requestedAlgoCount, returnedAlgoCount, perfResults,
                                                    workSpace, workSpaceSizeInBytes),
      requestedAlgoCount, returnedAlgoCount, perfResults, true);
}

}  // extern "C"
#endif
