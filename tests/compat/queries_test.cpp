// The calls that come before a legacy convolution, and the workspace that it is given.
#include <catch2/generators/catch_generators.hpp>

#include <array>

#include "compat/layer.hpp"

namespace {

constexpr auto winograd = CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
constexpr auto tiling = CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING;

template <class Query>
std::pair<cudnnStatus_t, std::size_t> size_of(Query query, const layer& l, cudnnConvolutionFwdAlgo_t algo) {
  std::size_t bytes = 1;
  const cudnnStatus_t status = query(l.handle, l.x_desc, l.w_desc, l.conv, l.y_desc, algo, &bytes);
  return {status, bytes};
}

cudnnStatus_t forward_in(const layer& l, cudnnConvolutionFwdAlgo_t algo, void* workspace, std::size_t bytes) {
  return convguardConvolutionForward(l.handle, &l.alpha, l.x_desc, l.x.data(), l.w_desc, l.w.data(), l.conv,
                                     algo, workspace, bytes, &l.beta, l.y_desc, l.y.data());
}

/// Searches in one of cuDNN's three ways, and convolves as the first result says.
template <class Result, class Ranked, class Timed, class InPlace, class Convolve, class A, class B, class C>
void search_and_convolve(int way, Ranked ranked, Timed timed, InPlace in_place, Convolve convolve,
                         const layer& l, const A& a_desc, void* a, const B& b_desc, void* b,
                         const C& out_desc, void* out) {
  Result best{};
  int count = 0;
  CONVGUARD_CHECK(way == 0   ? ranked(l.handle, a_desc, b_desc, l.conv, out_desc, 1, &count, &best)
                  : way == 1 ? timed(l.handle, a_desc, b_desc, l.conv, out_desc, 1, &count, &best)
                             : in_place(l.handle, a_desc, a, b_desc, b, l.conv, out_desc, out, 1, &count,
                                        &best, nullptr, 0));
  REQUIRE(count == 1);
  CHECK(best.status == CUDNN_STATUS_SUCCESS);
  const cg::device_buffer workspace(best.memory);
  CONVGUARD_CHECK(convolve(l.handle, &l.alpha, a_desc, a, b_desc, b, l.conv, best.algo, workspace.data(),
                           best.memory, &l.beta, out_desc, out));
  CONVGUARD_CHECK(cudaDeviceSynchronize());
}

}  // namespace

TEST_CASE("a size that fits is cuDNN's, and an unsupported algorithm needs none") {
  const own_handle handle;
  layer_shape shape = unseen_shape();
  const layer plain(handle, shape);
  const auto bare = size_of(cudnnGetConvolutionForwardWorkspaceSize, plain, tiling);
  CHECK(bare.second > 0);
  CHECK(size_of(convguardGetConvolutionForwardWorkspaceSize, plain, tiling) == bare);

  shape.stride = 2;
  const layer strided(handle, shape);
  CHECK(size_of(cudnnGetConvolutionForwardWorkspaceSize, strided, winograd).first != CUDNN_STATUS_SUCCESS);
  CHECK(size_of(convguardGetConvolutionForwardWorkspaceSize, strided, winograd) ==
        std::pair{CUDNN_STATUS_SUCCESS, std::size_t{0}});
  CONVGUARD_CHECK(forward_in(strided, winograd, nullptr, 0));
  CHECK(agree(strided.output(), strided.expected()));
}

TEST_CASE("a size that does not fit is given as 0") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle, {8, 64, 16});
  const values expected = l.expected();
  const std::size_t needed = size_of(cudnnGetConvolutionForwardWorkspaceSize, l, tiling).second;
  gpu->set_free(needed / 2);
  CHECK(size_of(convguardGetConvolutionForwardWorkspaceSize, l, tiling).second == 0);
  CHECK(cudaGetLastError() == cudaSuccess);
  CONVGUARD_CHECK(forward_in(l, tiling, nullptr, 0));
  CHECK(agree(l.output(), expected));
}

