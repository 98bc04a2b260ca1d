#include "cudnn/shadow.hpp"

#include <unordered_map>

namespace sim {

namespace {

std::unordered_map<const void*, shadow>& shadows() {
  static auto* const all = new std::unordered_map<const void*, shadow>;
  return *all;
}

template <class Element>
void assign(std::vector<Element>& to, const void* elements, std::int64_t count) {
  const auto* const first = static_cast<const Element*>(elements);
  to.assign(first, first + count);
}

void note_part(shadow& whole, cudnnBackendAttributeName_t name, const shadow& part) {
  auto& c = whole.problem;
  switch (name) {
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X: c.x = part.problem.x; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW: c.w = part.problem.x; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY:
    case CUDNN_ATTR_OPERATION_POINTWISE_YDESC: c.y = part.problem.x; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC:
      c.pad_begin = part.problem.pad_begin;
      c.pad_end = part.problem.pad_end;
      c.stride = part.problem.stride;
      c.dilation = part.problem.dilation;
      c.flip_filter = part.problem.flip_filter;
      whole.has_problem = true;
      break;
    case CUDNN_ATTR_OPERATIONGRAPH_OPS:
      // The operations are taken to come in the order in which they run.
      if (part.has_problem) whole.inherit(part);
      if (!part.has_problem && whole.has_problem) {
        c.fused = true;
        if (c.pass == direction::forward && !part.problem.y.dims.empty()) c.y = part.problem.y;
      }
      break;
    default: break;
  }
}

}  // namespace

void shadow::note(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t kind, std::int64_t count,
                  const void* elements) {
  if (elements == nullptr || count <= 0) return;
  const auto scalar = [&] {
    return kind == CUDNN_TYPE_DOUBLE ? *static_cast<const double*>(elements)
                                     : double{*static_cast<const float*>(elements)};
  };
  switch (name) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE: problem.x.type = *static_cast<const cudnnDataType_t*>(elements); break;
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT:
      problem.x.alignment = *static_cast<const std::int64_t*>(elements);
      break;
    case CUDNN_ATTR_TENSOR_DIMENSIONS: return assign(problem.x.dims, elements, count);
    case CUDNN_ATTR_TENSOR_STRIDES: return assign(problem.x.strides, elements, count);
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS: return assign(problem.pad_begin, elements, count);
    case CUDNN_ATTR_CONVOLUTION_POST_PADDINGS: return assign(problem.pad_end, elements, count);
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES: return assign(problem.stride, elements, count);
    case CUDNN_ATTR_CONVOLUTION_DILATIONS: return assign(problem.dilation, elements, count);
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
      problem.flip_filter = *static_cast<const cudnnConvolutionMode_t*>(elements) == CUDNN_CONVOLUTION;
      break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA: problem.alpha = scalar(); break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA: problem.beta = scalar(); break;
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: return assign(uids, elements, count);
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS: return assign(addresses, elements, count);
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE: workspace = *static_cast<const void* const*>(elements); break;
    default:
      for (std::int64_t i = 0; kind == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; ++i) {
        if (const auto* part = find_shadow(static_cast<const void* const*>(elements)[i]))
          note_part(*this, name, *part);
      }
  }
}

void shadow::inherit(const shadow& from) {
  from_handle = from_handle || from.from_handle;
  if (!from.has_problem) return;
  problem = from.problem;
  has_problem = true;
}

shadow& add_shadow(const void* descriptor, cudnnBackendDescriptorType_t type) {
  auto& made = shadows()[descriptor] = {};
  made.type = type;
  if (type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
    made.problem.pass = direction::backward_data;
  if (type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
    made.problem.pass = direction::backward_filter;
  return made;
}

shadow* find_shadow(const void* descriptor) {
  const auto found = shadows().find(descriptor);
  return found == shadows().end() ? nullptr : &found->second;
}

bool remove_shadow(const void* descriptor) { return shadows().erase(descriptor) != 0; }

}  // namespace sim
