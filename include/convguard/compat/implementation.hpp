// Include this in exactly one C++17 file of a program whose other files use <convguard/compat.h>. A program
// that links convguard::compiled needs no such file, but may have one.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <tuple>

#include <convguard/compat/drop_ins.hpp>

namespace convguard::detail {

// An inline function is emitted, and a static library's is linked, only where it is used. This uses them all.
// NOLINTNEXTLINE(misc-definitions-in-headers,bugprone-throwing-static-initialization)
auto compat_functions = std::make_tuple(
    &convguardCreate, &convguardDestroy, &convguardConvolutionForward, &convguardConvolutionBackwardData,
    &convguardConvolutionBackwardFilter, &convguardConvolutionBiasActivationForward,
    &convguardGetConvolutionForwardAlgorithm, &convguardGetConvolutionBackwardDataAlgorithm,
    &convguardGetConvolutionBackwardFilterAlgorithm, &convguardGetConvolutionForwardWorkspaceSize,
    &convguardGetConvolutionForwardAlgorithm_v7, &convguardFindConvolutionForwardAlgorithm,
    &convguardFindConvolutionForwardAlgorithmEx, &convguardGetConvolutionBackwardDataWorkspaceSize,
    &convguardGetConvolutionBackwardDataAlgorithm_v7, &convguardFindConvolutionBackwardDataAlgorithm,
    &convguardFindConvolutionBackwardDataAlgorithmEx, &convguardGetConvolutionBackwardFilterWorkspaceSize,
    &convguardGetConvolutionBackwardFilterAlgorithm_v7, &convguardFindConvolutionBackwardFilterAlgorithm,
    &convguardFindConvolutionBackwardFilterAlgorithmEx, &convguardPrepareConvolution, &convguardSetOptions,
    &convguardClearLastReport, &convguardGetLastReport, &convguardGetLastReportJson);

}  // namespace convguard::detail
#endif