TEST_CASE("the first answer about a size stands, whatever is free later") {
  const simulated gpu;
  const own_handle handle;
  const bool fits_at_first = GENERATE(false, true);
  const layer l(handle, {fits_at_first ? 5 : 6, 64, 16});
  const std::size_t needed = size_of(cudnnGetConvolutionForwardWorkspaceSize, l, tiling).second;
  for (const bool fits : {fits_at_first, !fits_at_first}) {
    gpu->set_free(fits ? 16 * sim::gib : needed / 2);
    CHECK(size_of(convguardGetConvolutionForwardWorkspaceSize, l, tiling).second ==
          (fits_at_first ? needed : 0));
  }
}

TEST_CASE("a workspace that is sized first can be allocated after the tensors") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle, {7, 64, 16});
  const values expected = l.expected();
  const std::size_t needed = size_of(cudnnGetConvolutionForwardWorkspaceSize, l, tiling).second;
  gpu->set_free(8 * needed);
  const std::size_t bytes = size_of(convguardGetConvolutionForwardWorkspaceSize, l, tiling).second;
  const cg::device_buffer tensors(7 * needed + needed / 2), workspace(bytes);
  CONVGUARD_CHECK(forward_in(l, tiling, workspace.data(), bytes));
  CHECK(agree(l.output(), expected));
}

TEST_CASE("the workspace limit caps every answer, and no lowered size looks cheaper than a rival's") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle, {9, 64, 16});
  cg::options limited;
  limited.policy.workspace_limit = 300'000;
  cg::set_drop_in_options(limited);
  std::array<cudnnConvolutionFwdAlgoPerf_t, 8> own{}, guarded{};
  int count = 0, lowered = 0;
  CONVGUARD_CHECK(cudnnGetConvolutionForwardAlgorithm_v7(handle, l.x_desc, l.w_desc, l.conv, l.y_desc, 8,
                                                         &count, own.data()));
  CONVGUARD_CHECK(convguardGetConvolutionForwardAlgorithm_v7(handle, l.x_desc, l.w_desc, l.conv, l.y_desc, 8,
                                                             &count, guarded.data()));
  for (std::size_t i = 0; i < own.size() && own[i].status == CUDNN_STATUS_SUCCESS; ++i) {
    const bool is_over = own[i].memory > limited.policy.workspace_limit;
    lowered += is_over ? 1 : 0;
    CHECK(guarded[i].algo == own[i].algo);
    CHECK(guarded[i].memory == (!is_over ? own[i].memory : i == 0 ? 0 : limited.policy.workspace_limit));
    CHECK(size_of(convguardGetConvolutionForwardWorkspaceSize, l, own[i].algo).second == guarded[i].memory);
  }
  CHECK(lowered >= 2);
  cg::set_drop_in_options({});
}

TEST_CASE("a search in a workspace that we lowered does not end on a slow algorithm") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle, {10, 64, 16});
  const values expected = l.expected();
  cg::options limited;
  limited.policy.workspace_limit = 1024;
  cg::set_drop_in_options(limited);
  cudnnConvolutionFwdAlgoPerf_t best{};
  std::array<cudnnConvolutionFwdAlgoPerf_t, 8> found{};
  int count = 0;
  CONVGUARD_CHECK(
      cudnnGetConvolutionForwardAlgorithm_v7(handle, l.x_desc, l.w_desc, l.conv, l.y_desc, 1, &count, &best));
  REQUIRE(best.memory > limited.policy.workspace_limit);
  const cg::device_buffer workspace(size_of(convguardGetConvolutionForwardWorkspaceSize, l, tiling).second);
  CONVGUARD_CHECK(convguardFindConvolutionForwardAlgorithmEx(
      handle, l.x_desc, l.x.data(), l.w_desc, l.w.data(), l.conv, l.y_desc, l.y.data(), GENERATE(1, 8),
      &count, found.data(), workspace.data(), workspace.bytes()));
  CHECK(found[0].algo == best.algo);
  CHECK(found[0].memory <= workspace.bytes());
  CONVGUARD_CHECK(forward_in(l, found[0].algo, workspace.data(), workspace.bytes()));
  CHECK(agree(l.output(), expected));
  cg::set_drop_in_options({});
}

