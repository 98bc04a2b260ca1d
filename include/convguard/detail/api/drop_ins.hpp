// Defines what <convguard/compat.h> and <convguard/compat/options.hpp> declare.
#pragma once

#include <memory>

#include <convguard/compat.h>
#include <convguard/calls.hpp>
#include <convguard/compat/options.hpp>
#include <convguard/detail/api/select_algorithm.hpp>
#include <convguard/detail/compat/handles.hpp>
#include <convguard/detail/compat/queries.hpp>

namespace convguard {

CONVGUARD_DETAIL_API void set_drop_in_options(const options& given) {
  detail::drop_in_options::all().set(given);
  detail::drop_in_contexts::all().forget_all();
}

namespace detail {

/// Converts the options of a C program. Throws `usage_error`.
inline options options_from(const convguardOptions_t& given) {
  struct callers_allocator final : allocator {
    explicit callers_allocator(const convguardOptions_t& functions) : c(functions) {}
    void* allocate(std::size_t bytes, cudaStream_t stream) override {
      return c.allocate(c.userData, bytes, stream);
    }
    void deallocate(void* data, std::size_t bytes, cudaStream_t stream) noexcept override {
      c.deallocate(c.userData, data, bytes, stream);
    }
    convguardOptions_t c;
  };
  if ((given.allocate == nullptr) != (given.deallocate == nullptr))
    refuse(cause::invalid_usage, {"only one of allocate and deallocate is set"}, {"set both, or neither"});
  options result;
  if (given.allocate != nullptr) result.allocator = std::make_shared<callers_allocator>(given);
  if (given.reclaim != nullptr)
    result.reclaim_hooks.emplace_back([given](std::size_t bytes) { given.reclaim(given.userData, bytes); });
  if (given.observer != nullptr) {
    result.observer = [given](const notice& event) {
      given.observer(given.userData, to_string(event.kind), event.message.c_str(), to_json(event).c_str());
    };
  }
  result.policy.snapshot = given.snapshot != 0;
  result.policy.verify = given.verify != 0;
  result.policy.finish_without_cudnn = given.finishWithoutCudnn != 0;
  return result;
}

}  // namespace detail
}  // namespace convguard

