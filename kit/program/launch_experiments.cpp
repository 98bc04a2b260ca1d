// How launches and the calls around them behave.
#include <array>
#include <thread>

#include <convguard/compat/descriptors.hpp>

#include "experiment.hpp"

namespace kit {
namespace {

/// Captures `launch` and replays it. Returns what went wrong, or nothing.
std::string capture_and_replay(const launcher& launch, cudaStream_t stream) {
  std::string fault;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  try {
    launch();
  } catch (const backend::failure& failure) {
    fault = failure.what();
  }
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  cudaError_t error = cudaStreamEndCapture(stream, &graph);
  if (error == cudaSuccess && fault.empty()) error = cudaGraphInstantiateWithFlags(&replay, graph, 0);
  if (replay != nullptr) error = cudaGraphLaunch(replay, stream);
  check(cudaDeviceSynchronize());
  if (replay != nullptr) check(cudaGraphExecDestroy(replay));
  if (graph != nullptr) check(cudaGraphDestroy(graph));
  static_cast<void>(cudaGetLastError());
  return error == cudaSuccess ? fault
                              : concat({fault, fault.empty() ? "" : ", then ", cudaGetErrorName(error)});
}

void describe_nchw(cudnnTensorDescriptor_t to, cudnnDataType_t type, const std::array<int, 4>& shape) {
  backend::check(
      cudnnSetTensor4dDescriptor(to, CUDNN_TENSOR_NCHW, type, shape[0], shape[1], shape[2], shape[3]));
}

}  // namespace

outcome capture_before_first_launch() {
  const cg::stream stream;
  const peer by_hand = peer_with_room();
  backend::check(cudnnSetStream(by_hand.handle.get(), stream.get()));
  outcome found;
  std::size_t tried = 0;
  for (const std::string& layer : varied_layers()) {
    const cg::problem p = read_problem(layer);
    cg::cli::operands data(p, 1);
    for (const backend::plan& plan : ranked_plans(by_hand, p)) {
      ++tried;
      data.spoil_output();
      check(cudaDeviceSynchronize());
      std::string fault = capture_and_replay(by_hand.launcher_for(plan, data.addresses()), stream.get());
      if (fault.empty()) fault = compare(data, plan).mismatch.value_or("");
      if (!fault.empty())
        found.observations.push_back(concat({layer, ", engine ", plan.engine, ": ", fault}));
    }
  }
  found.as_assumed = found.observations.empty();
  found.answer =
      concat({found.observations.empty() ? "Yes: " : "Not always: ", tried - found.observations.size(),
              " of ", tried, " plans were captured and gave the right result on replay."});
  return found;
}

// The layer is that of examples/legacy_before.c.
outcome legacy_workspaces() {
  const peer by_hand = peer_with_room();
  cudnnHandle_t handle = by_hand.handle.get();
  cg::cli::operands data(read_problem("forward f32 nchw 8 16 32 32 16 3 3 1 1 1 1 1"), 1);
  const cg::buffers at = data.addresses();
  const cg::tensor_descriptor image;
  const cg::filter_descriptor filter;
  const cg::convolution_descriptor window;
  describe_nchw(image, CUDNN_DATA_FLOAT, {8, 16, 32, 32});
  backend::check(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 16, 16, 3, 3));
  backend::check(
      cudnnSetConvolution2dDescriptor(window, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));

  outcome found;
  std::array<std::size_t, CUDNN_CONVOLUTION_FWD_ALGO_COUNT> needs{};
  bool tiling_refuses = false, wrote = false;
  for (std::size_t i = 0; i < needs.size(); ++i) {
    const auto algorithm = static_cast<cudnnConvolutionFwdAlgo_t>(i);
    cudnnStatus_t status =
        cudnnGetConvolutionForwardWorkspaceSize(handle, image, filter, window, image, algorithm, &needs[i]);
    std::string& line = found.observations.emplace_back(concat({"algorithm ", i, ": "}));
    line += status == CUDNN_STATUS_SUCCESS ? concat({needs[i], " B"}) : cudnnGetErrorString(status);
    if (status != CUDNN_STATUS_SUCCESS || needs[i] == 0 || needs[i] > by_hand.workspace.bytes()) continue;
    // The memory is all there, so a cuDNN that ignores the size harms nothing.
    const float one = 1, zero = 0;
    data.spoil_output();
    status = cudnnConvolutionForward(handle, &one, image, at.x, filter, at.w, window, algorithm,
                                     by_hand.workspace.data(), needs[i] / 2, &zero, image, at.y);
    const bool refused_late = cg::detail::is_refusal(status) && !data.output_is_spoiled();
    line +=
        concat({"; with half of that, ", cudnnGetErrorString(status), refused_late ? ", after writing" : ""});
    wrote = wrote || refused_late;
    if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING) tiling_refuses = cg::detail::is_bad_param(status);
  }
  const std::size_t gemm = needs[CUDNN_CONVOLUTION_FWD_ALGO_GEMM];
  found.as_assumed = gemm == 0 && tiling_refuses && !wrote;
  found.answer =
      concat({"GEMM needs ", gemm, " B. FFT_TILING needs ", needs[CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING],
              " B, and ", tiling_refuses ? "gives" : "does not give", " BAD_PARAM with half. ",
              wrote ? "A" : "No", " refusal had written."});
  return found;
}

outcome pointer_on_new_thread() {
  const cg::device_buffer memory(mib);
  cudaPointerAttributes seen{};
  cudaError_t error = cudaSuccess;
  std::thread([&] { error = cudaPointerGetAttributes(&seen, memory.data()); }).join();
  check(error);
  const bool has_address = seen.devicePointer == memory.data();
  return {
      concat({has_address ? "Yes" : "No", ", and the memory's type is ", static_cast<int>(seen.type), "."}),
      !has_address && seen.type == cudaMemoryTypeDevice,
      {}};
}

outcome bf16_bias_gradient() {
  const cg::handle handle;
  const cg::device_buffer dy(std::vector<char>(4096)), db(4096);
  const cg::tensor_descriptor image, bias;
  describe_nchw(image, CUDNN_DATA_BFLOAT16, {2, 8, 4, 4});
  describe_nchw(bias, CUDNN_DATA_BFLOAT16, {1, 8, 1, 1});
  const float one = 1, zero = 0;
  const cudnnStatus_t status =
      cudnnConvolutionBackwardBias(handle.get(), &one, image, dy.data(), &zero, bias, db.data());
  check(cudaDeviceSynchronize());
  return {concat({status == CUDNN_STATUS_SUCCESS ? "Yes" : "No", ": ", cudnnGetErrorString(status), "."}),
          cg::detail::is_refusal(status),
          {}};
}

}  // namespace kit