TEST_CASE("a graph with a fallback outlives its handle, and gives its memory back") {
  const simulated gpu;
  const own_handle other;
  const cg::stream stream;
  const layer healthy(other), l(other, unseen_shape());
  const values expected = l.expected();
  const std::size_t allocations = gpu->live().allocations;
  cudnnHandle_t handle = nullptr;
  CONVGUARD_CHECK(cudnnCreate(&handle));
  CONVGUARD_CHECK(cudnnSetStream(handle, stream.get()));
  need_workspace(gpu);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  CONVGUARD_CHECK(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  CONVGUARD_CHECK(convguardConvolutionForward(handle, &l.alpha, l.x_desc, l.x.data(), l.w_desc, l.w.data(),
                                              l.conv, CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, nullptr, 0, &l.beta,
                                              l.y_desc, l.y.data()));
  CONVGUARD_CHECK(cudaStreamEndCapture(stream.get(), &graph));
  CONVGUARD_CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
  CONVGUARD_CHECK(GENERATE(false, true) ? convguardDestroy(handle) : cudnnDestroy(handle));
  CHECK(gpu->live().allocations == allocations + 1);
  CONVGUARD_CHECK(cudaGraphLaunch(runnable, stream.get()));
  CHECK(agree(l.output(), expected));

  CONVGUARD_CHECK(cudaGraphExecDestroy(runnable));
  CONVGUARD_CHECK(cudaGraphDestroy(graph));
  CONVGUARD_CHECK(cudaDeviceSynchronize());
  gpu->clear_rules();
  CONVGUARD_CHECK(forward_in(healthy, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, nullptr, 0));
  CHECK(gpu->live().allocations == allocations);
}

TEST_CASE("a refused descriptor is told with its argument, and a value that would do") {
  const cg::convolution_descriptor c;
  const cg::tensor_descriptor t;
  const cg::filter_descriptor w;
  const auto tells = [](auto call, const char* argument, const char* remedy) {
    const cg::outcome done = cg::try_call(call);
    REQUIRE_FALSE(done.ok());
    INFO(cg::to_string(done.report()));
    CHECK(cg::detail::contains(done.report().message, argument));
    CHECK(cg::detail::contains(done.report().remedy, remedy));
  };
  const auto set = [&](int padding, int stride, int dilation, cudnnDataType_t compute) {
    return [=, &c] {
      CONVGUARD_CHECK(cudnnSetConvolution2dDescriptor(c, padding, 0, stride, 1, dilation, 1,
                                                      CUDNN_CROSS_CORRELATION, compute));
    };
  };
  tells(set(0, 1, 1, CUDNN_DATA_BFLOAT16), "computeType", "CUDNN_DATA_FLOAT");
  tells(set(-1, 1, 1, CUDNN_DATA_FLOAT), "padding", "0 or more");
  tells(set(0, 0, 1, CUDNN_DATA_FLOAT), "stride", "1 or more");
  tells(set(0, 1, 0, CUDNN_DATA_FLOAT), "dilation", "1 or more");
  tells([&] { CONVGUARD_CHECK(cudnnSetConvolutionGroupCount(c, 0)); }, "groupCount", "1 or more");
  constexpr auto nchw = CUDNN_TENSOR_NCHW;
  tells([&] { CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(t, nchw, CUDNN_DATA_FLOAT, 0, 1, 1, 1)); },
        "size of 0", "1 or more");
  tells([&] { CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(t, nchw, CUDNN_DATA_FLOAT, 4096, 1024, 32, 32)); },
        "size", "2^31");
  tells([&] { CONVGUARD_CHECK(cudnnSetFilter4dDescriptor(w, CUDNN_DATA_FLOAT, nchw, 1, 0, 3, 3)); },
        "size of 0", "1 or more");
}

