// The functions of <convguard/compat.h>, which describes them, defined inline.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/compat.h>
#include <convguard/compat/options.hpp>
#include <convguard/compat/queries.hpp>
#include <convguard/detail/compat/handles.hpp>
#include <convguard/detail/compat/select_algorithm.hpp>

extern "C" {

inline cudnnStatus_t convguardCreate(cudnnHandle_t* handle) {
  return convguard::detail::create_handle(handle);
}

inline cudnnStatus_t convguardDestroy(cudnnHandle_t handle) {
  namespace detail = convguard::detail;
  detail::forget_handle(handle);
  const cudnnStatus_t status = cudnnDestroy(handle);
  if (status == CUDNN_STATUS_SUCCESS) return status;
  return detail::without_exceptions(
      [&]() -> cudnnStatus_t { detail::raise_for_caller(detail::cudnn_failure(status, "cudnnDestroy"), {}); },
      [&](convguard::report& /*unused*/) { return status; });
}

inline cudnnStatus_t convguardConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                                 cudnnTensorDescriptor_t xDesc, const void* x,
                                                 cudnnFilterDescriptor_t wDesc, const void* w,
                                                 cudnnConvolutionDescriptor_t convDesc,
                                                 cudnnConvolutionFwdAlgo_t algo, void* workSpace,
                                                 size_t workSpaceSizeInBytes, const void* beta,
                                                 cudnnTensorDescriptor_t yDesc, void* y) {
  convguard::detail::align_workspace(workSpace, workSpaceSizeInBytes);
  return convguard::detail::guarded(cudnnConvolutionForward, handle, alpha, xDesc, x, wDesc, w, convDesc,
                                    algo, workSpace, workSpaceSizeInBytes, beta, yDesc, y);
}

inline cudnnStatus_t convguardConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                                      cudnnFilterDescriptor_t wDesc, const void* w,
                                                      cudnnTensorDescriptor_t dyDesc, const void* dy,
                                                      cudnnConvolutionDescriptor_t convDesc,
                                                      cudnnConvolutionBwdDataAlgo_t algo, void* workSpace,
                                                      size_t workSpaceSizeInBytes, const void* beta,
                                                      cudnnTensorDescriptor_t dxDesc, void* dx) {
  convguard::detail::align_workspace(workSpace, workSpaceSizeInBytes);
  return convguard::detail::guarded(cudnnConvolutionBackwardData, handle, alpha, wDesc, w, dyDesc, dy,
                                    convDesc, algo, workSpace, workSpaceSizeInBytes, beta, dxDesc, dx);
}

inline cudnnStatus_t convguardConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                                        cudnnTensorDescriptor_t xDesc, const void* x,
                                                        cudnnTensorDescriptor_t dyDesc, const void* dy,
                                                        cudnnConvolutionDescriptor_t convDesc,
                                                        cudnnConvolutionBwdFilterAlgo_t algo, void* workSpace,
                                                        size_t workSpaceSizeInBytes, const void* beta,
                                                        cudnnFilterDescriptor_t dwDesc, void* dw) {
  convguard::detail::align_workspace(workSpace, workSpaceSizeInBytes);
  return convguard::detail::guarded(cudnnConvolutionBackwardFilter, handle, alpha, xDesc, x, dyDesc, dy,
                                    convDesc, algo, workSpace, workSpaceSizeInBytes, beta, dwDesc, dw);
}

inline cudnnStatus_t convguardConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha1, cudnnTensorDescriptor_t xDesc, const void* x,
    cudnnFilterDescriptor_t wDesc, const void* w, cudnnConvolutionDescriptor_t convDesc,
    cudnnConvolutionFwdAlgo_t algo, void* workSpace, size_t workSpaceSizeInBytes, const void* alpha2,
    cudnnTensorDescriptor_t zDesc, const void* z, cudnnTensorDescriptor_t biasDesc, const void* bias,
    cudnnActivationDescriptor_t activationDesc, cudnnTensorDescriptor_t yDesc, void* y) {
  convguard::detail::align_workspace(workSpace, workSpaceSizeInBytes);
  return convguard::detail::guarded(cudnnConvolutionBiasActivationForward, handle, alpha1, xDesc, x, wDesc, w,
                                    convDesc, algo, workSpace, workSpaceSizeInBytes, alpha2, zDesc, z,
                                    biasDesc, bias, activationDesc, yDesc, y);
}

