// The legacy convolution calls, with their algorithm and workspace queries.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "cudnn/algorithms.hpp"
#include "cudnn/convolution.hpp"
#include "cudnn/legacy.hpp"

namespace sim {

namespace {

// The descriptors of a call, named as in the forward pass.
struct legacy_problem {
  direction pass;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t geometry;
  cudnnTensorDescriptor_t y;
};

struct legacy_operands {
  const void *alpha, *beta;
  const void *x, *w, *y;
  const void* workspace;
  std::size_t workspace_bytes;
};

tensor read_filter(cudnnFilterDescriptor_t descriptor) {
  tensor filter;
  cudnnTensorFormat_t format{};
  int rank = 0;
  std::array<int, CUDNN_DIM_MAX> dims{};
  pass_on(SIM_REAL(cudnnGetFilterNdDescriptor)(descriptor, CUDNN_DIM_MAX, &filter.type, &format, &rank,
                                               dims.data()));
  expect(rank >= 4, CUDNN_STATUS_BAD_PARAM, "the filter descriptor is not set, or has under 4 dimensions");
  expect_floating(filter.type);
  filter.dims.assign(dims.begin(), dims.begin() + rank);
  filter.strides.resize(filter.dims.size());
  std::vector<std::size_t> outer_first(filter.dims.size());
  std::iota(outer_first.begin(), outer_first.end(), 0);
  if (format == CUDNN_TENSOR_NHWC)
    std::rotate(outer_first.begin() + 1, outer_first.begin() + 2, outer_first.end());
  std::int64_t stride = filter.elements();
  for (const auto d : outer_first) filter.strides[d] = stride /= filter.dims[d];
  return filter;
}

void check_shapes(const convolution& c, int groups) {
  const std::size_t rank = c.stride.size() + 2;
  expect(c.x.dims.size() == rank && c.w.dims.size() == rank && c.y.dims.size() == rank,
         CUDNN_STATUS_BAD_PARAM, "the descriptors differ in rank");
  expect(rank <= 5, CUDNN_STATUS_NOT_SUPPORTED, "there are more than 3 spatial dimensions");
  expect(c.x.type == c.w.type && c.x.type == c.y.type, CUDNN_STATUS_BAD_PARAM, "the tensors differ in type");
  bool fits = c.x.dims[0] == c.y.dims[0] && c.x.dims[1] == c.w.dims[1] * groups &&
              c.y.dims[1] == c.w.dims[0] && c.w.dims[0] % groups == 0;
  for (std::size_t axis = 0; axis < c.stride.size(); ++axis) {
    const auto room =
        c.x.dims[axis + 2] + 2 * c.pad_begin[axis] - (c.w.dims[axis + 2] - 1) * c.dilation[axis] - 1;
    fits = fits && room >= 0 && c.y.dims[axis + 2] == room / c.stride[axis] + 1;
  }
  expect(fits, CUDNN_STATUS_BAD_PARAM, "the shapes of the tensors do not fit together");
}

std::pair<convolution, cudnnMathType_t> read_problem(const world& w, const legacy_problem& given) {
  expect(given.w != nullptr && given.geometry != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER,
         "a descriptor is null");
  convolution c;
  c.pass = given.pass;
  c.x = read_tensor(w, given.x, nullptr);
  c.w = read_filter(given.w);
  c.y = read_tensor(w, given.y, nullptr);

  int axes = 0, groups = 1;
  std::array<int, CUDNN_DIM_MAX> pad{}, stride{}, dilation{};
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t compute{};
  cudnnMathType_t math{};
  pass_on(SIM_REAL(cudnnGetConvolutionNdDescriptor)(given.geometry, CUDNN_DIM_MAX - 2, &axes, pad.data(),
                                                    stride.data(), dilation.data(), &mode, &compute));
  pass_on(SIM_REAL(cudnnGetConvolutionGroupCount)(given.geometry, &groups));
  pass_on(SIM_REAL(cudnnGetConvolutionMathType)(given.geometry, &math));
  c.pad_end = c.pad_begin = {pad.begin(), pad.begin() + axes};
  c.stride = {stride.begin(), stride.begin() + axes};
  c.dilation = {dilation.begin(), dilation.begin() + axes};
  c.flip_filter = mode == CUDNN_CONVOLUTION;
  check_shapes(c, groups);
  const bool in_own_type = compute == c.x.type && compute != CUDNN_DATA_BFLOAT16;
  expect(in_own_type || (compute == CUDNN_DATA_FLOAT && c.x.element_bytes() == 2), CUDNN_STATUS_NOT_SUPPORTED,
         "the compute type does not go with the tensors' type");
  return {std::move(c), math};
}

convolution supported(const world& w, const legacy_problem& given, int algorithm, bool fused = false) {
  auto [problem, math] = read_problem(w, given);
  problem.fused = fused;
  expect(algorithm >= 0 && algorithm < algorithm_count(given.pass), CUDNN_STATUS_BAD_PARAM,
         "there is no such algorithm");
  auto chosen = with_algorithm(w, std::move(problem), algorithm, math);
  if (!chosen) throw cudnn_failure{CUDNN_STATUS_NOT_SUPPORTED, "the algorithm does not support this problem"};
  return std::move(*chosen);
}

convolution with_operands(convolution c, const legacy_operands& given) {
  c.alpha = read_scale(given.alpha, c.x);
  c.beta = read_scale(given.beta, c.x);
  c.x.address = given.x;
  c.w.address = given.w;
  c.y.address = given.y;
  c.workspace = given.workspace;
  expect(c.workspace_bytes == 0 || (given.workspace != nullptr && given.workspace_bytes >= c.workspace_bytes),
         CUDNN_STATUS_BAD_PARAM, "the workspace is too small for the algorithm");
  return c;
}

cudnnStatus_t run_legacy(call which, cudnnHandle_t handle, const legacy_problem& problem, int algorithm,
                         const legacy_operands& operands) {
  if (empty_launches.load(std::memory_order_relaxed)) return CUDNN_STATUS_SUCCESS;
  return cudnn_call(which, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    launch_convolution(state, on, with_operands(supported(state.w(), problem, algorithm), operands), {});
  });
}

cudnnStatus_t tell_workspace(call which, cudnnHandle_t handle, const legacy_problem& problem, int algorithm,
                             std::size_t* bytes) {
  return cudnn_call(which, [&](cudnn_call_state& state) {
    state.use(handle);
    expect(bytes != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the result's address is null");
    *bytes = supported(state.w(), problem, algorithm).workspace_bytes;
  });
}

cudnnStatus_t tell_count(call which, cudnnHandle_t handle, direction pass, int* count) {
  return cudnn_call(which, [&](cudnn_call_state& state) {
    state.use(handle);
    expect(count != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the result's address is null");
    *count = algorithm_count(pass);
  });
}

// Supported algorithms by their made-up time, then the others. Only the calls that measure tell the time.
template <class Result>
cudnnStatus_t rank_algorithms(call which, bool timed, cudnnHandle_t handle, const legacy_problem& given,
                              int wanted, int* count, Result* results, const legacy_operands* in = nullptr) {
  return cudnn_call(which, [&](cudnn_call_state& state) {
    state.use(handle);
    auto& w = state.w();
    expect(wanted > 0 && count != nullptr && results != nullptr, CUDNN_STATUS_BAD_PARAM,
           "there is no room for results");
    const auto [problem, math] = read_problem(w, given);
    ++w.counts.heuristic_queries;
    if (in != nullptr && in->workspace_bytes != 0 && address_of(in->workspace) % 16 != 0)
      w.report("misaligned", "the workspace is not aligned to 16 bytes");
    std::vector<Result> all(static_cast<std::size_t>(algorithm_count(given.pass)));
    int algorithm = 0;
    for (auto& entry : all) {
      const auto chosen = with_algorithm(w, problem, algorithm, math);
      entry.status = chosen ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
      entry.time = chosen ? static_cast<float>(made_up_milliseconds(w, *chosen)) : -1;
      entry.memory = chosen ? chosen->workspace_bytes : 0;
      if (in != nullptr && entry.memory > in->workspace_bytes)
        entry.status = CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
      entry.determinism =
          is_deterministic(given.pass, algorithm) ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC;
      entry.mathType = math;
      entry.algo = static_cast<decltype(entry.algo)>(algorithm++);
    }
    std::stable_sort(all.begin(), all.end(), [](const Result& a, const Result& b) {
      return std::pair{a.status, a.time} < std::pair{b.status, b.time};
    });
    for (auto& entry : all) entry.time = timed ? entry.time : -1;
    *count = std::min(wanted, algorithm_count(given.pass));
    std::copy_n(all.begin(), *count, results);
  });
}

}  // namespace

// The queries of the three passes differ only in their names and in the order of their descriptors.
#define SIM_LEGACY_QUERIES(Pass, Short, pass, ...)                                                           \
  SIM_EXPORT cudnnStatus_t cudnnGetConvolution##Pass##WorkspaceSize(                                         \
      cudnnHandle_t handle, __VA_ARGS__, cudnnConvolution##Short##Algo_t algorithm, std::size_t* bytes) {    \
    return tell_workspace(call::cudnnGetConvolution##Pass##WorkspaceSize, handle, {pass, x, w, geometry, y}, \
                          algorithm, bytes);                                                                 \
  }                                                                                                          \
  SIM_EXPORT cudnnStatus_t cudnnGetConvolution##Pass##AlgorithmMaxCount(cudnnHandle_t handle, int* count) {  \
    return tell_count(call::cudnnGetConvolution##Pass##AlgorithmMaxCount, handle, pass, count);              \
  }                                                                                                          \
  SIM_EXPORT cudnnStatus_t cudnnGetConvolution##Pass##Algorithm_v7(                                          \
      cudnnHandle_t handle, __VA_ARGS__, int wanted, int* count,                                             \
      cudnnConvolution##Short##AlgoPerf_t* results) {                                                        \
    return rank_algorithms(call::cudnnGetConvolution##Pass##Algorithm_v7, false, handle,                     \
                           {pass, x, w, geometry, y}, wanted, count, results);                               \
  }                                                                                                          \
  SIM_EXPORT cudnnStatus_t cudnnFindConvolution##Pass##Algorithm(                                            \
      cudnnHandle_t handle, __VA_ARGS__, int wanted, int* count,                                             \
      cudnnConvolution##Short##AlgoPerf_t* results) {                                                        \
    return rank_algorithms(call::cudnnFindConvolution##Pass##Algorithm, true, handle,                        \
                           {pass, x, w, geometry, y}, wanted, count, results);                               \
  }