TEST_CASE("a program that goes through the algorithms hears which are unsupported") {
  const own_handle handle;
  const layer l(handle, {3, 8, 10, 2});
  for (int number = 0; number < CUDNN_CONVOLUTION_FWD_ALGO_COUNT; ++number) {
    const auto algo = static_cast<cudnnConvolutionFwdAlgo_t>(number);
    CHECK(size_of(convguardGetConvolutionForwardWorkspaceSize, l, algo).first ==
          size_of(cudnnGetConvolutionForwardWorkspaceSize, l, algo).first);
  }
  // One that runs each has chosen each.
  const values expected = l.expected();
  for (int number = 0; number < CUDNN_CONVOLUTION_FWD_ALGO_COUNT; ++number) {
    const auto algo = static_cast<cudnnConvolutionFwdAlgo_t>(number);
    const auto [status, bytes] = size_of(convguardGetConvolutionForwardWorkspaceSize, l, algo);
    REQUIRE(status == CUDNN_STATUS_SUCCESS);
    const cg::device_buffer workspace(bytes);
    CONVGUARD_CHECK(forward_in(l, algo, workspace.data(), bytes));
    CHECK(agree(l.output(), expected));
  }
}

TEST_CASE("captured calls run in their own workspaces, so their graphs can run side by side") {
  const simulated gpu;
  const own_handle handle;
  const layer_shape shape = unseen_shape();
  const std::array<layer, 2> layers{layer(handle, shape), layer(handle, shape)};
  const values expected = layers[0].expected();
  const std::array<cg::device_buffer, 2> workspaces{cg::device_buffer(2 * sim::mib),
                                                    cg::device_buffer(2 * sim::mib)};
  const std::array<cg::stream, 2> streams{cg::stream(cudaStreamNonBlocking),
                                          cg::stream(cudaStreamNonBlocking)};
  const auto convolve = [&](std::size_t i) {
    CONVGUARD_CHECK(
        forward_in(layers[i], CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, workspaces[i].data(), 2 * sim::mib));
  };
  need_workspace(gpu);
  CONVGUARD_CHECK(cudnnSetStream(handle, streams[0].get()));
  if (GENERATE(false, true)) convolve(0);
  CONVGUARD_CHECK(cudaDeviceSynchronize());
  const std::uint64_t allocations = gpu->counts().allocations;
  std::array<cudaGraphExec_t, 2> runnable{};
  for (std::size_t i = 0; i < 2; ++i) {
    cudaGraph_t graph = nullptr;
    CONVGUARD_CHECK(cudaStreamBeginCapture(streams[0].get(), cudaStreamCaptureModeGlobal));
    convolve(i);
    CONVGUARD_CHECK(cudaStreamEndCapture(streams[0].get(), &graph));
    CONVGUARD_CHECK(cudaGraphInstantiateWithFlags(&runnable[i], graph, 0));
    CHECK(gpu->take_launches().back().workspace == workspaces[i].data());
  }
  CHECK(gpu->counts().allocations == allocations);
  for (std::size_t i = 0; i < 2; ++i) CONVGUARD_CHECK(cudaGraphLaunch(runnable[i], streams[i].get()));
  for (const layer& l : layers) CHECK(agree(l.output(), expected));
}

TEST_CASE("a query that the ladder cannot serve keeps its failure") {
  const own_handle handle;
  const layer l(handle);
  if (GENERATE(false, true)) {
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(l.y_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 2, 16, 9, 10));
  } else {
    CONVGUARD_CHECK(
        cudnnSetTensor4dDescriptor(l.x_desc, CUDNN_TENSOR_NCHW_VECT_C, CUDNN_DATA_INT8x4, 2, 8, 10, 10));
    CONVGUARD_CHECK(
        cudnnSetFilter4dDescriptor(l.w_desc, CUDNN_DATA_INT8x4, CUDNN_TENSOR_NCHW_VECT_C, 16, 8, 3, 3));
  }
  const cudnnStatus_t bare = size_of(cudnnGetConvolutionForwardWorkspaceSize, l, winograd).first;
  CHECK(bare != CUDNN_STATUS_SUCCESS);
  CHECK(size_of(convguardGetConvolutionForwardWorkspaceSize, l, winograd).first == bare);
  CHECK(the_report().label == "cudnnGetConvolutionForwardWorkspaceSize");
}