extern "C" {

// The six functions of one direction. A, B and Out are the types of the descriptors of its inputs and output.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parts of names.
#define CONVGUARD_DETAIL_DROP_INS(Pass, Algo, Result, A, B, Out)                                             \
  CONVGUARD_DETAIL_API cudnnStatus_t convguardConvolution##Pass(                                             \
      cudnnHandle_t handle, const void* alpha, A a_desc, const void* a, B b_desc, const void* b,             \
      cudnnConvolutionDescriptor_t conv, Algo algo, void* workspace, size_t bytes, const void* beta,         \
      Out out_desc, void* out) {                                                                             \
    convguard::detail::align_workspace(workspace, bytes);                                                    \
    return convguard::detail::guarded(cudnnConvolution##Pass, handle, alpha, a_desc, a, b_desc, b, conv,     \
                                      algo, workspace, bytes, beta, out_desc, out);                          \
  }                                                                                                          \
  CONVGUARD_DETAIL_API cudnnStatus_t convguardGetConvolution##Pass##WorkspaceSize(                           \
      cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t conv, Out out, Algo algo,                 \
      size_t* bytes) {                                                                                       \
    return convguard::detail::guard_size("cudnnGetConvolution" #Pass "WorkspaceSize",                        \
                                         cudnnGetConvolution##Pass##WorkspaceSize, handle, a, b, conv, out,  \
                                         algo, bytes);                                                       \
  }                                                                                                          \
  CONVGUARD_DETAIL_API cudnnStatus_t convguardGetConvolution##Pass##Algorithm_v7(                            \
      cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t conv, Out out, int wanted, int* count,    \
      Result* results) {                                                                                     \
    return convguard::detail::guard_search("cudnnGetConvolution" #Pass "Algorithm_v7",                       \
                                           cudnnGetConvolution##Pass##Algorithm_v7, handle, a, b, conv, out, \
                                           wanted, count, results);                                          \
  }                                                                                                          \
  CONVGUARD_DETAIL_API cudnnStatus_t convguardFindConvolution##Pass##Algorithm(                              \
      cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t conv, Out out, int wanted, int* count,    \
      Result* results) {                                                                                     \
    return convguard::detail::guard_search("cudnnFindConvolution" #Pass "Algorithm",                         \
                                           cudnnFindConvolution##Pass##Algorithm, handle, a, b, conv, out,   \
                                           wanted, count, results);                                          \
  }                                                                                                          \
  CONVGUARD_DETAIL_API cudnnStatus_t convguardFindConvolution##Pass##AlgorithmEx(                            \
      cudnnHandle_t handle, A a_desc, const void* a, B b_desc, const void* b,                                \
      cudnnConvolutionDescriptor_t conv, Out out_desc, void* out, int wanted, int* count, Result* results,   \
      void* workspace, size_t bytes) {                                                                       \
    convguard::detail::align_workspace(workspace, bytes);                                                    \
    const cudnnStatus_t status = cudnnFindConvolution##Pass##AlgorithmEx(                                    \
        handle, a_desc, a, b_desc, b, conv, out_desc, out, wanted, count, results, workspace, bytes);        \
    if (status == CUDNN_STATUS_SUCCESS)                                                                      \
      convguard::detail::promote_best(cudnnGetConvolution##Pass##Algorithm_v7, handle, a_desc, b_desc, conv, \
                                      out_desc, bytes, wanted, *count, results);                             \
    return convguard::detail::amend_search(                                                                  \
        "cudnnFindConvolution" #Pass "AlgorithmEx", handle,                                                  \
        convguard::detail::name_descriptors(a_desc, b_desc, conv, out_desc), status, wanted, count, results, \
        true);                                                                                               \
  }                                                                                                          \
  CONVGUARD_DETAIL_API cudnnStatus_t convguardGetConvolution##Pass##Algorithm(                               \
      cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t conv, Out out,                            \
      convguardPreference_t preference, size_t limit, Algo* algo) {                                          \
    return convguard::detail::select_algorithm<Result>(                                                      \
        "cudnnGetConvolution" #Pass "Algorithm_v7", cudnnGetConvolution##Pass##Algorithm_v7,                 \
        cudnnGetConvolution##Pass##WorkspaceSize, handle, a, b, conv, out, preference, limit, algo);         \
  }
// NOLINTEND(bugprone-macro-parentheses)

CONVGUARD_DETAIL_DROP_INS(Forward, cudnnConvolutionFwdAlgo_t, cudnnConvolutionFwdAlgoPerf_t,
                          cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t)
CONVGUARD_DETAIL_DROP_INS(BackwardData, cudnnConvolutionBwdDataAlgo_t, cudnnConvolutionBwdDataAlgoPerf_t,
                          cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t)
CONVGUARD_DETAIL_DROP_INS(BackwardFilter, cudnnConvolutionBwdFilterAlgo_t,
                          cudnnConvolutionBwdFilterAlgoPerf_t, cudnnTensorDescriptor_t,
                          cudnnTensorDescriptor_t, cudnnFilterDescriptor_t)
#undef CONVGUARD_DETAIL_DROP_INS

CONVGUARD_DETAIL_API cudnnStatus_t convguardConvolutionBiasActivationForward(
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

CONVGUARD_DETAIL_API cudnnStatus_t convguardPrepareConvolution(
    cudnnHandle_t handle, convguardDirection_t direction, cudnnTensorDescriptor_t xDesc,
    cudnnFilterDescriptor_t wDesc, cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc,
    int algo, cudnnTensorDescriptor_t biasDesc, cudnnActivationDescriptor_t activationDesc) {
  namespace detail = convguard::detail;
  constexpr const char* name = "convguardPrepareConvolution";
  const bool fused = biasDesc != nullptr || activationDesc != nullptr;
  const int way = static_cast<int>(direction);
  if (way < CONVGUARD_FORWARD || way > (fused ? CONVGUARD_FORWARD : CONVGUARD_BACKWARD_FILTER))
    return detail::pass_on(name, CUDNN_STATUS_BAD_PARAM);
  const detail::legacy_descriptors layer{static_cast<convguard::direction>(way), xDesc, wDesc, convDesc,
                                         yDesc};
  detail::legacy_call call{name, handle,  layer, {},    nullptr,  nullptr,       algo,
                           0,    nullptr, fused, yDesc, biasDesc, activationDesc};
  call.has_scales = false;
  return detail::legacy_fallback(call).prepare();
}

CONVGUARD_DETAIL_API cudnnStatus_t convguardCreate(cudnnHandle_t* handle) {
  return convguard::detail::create_handle(handle);
}

CONVGUARD_DETAIL_API cudnnStatus_t convguardDestroy(cudnnHandle_t handle) {
  namespace detail = convguard::detail;
  detail::forget_handle(handle);
  const cudnnStatus_t status = cudnnDestroy(handle);
  if (status == CUDNN_STATUS_SUCCESS) return status;
  return detail::without_exceptions(
      [&]() -> cudnnStatus_t { detail::raise_for_caller(detail::cudnn_failure(status, "cudnnDestroy"), {}); },
      [&](convguard::report& /*unused*/) { return status; });
}

CONVGUARD_DETAIL_API cudnnStatus_t convguardSetOptions(const convguardOptions_t* options) {
  const auto set = [options] {
    convguard::set_drop_in_options(
        convguard::detail::options_from(options != nullptr ? *options : convguardOptions_t{}));
    return CUDNN_STATUS_SUCCESS;
  };
  return convguard::detail::without_exceptions(
      set, [](convguard::report& /*unused*/) { return CUDNN_STATUS_BAD_PARAM; });
}

CONVGUARD_DETAIL_API void convguardClearLastReport() { convguard::detail::drop_report(); }

CONVGUARD_DETAIL_API const char* convguardGetLastReport() {
  const auto* last = convguard::detail::reports_of_this_thread().last;
  return last != nullptr ? last->text.c_str() : "";
}

CONVGUARD_DETAIL_API const char* convguardGetLastReportJson() {
  const auto* last = convguard::detail::reports_of_this_thread().last;
  return last != nullptr ? last->json.c_str() : "";
}

}  // extern "C"