SIM_LEGACY_QUERIES(Forward, Fwd, direction::forward, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                   cudnnConvolutionDescriptor_t geometry, cudnnTensorDescriptor_t y)
SIM_LEGACY_QUERIES(BackwardData, BwdData, direction::backward_data, cudnnFilterDescriptor_t w,
                   cudnnTensorDescriptor_t y, cudnnConvolutionDescriptor_t geometry,
                   cudnnTensorDescriptor_t x)
SIM_LEGACY_QUERIES(BackwardFilter, BwdFilter, direction::backward_filter, cudnnTensorDescriptor_t x,
                   cudnnTensorDescriptor_t y, cudnnConvolutionDescriptor_t geometry,
                   cudnnFilterDescriptor_t w)

// The search in the caller's memory leaves the output as it was.
#define SIM_LEGACY_SEARCH(Pass, Short, pass, First, Second, Third)                                          \
  SIM_EXPORT cudnnStatus_t cudnnFindConvolution##Pass##AlgorithmEx(                                         \
      cudnnHandle_t handle, First, const void*, Second, const void*, cudnnConvolutionDescriptor_t geometry, \
      Third, void*, int wanted, int* count, cudnnConvolution##Short##AlgoPerf_t* results, void* workspace,  \
      std::size_t bytes) {                                                                                  \
    const legacy_operands in{{}, {}, {}, {}, {}, workspace, bytes};                                         \
    return rank_algorithms(call::cudnnFindConvolution##Pass##AlgorithmEx, true, handle,                     \
                           {pass, x, w, geometry, y}, wanted, count, results, &in);                         \
  }