TEST_CASE("a healthy ranking is cuDNN's, with the algorithms that it marks as failing") {
  const own_handle handle;
  const layer l(handle, {2, 8, 10, 2});
  const auto ranking = [&](auto search) {
    std::array<cudnnConvolutionFwdAlgoPerf_t, 8> results{};
    int count = 0;
    CONVGUARD_CHECK(search(handle, l.x_desc, l.w_desc, l.conv, l.y_desc, 8, &count, results.data()));
    std::vector<std::tuple<int, int, std::size_t>> rows(results.size());
    for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i)
      rows[i] = {results[i].algo, results[i].status, results[i].memory};
    return rows;
  };
  CHECK(ranking(convguardGetConvolutionForwardAlgorithm_v7) ==
        ranking(cudnnGetConvolutionForwardAlgorithm_v7));
}

TEST_CASE("a program goes on after a search that fails, or whose choice does not fit") {
  const simulated gpu;
  const own_handle handle;
  const auto direction =
      GENERATE(cg::direction::forward, cg::direction::backward_data, cg::direction::backward_filter);
  const int way = GENERATE(0, 1, 2);
  const layer l(handle, unseen_shape());
  const values expected = l.expected(direction);
  const std::string pass =
      std::array{"Forward", "BackwardData", "BackwardFilter"}[static_cast<std::size_t>(direction)];
  const std::string call =
      (way == 0 ? "cudnnGetConvolution" : "cudnnFindConvolution") + pass +
      std::array{"Algorithm_v7", "Algorithm", "AlgorithmEx"}[static_cast<std::size_t>(way)];
  CAPTURE(call);
  GENERATE(false, true) ? gpu->fail(call, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
                        : gpu->set_free(0);
#define SEARCHES(Pass)                                                                    \
  convguardGetConvolution##Pass##Algorithm_v7, convguardFindConvolution##Pass##Algorithm, \
      convguardFindConvolution##Pass##AlgorithmEx, convguardConvolution##Pass
  if (direction == cg::direction::forward) {
    search_and_convolve<cudnnConvolutionFwdAlgoPerf_t>(way, SEARCHES(Forward), l, l.x_desc, l.x.data(),
                                                       l.w_desc, l.w.data(), l.y_desc, l.y.data());
  } else if (direction == cg::direction::backward_data) {
    search_and_convolve<cudnnConvolutionBwdDataAlgoPerf_t>(
        way, SEARCHES(BackwardData), l, l.w_desc, l.w.data(), l.y_desc, l.y.data(), l.x_desc, l.x.data());
  } else {
    search_and_convolve<cudnnConvolutionBwdFilterAlgoPerf_t>(
        way, SEARCHES(BackwardFilter), l, l.x_desc, l.x.data(), l.y_desc, l.y.data(), l.w_desc, l.w.data());
  }
#undef SEARCHES
  CHECK(agree(l.output(direction), expected));
}

TEST_CASE("a misaligned workspace never reaches cuDNN") {
  const own_handle handle;
  const layer l(handle, unseen_shape());
  const std::size_t bytes = size_of(cudnnGetConvolutionForwardWorkspaceSize, l, tiling).second;
  const std::size_t spare = GENERATE(0U, 64U);
  const cg::device_buffer workspace(bytes + spare + 4);
  CONVGUARD_CHECK(forward_in(l, tiling, static_cast<char*>(workspace.data()) + 4, bytes + spare));
  CHECK(agree(l.output(), l.expected()));
}
