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
  int captured = 0, blamed = 0;
  for (const std::string& layer : varied_layers()) {
    found.attempt(layer, [&] {
      const cg::problem p = read_problem(layer);
      cg::cli::operands data(p, 1);
      const auto spoil = [&] {
        data.spoil_output();
        check(cudaDeviceSynchronize());
      };
      for (const backend::plan& plan : ranked_plans(by_hand, p)) {
        const std::string name = concat({layer, ", engine ", plan.engine});
        const auto mismatch = [&] { return compare(data, plan, p.direction).mismatch; };
        found.attempt(name, [&] {
          const launcher launch = by_hand.launcher_for(plan, data.addresses());
          spoil();
          std::string fault = capture_and_replay(launch, stream.get());
          if (fault.empty()) fault = mismatch().value_or("");
          if (fault.empty()) {
            ++captured;
            return;
          }
          found.observe(concat({name, ", captured: ", fault}));
          const bool works_directly = found.attempt(name + ", launched directly", [&] {
            spoil();
            launch();
            check(cudaDeviceSynchronize());
            if (const auto wrong = mismatch()) throw std::runtime_error(*wrong);
          });
          if (!works_directly) return;
          found.observe(name + ", launched directly: right");
          ++blamed;
        });
      }
    });
  }
  found.judge(blamed > 0, captured > 0);
  found.answer = captured + blamed == 0
                     ? "No plan worked, captured or not."
                     : concat({blamed == 0 ? "Yes: " : "Not always: ", captured, " of ", captured + blamed,
                               " plans were captured and gave the right result on replay."});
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
  bool gemm_known = false, tiling_tried = false, tiling_refuses = false, wrote = false;
  for (std::size_t i = 0; i < needs.size(); ++i) {
    const auto algorithm = static_cast<cudnnConvolutionFwdAlgo_t>(i);
    cudnnStatus_t status =
        cudnnGetConvolutionForwardWorkspaceSize(handle, image, filter, window, image, algorithm, &needs[i]);
    found.observe(
        concat({"algorithm ", i, ": ",
                status == CUDNN_STATUS_SUCCESS ? concat({needs[i], " B"}) : cudnnGetErrorString(status)}));
    if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM) gemm_known = status == CUDNN_STATUS_SUCCESS;
    // A tiling that needs nothing contradicts us without a launch.
    if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING)
      tiling_tried = status == CUDNN_STATUS_SUCCESS && needs[i] <= by_hand.workspace.bytes();
    if (status != CUDNN_STATUS_SUCCESS || needs[i] == 0 || needs[i] > by_hand.workspace.bytes()) continue;
    // The memory is all there, so a cuDNN that ignores the size harms nothing.
    const float one = 1, zero = 0;
    data.spoil_output();
    status = cudnnConvolutionForward(handle, &one, image, at.x, filter, at.w, window, algorithm,
                                     by_hand.workspace.data(), needs[i] / 2, &zero, image, at.y);
    const bool refused_late = cg::detail::is_refusal(status) && !data.output_is_spoiled();
    found.observe(concat({"algorithm ", i, " with half of that: ", cudnnGetErrorString(status),
                          refused_late ? ", after writing" : ""}));
    wrote = wrote || refused_late;
    if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING) tiling_refuses = cg::detail::is_bad_param(status);
  }
  const std::size_t gemm = needs[CUDNN_CONVOLUTION_FWD_ALGO_GEMM];
  found.judge((gemm_known && gemm != 0) || (tiling_tried && !tiling_refuses) || wrote,
              gemm_known && tiling_tried);
  found.answer = gemm_known ? concat({"GEMM needs ", gemm, " B. "}) : "GEMM is not offered. ";
  found.answer += tiling_tried
                      ? concat({"FFT_TILING needs ", needs[CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING], " B, and ",
                                tiling_refuses ? "gives" : "does not give", " BAD_PARAM with half. "})
                      : "FFT_TILING could not be tried. ";
  found.answer += wrote ? "A refusal had written." : "No refusal had written.";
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

}  // namespace kit
