// Only compiled: our copy of cuDNN's numbers and signatures against NVIDIA's headers.
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <type_traits>

#include <convguard/detail/diagnosis/cudnn_abi.hpp>

namespace {

using namespace convguard::detail::cudnn_abi;

/// The type as a call passes it: an enumeration of the size of an int is an int.
template <class T>
struct passed {
  using type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
};
template <class Result, class... Parameters>
struct passed<Result(Parameters...)> {
  using type = typename passed<Result>::type(typename passed<Parameters>::type...);
};

template <class Ours, class Theirs>
constexpr bool called_alike = std::is_same_v<typename passed<Ours>::type, typename passed<Theirs>::type>;

template <class Ours, class Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return called_alike<Ours, Theirs> && static_cast<int>(ours) == static_cast<int>(theirs);
}

static_assert(called_alike<create_descriptor, decltype(cudnnBackendCreateDescriptor)>);
static_assert(called_alike<destroy_descriptor, decltype(cudnnBackendDestroyDescriptor)>);
static_assert(called_alike<set_attribute, decltype(cudnnBackendSetAttribute)>);
static_assert(called_alike<get_attribute, decltype(cudnnBackendGetAttribute)>);
static_assert(called_alike<finalize, decltype(cudnnBackendFinalize)>);
static_assert(std::is_pointer_v<cudnnHandle_t>);

static_assert(same(attr_convolution_comp_type, CUDNN_ATTR_CONVOLUTION_COMP_TYPE));
static_assert(same(attr_convolution_conv_mode, CUDNN_ATTR_CONVOLUTION_CONV_MODE));
static_assert(same(attr_convolution_dilations, CUDNN_ATTR_CONVOLUTION_DILATIONS));
static_assert(same(attr_convolution_filter_strides, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES));
static_assert(same(attr_convolution_post_paddings, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS));
static_assert(same(attr_convolution_pre_paddings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS));
static_assert(same(attr_convolution_spatial_dims, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS));
static_assert(same(attr_engineheur_mode, CUDNN_ATTR_ENGINEHEUR_MODE));
static_assert(same(attr_engineheur_operation_graph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
static_assert(same(attr_engineheur_results, CUDNN_ATTR_ENGINEHEUR_RESULTS));
static_assert(same(attr_execution_plan_engine_config, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
static_assert(same(attr_execution_plan_handle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
static_assert(same(attr_execution_plan_workspace_size, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
static_assert(same(attr_operationgraph_engine_global_count, CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT));
static_assert(same(attr_operationgraph_handle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
static_assert(same(attr_operationgraph_ops, CUDNN_ATTR_OPERATIONGRAPH_OPS));
static_assert(same(attr_operation_convolution_forward_alpha, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA));
static_assert(same(attr_operation_convolution_forward_beta, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA));
static_assert(same(attr_operation_convolution_forward_conv_desc,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC));
static_assert(same(attr_operation_convolution_forward_w, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
static_assert(same(attr_operation_convolution_forward_x, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
static_assert(same(attr_operation_convolution_forward_y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y));
static_assert(same(attr_tensor_byte_alignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
static_assert(same(attr_tensor_data_type, CUDNN_ATTR_TENSOR_DATA_TYPE));
static_assert(same(attr_tensor_dimensions, CUDNN_ATTR_TENSOR_DIMENSIONS));
static_assert(same(attr_tensor_strides, CUDNN_ATTR_TENSOR_STRIDES));
static_assert(same(attr_tensor_unique_id, CUDNN_ATTR_TENSOR_UNIQUE_ID));
static_assert(same(attr_variant_pack_data_pointers, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS));
static_assert(same(attr_variant_pack_unique_ids, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS));
static_assert(same(attr_variant_pack_workspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
static_assert(same(backend_convolution_descriptor, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR));
static_assert(same(backend_enginecfg_descriptor, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
static_assert(same(backend_engineheur_descriptor, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR));
static_assert(same(backend_execution_plan_descriptor, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR));
static_assert(same(backend_operationgraph_descriptor, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
static_assert(same(backend_operation_convolution_forward_descriptor,
                   CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR));
static_assert(same(backend_tensor_descriptor, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
static_assert(same(backend_variant_pack_descriptor, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR));
static_assert(same(cross_correlation, CUDNN_CROSS_CORRELATION));
static_assert(same(data_float, CUDNN_DATA_FLOAT));
static_assert(same(heur_mode_fallback, CUDNN_HEUR_MODE_FALLBACK));
static_assert(same(status_internal_error, CUDNN_STATUS_INTERNAL_ERROR));
static_assert(same(status_not_initialized, CUDNN_STATUS_NOT_INITIALIZED));
static_assert(same(status_not_supported, CUDNN_STATUS_NOT_SUPPORTED));
static_assert(same(status_sublibrary_version_mismatch, CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH));
static_assert(same(status_success, CUDNN_STATUS_SUCCESS));
static_assert(same(type_backend_descriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR));
static_assert(same(type_convolution_mode, CUDNN_TYPE_CONVOLUTION_MODE));
static_assert(same(type_data_type, CUDNN_TYPE_DATA_TYPE));
static_assert(same(type_float, CUDNN_TYPE_FLOAT));
static_assert(same(type_handle, CUDNN_TYPE_HANDLE));
static_assert(same(type_heur_mode, CUDNN_TYPE_HEUR_MODE));
static_assert(same(type_int64, CUDNN_TYPE_INT64));
static_assert(same(type_void_ptr, CUDNN_TYPE_VOID_PTR));
static_assert(same(cuda_memcpy_default, cudaMemcpyDefault));

}  // namespace