inline cudnnStatus_t convguardGetConvolutionForwardAlgorithm(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc, convguardPreference_t preference,
    size_t memoryLimitInBytes, cudnnConvolutionFwdAlgo_t* algo) {
  return convguard::detail::select_algorithm<cudnnConvolutionFwdAlgoPerf_t>(
      "cudnnGetConvolutionForwardAlgorithm_v7", handle,
      {convguard::direction::forward, xDesc, wDesc, convDesc, yDesc}, preference, memoryLimitInBytes, algo,
      [&](auto... rest) {
        return cudnnGetConvolutionForwardAlgorithm_v7(handle, xDesc, wDesc, convDesc, yDesc, rest...);
      },
      [&](auto... rest) {
        return cudnnGetConvolutionForwardWorkspaceSize(handle, xDesc, wDesc, convDesc, yDesc, rest...);
      });
}

inline cudnnStatus_t convguardGetConvolutionBackwardDataAlgorithm(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc, convguardPreference_t preference,
    size_t memoryLimitInBytes, cudnnConvolutionBwdDataAlgo_t* algo) {
  return convguard::detail::select_algorithm<cudnnConvolutionBwdDataAlgoPerf_t>(
      "cudnnGetConvolutionBackwardDataAlgorithm_v7", handle,
      {convguard::direction::backward_data, dxDesc, wDesc, convDesc, dyDesc}, preference, memoryLimitInBytes,
      algo,
      [&](auto... rest) {
        return cudnnGetConvolutionBackwardDataAlgorithm_v7(handle, wDesc, dyDesc, convDesc, dxDesc, rest...);
      },
      [&](auto... rest) {
        return cudnnGetConvolutionBackwardDataWorkspaceSize(handle, wDesc, dyDesc, convDesc, dxDesc, rest...);
      });
}

inline cudnnStatus_t convguardGetConvolutionBackwardFilterAlgorithm(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t dwDesc, convguardPreference_t preference,
    size_t memoryLimitInBytes, cudnnConvolutionBwdFilterAlgo_t* algo) {
  return convguard::detail::select_algorithm<cudnnConvolutionBwdFilterAlgoPerf_t>(
      "cudnnGetConvolutionBackwardFilterAlgorithm_v7", handle,
      {convguard::direction::backward_filter, xDesc, dwDesc, convDesc, dyDesc}, preference,
      memoryLimitInBytes, algo,
      [&](auto... rest) {
        return cudnnGetConvolutionBackwardFilterAlgorithm_v7(handle, xDesc, dyDesc, convDesc, dwDesc,
                                                             rest...);
      },
      [&](auto... rest) {
        return cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, xDesc, dyDesc, convDesc, dwDesc,
                                                              rest...);
      });
}

inline cudnnStatus_t convguardPrepareConvolution(cudnnHandle_t handle, convguardDirection_t direction,
                                                 cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
                                                 cudnnConvolutionDescriptor_t convDesc,
                                                 cudnnTensorDescriptor_t yDesc, int algo,
                                                 cudnnTensorDescriptor_t biasDesc,
                                                 cudnnActivationDescriptor_t activationDesc) {
  return convguard::detail::prepare_legacy(handle, static_cast<int>(direction),
                                           {{}, xDesc, wDesc, convDesc, yDesc}, algo, biasDesc,
                                           activationDesc);
}

inline cudnnStatus_t convguardSetOptions(const convguardOptions_t* options) {
  const auto set = [options] {
    convguard::set_drop_in_options(
        convguard::detail::options_from(options != nullptr ? *options : convguardOptions_t{}));
    return CUDNN_STATUS_SUCCESS;
  };
  return convguard::detail::without_exceptions(
      set, [](convguard::report& /*unused*/) { return CUDNN_STATUS_BAD_PARAM; });
}

inline void convguardClearLastReport() { convguard::detail::drop_report(); }

inline const char* convguardGetLastReport() {
  const auto* last = convguard::detail::reports_of_this_thread().last;
  return last != nullptr ? last->text.c_str() : "";
}

inline const char* convguardGetLastReportJson() {
  const auto* last = convguard::detail::reports_of_this_thread().last;
  return last != nullptr ? last->json.c_str() : "";
}

}  // extern "C"
#endif