SIM_LEGACY_SEARCH(Forward, Fwd, direction::forward, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                  cudnnTensorDescriptor_t y)
SIM_LEGACY_SEARCH(BackwardData, BwdData, direction::backward_data, cudnnFilterDescriptor_t w,
                  cudnnTensorDescriptor_t y, cudnnTensorDescriptor_t x)
SIM_LEGACY_SEARCH(BackwardFilter, BwdFilter, direction::backward_filter, cudnnTensorDescriptor_t x,
                  cudnnTensorDescriptor_t y, cudnnFilterDescriptor_t w)

SIM_EXPORT cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                                 cudnnTensorDescriptor_t x_layout, const void* x,
                                                 cudnnFilterDescriptor_t w_layout, const void* w,
                                                 cudnnConvolutionDescriptor_t geometry,
                                                 cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                                 std::size_t bytes, const void* beta,
                                                 cudnnTensorDescriptor_t y_layout, void* y) {
  return run_legacy(call::cudnnConvolutionForward, handle,
                    {direction::forward, x_layout, w_layout, geometry, y_layout}, algorithm,
                    {alpha, beta, x, w, y, workspace, bytes});
}

SIM_EXPORT cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                                      cudnnFilterDescriptor_t w_layout, const void* w,
                                                      cudnnTensorDescriptor_t dy_layout, const void* dy,
                                                      cudnnConvolutionDescriptor_t geometry,
                                                      cudnnConvolutionBwdDataAlgo_t algorithm,
                                                      void* workspace, std::size_t bytes, const void* beta,
                                                      cudnnTensorDescriptor_t dx_layout, void* dx) {
  return run_legacy(call::cudnnConvolutionBackwardData, handle,
                    {direction::backward_data, dx_layout, w_layout, geometry, dy_layout}, algorithm,
                    {alpha, beta, dx, w, dy, workspace, bytes});
}

