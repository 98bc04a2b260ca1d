// The numbers and signatures of cuDNN 9 that diagnosis uses, so that the doctor builds without NVIDIA's
// headers. Each number has cuDNN's name in lower case. tests/diagnosis/cudnn_abi.cpp compares all with
// cudnn.h.
#pragma once

#include <cstdint>

namespace convguard::detail::cudnn_abi {

enum status : int {
  status_success = 0,
  status_not_initialized = 1001,
  status_sublibrary_version_mismatch = 1002,
  status_not_supported = 3000,
  status_internal_error = 4000,
};

enum descriptor_type : int {
  backend_convolution_descriptor = 1,
  backend_enginecfg_descriptor = 3,
  backend_engineheur_descriptor = 4,
  backend_execution_plan_descriptor = 5,
  backend_operation_convolution_forward_descriptor = 10,
  backend_operationgraph_descriptor = 15,
  backend_variant_pack_descriptor = 16,
  backend_tensor_descriptor = 17,
};

enum attribute_name : int {
  attr_convolution_comp_type = 100,
  attr_convolution_conv_mode = 101,
  attr_convolution_dilations = 102,
  attr_convolution_filter_strides = 103,
  attr_convolution_post_paddings = 104,
  attr_convolution_pre_paddings = 105,
  attr_convolution_spatial_dims = 106,
  attr_engineheur_mode = 200,
  attr_engineheur_operation_graph = 201,
  attr_engineheur_results = 202,
  attr_execution_plan_handle = 400,
  attr_execution_plan_engine_config = 401,
  attr_execution_plan_workspace_size = 402,
  attr_operation_convolution_forward_alpha = 700,
  attr_operation_convolution_forward_beta = 701,
  attr_operation_convolution_forward_conv_desc = 702,
  attr_operation_convolution_forward_w = 703,
  attr_operation_convolution_forward_x = 704,
  attr_operation_convolution_forward_y = 705,
  attr_operationgraph_handle = 800,
  attr_operationgraph_ops = 801,
  attr_operationgraph_engine_global_count = 802,
  attr_tensor_byte_alignment = 900,
  attr_tensor_data_type = 901,
  attr_tensor_dimensions = 902,
  attr_tensor_strides = 903,
  attr_tensor_unique_id = 906,
  attr_variant_pack_unique_ids = 1000,
  attr_variant_pack_data_pointers = 1001,
  attr_variant_pack_workspace = 1003,
};

enum attribute_type : int {
  type_handle = 0,
  type_data_type = 1,
  type_int64 = 3,
  type_float = 4,
  type_void_ptr = 6,
  type_convolution_mode = 7,
  type_heur_mode = 8,
  type_backend_descriptor = 15,
};

// Values of attributes.
inline constexpr int data_float = 0;
inline constexpr int cross_correlation = 1;
inline constexpr int heur_mode_fallback = 2;

inline constexpr int cuda_memcpy_default = 4;  ///< The CUDA runtime's cudaMemcpyDefault.

using create_descriptor = status(descriptor_type, void**);
using destroy_descriptor = status(void*);
using set_attribute = status(void*, attribute_name, attribute_type, std::int64_t, const void*);
using get_attribute = status(void*, attribute_name, attribute_type, std::int64_t, std::int64_t*, void*);
using finalize = status(void*);

}  // namespace convguard::detail::cudnn_abi