SIM_EXPORT cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                                        cudnnTensorDescriptor_t x_layout, const void* x,
                                                        cudnnTensorDescriptor_t dy_layout, const void* dy,
                                                        cudnnConvolutionDescriptor_t geometry,
                                                        cudnnConvolutionBwdFilterAlgo_t algorithm,
                                                        void* workspace, std::size_t bytes, const void* beta,
                                                        cudnnFilterDescriptor_t dw_layout, void* dw) {
  return run_legacy(call::cudnnConvolutionBackwardFilter, handle,
                    {direction::backward_filter, x_layout, dw_layout, geometry, dy_layout}, algorithm,
                    {alpha, beta, x, dw, dy, workspace, bytes});
}

SIM_EXPORT cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha1, cudnnTensorDescriptor_t x_layout, const void* x,
    cudnnFilterDescriptor_t w_layout, const void* w, cudnnConvolutionDescriptor_t geometry,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, std::size_t bytes, const void* alpha2,
    cudnnTensorDescriptor_t z_layout, const void* z, cudnnTensorDescriptor_t bias_layout, const void* bias,
    cudnnActivationDescriptor_t function, cudnnTensorDescriptor_t y_layout, void* y) {
  if (empty_launches.load(std::memory_order_relaxed)) return CUDNN_STATUS_SUCCESS;
  return cudnn_call(call::cudnnConvolutionBiasActivationForward, [&](cudnn_call_state& state) {
    const auto& on = state.use_here(handle);
    const auto mode = read_activation(function).mode;
    expect(mode == CUDNN_ACTIVATION_RELU || mode == CUDNN_ACTIVATION_IDENTITY, CUDNN_STATUS_NOT_SUPPORTED,
           "the activation must be ReLU or identity");
    auto c = with_operands(
        supported(state.w(), {direction::forward, x_layout, w_layout, geometry, y_layout}, algorithm, true),
        {alpha1, alpha2, x, w, y, workspace, bytes});
    const auto residual = read_tensor(state.w(), z_layout, z);
    const auto offsets = read_tensor(state.w(), bias_layout, bias);
    expect(z != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "z is null");
    expect(residual.dims == c.y.dims && residual.type == c.y.type, CUDNN_STATUS_BAD_PARAM,
           "z must be like y");
    expect(offsets.dims[1] == c.y.dims[1] && offsets.elements() == c.y.dims[1], CUDNN_STATUS_BAD_PARAM,
           "the bias must have one element for each filter");

    std::vector<pointwise> epilogue{{pointwise::operation::add, 1, residual, std::exchange(c.beta, 0)},
                                    {pointwise::operation::add, 1, offsets}};
    // As in the real library, every other algorithm applies ReLU even when asked for identity.
    if (mode == CUDNN_ACTIVATION_RELU || algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) {
      epilogue.push_back({pointwise::operation::relu, 1, std::nullopt});
    }
    launch_convolution(state, on, std::move(c), std::move(epilogue));
  });
}

}  // namespace sim
