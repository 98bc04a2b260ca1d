// The options of the drop-ins, as a C program gives them.
#include <unistd.h>

#include <catch2/generators/catch_generators.hpp>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "compat/layer.hpp"

namespace {

struct with_options {
  explicit with_options(const convguardOptions_t& given) { CONVGUARD_CHECK(convguardSetOptions(&given)); }
  with_options(const with_options&) = delete;
  with_options& operator=(const with_options&) = delete;
  ~with_options() { convguardSetOptions(nullptr); }
};

struct programs_pool {
  int allocated = 0, freed = 0;
  cg::device_buffer cache;
  std::vector<std::string> heard;

  static programs_pool& of(void* data) { return *static_cast<programs_pool*>(data); }
};

}  // namespace

TEST_CASE("the fallback allocates from the program's pool, and tells its observer") {
  const simulated gpu;
  programs_pool pool;
  convguardOptions_t options{};
  options.userData = &pool;
  options.allocate = [](void* data, std::size_t bytes, cudaStream_t stream) {
    void* block = nullptr;
    ++programs_pool::of(data).allocated;
    return cudaMallocAsync(&block, bytes, stream) == cudaSuccess ? block : nullptr;
  };
  CHECK(convguardSetOptions(&options) == CUDNN_STATUS_BAD_PARAM);
  CHECK(mentions(convguardGetLastReport(), "deallocate"));
  options.deallocate = [](void* data, void* block, std::size_t /*unused*/, cudaStream_t stream) {
    ++programs_pool::of(data).freed;
    cudaFreeAsync(block, stream);
  };
  options.observer = [](void* data, const char* kind, const char* /*message*/, const char* json) {
    if (mentions(json, "cudnnConvolutionForward")) programs_pool::of(data).heard.emplace_back(kind);
  };
  const with_options chosen(options);
  {
    const own_handle handle;
    const layer l(handle, unseen_shape());
    const cg::stream gone_before_the_handle;
    CONVGUARD_CHECK(cudnnSetStream(handle, gone_before_the_handle.get()));
    need_workspace(gpu);
    CONVGUARD_CHECK(l.forward());
    CONVGUARD_CHECK(l.forward());
    CHECK(agree(l.output(), l.expected()));
  }
  CHECK(pool.allocated == 1);
  CHECK(pool.freed == 1);
  CHECK(std::count(pool.heard.begin(), pool.heard.end(), "recovery") == 1);
}

TEST_CASE("the program is asked for memory, so that cuDNN can start") {
  const simulated gpu;
  programs_pool pool;
  pool.cache = cg::device_buffer(sim::gib);
  gpu->set_free(0);
  convguardOptions_t options{};
  options.userData = &pool;
  options.reclaim = [](void* data, std::size_t /*unused*/) { programs_pool::of(data).cache = {}; };
  const with_options chosen(options);
  const own_handle handle;
  CHECK(pool.cache.data() == nullptr);
}

TEST_CASE("a handle is never a null one, whatever the policy") {
  const simulated gpu;
  convguardOptions_t options{};
  options.finishWithoutCudnn = 1;
  const with_options chosen(options);
  gpu->fail("cudnnCreate", CUDNN_STATUS_NOT_INITIALIZED);
  cudnnHandle_t handle = nullptr;
  CHECK(convguardCreate(&handle) == CUDNN_STATUS_NOT_INITIALIZED);
  CHECK_FALSE(mentions(convguardGetLastReport(), "finish_without_cudnn"));
  cg::options settings;
  settings.policy.finish_without_cudnn = true;
  CHECK_THROWS_AS(cg::handle(settings), cg::error);
}

TEST_CASE("a snapshot undoes cuDNN's own failed launch, and verification its wrong result") {
  const simulated gpu;
  convguardOptions_t options{};
  const bool is_wrong = GENERATE(false, true);
  (is_wrong ? options.verify : options.snapshot) = 1;
  const own_handle handle;
  layer l(handle, unseen_shape());
  l.beta = 1;
  const values expected = l.expected();
  const with_options chosen(options);
  gpu->on_launch(
      {sim::match{}.legacy(), is_wrong ? sim::effect::wrong : sim::effect::fail_after_partial_write});
  CONVGUARD_CHECK(l.forward(choice::working));
  CHECK(agree(l.output(), expected));
}

TEST_CASE("the last report can be cleared") {
  CHECK(convguardCreate(nullptr) == CUDNN_STATUS_BAD_PARAM);
  CHECK(cg::last_report() != nullptr);
  convguardClearLastReport();
  CHECK(cg::last_report() == nullptr);
  CHECK((std::string(convguardGetLastReport()) + convguardGetLastReportJson()).empty());
}

TEST_CASE("after preparing, a capture plans nothing, and allocates only the graph's workspace") {
  const simulated gpu;
  const own_handle handle;
  const cg::stream stream;
  layer l(handle, unseen_shape());
  l.beta = GENERATE(0.0F, 1.0F);
  CONVGUARD_CHECK(cudnnSetStream(handle, stream.get()));
  need_workspace(gpu);
  CONVGUARD_CHECK(convguardPrepareConvolution(handle, CONVGUARD_FORWARD, l.x_desc, l.w_desc, l.conv, l.y_desc,
                                              CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, nullptr, nullptr));
  const sim::counters before = gpu->counts();
  CHECK(before.launches == 0);
  cudaGraph_t graph = nullptr;
  CONVGUARD_CHECK(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  CHECK(l.forward() == CUDNN_STATUS_SUCCESS);
  CONVGUARD_CHECK(cudaStreamEndCapture(stream.get(), &graph));
  CONVGUARD_CHECK(cudaGraphDestroy(graph));
  CHECK(gpu->counts().plans_built == before.plans_built);
  CHECK(gpu->counts().allocations == before.allocations + 1);
}

TEST_CASE("the fused call takes the activations that cuDNN's refuses") {
  const own_handle handle;
  const layer l(handle, unseen_shape());
  const auto algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  l.activate(CUDNN_ACTIVATION_IDENTITY);
  CONVGUARD_CHECK(l.fused(algorithm, l.z.data()));
  values expected = l.output();
  using formula = float (*)(float);
  const auto [mode, coefficient, function] = GENERATE(table<cudnnActivationMode_t, double, formula>(
      {{CUDNN_ACTIVATION_TANH, 0, [](float v) { return std::tanh(v); }},
       {CUDNN_ACTIVATION_SIGMOID, 0, [](float v) { return 1 / (1 + std::exp(-v)); }},
       {CUDNN_ACTIVATION_ELU, 2, [](float v) { return v > 0 ? v : 2 * std::expm1(v); }},
       {CUDNN_ACTIVATION_CLIPPED_RELU, 6, [](float v) { return std::clamp(v, 0.0F, 6.0F); }}}));
  std::transform(expected.begin(), expected.end(), expected.begin(), function);
  CONVGUARD_CHECK(cudnnSetActivationDescriptor(l.activation, mode, CUDNN_PROPAGATE_NAN, coefficient));
  CONVGUARD_CHECK(l.fused(algorithm, l.z.data()));
  CHECK(agree(l.output(), expected));
}

TEST_CASE("an int8 call that cuDNN refuses is finished") {
  const own_handle handle;
  layer l(handle, {2, 8, 10, 1, 1, 1, CUDNN_TENSOR_NHWC});
  const values expected = l.expected();
  for (cg::device_buffer* operand : {&l.x, &l.w}) {
    const values wide = operand->download<float>();
    *operand = cg::device_buffer(std::vector<std::int8_t>(wide.begin(), wide.end()));
  }
  CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(l.x_desc, CUDNN_TENSOR_NHWC, CUDNN_DATA_INT8, 2, 8, 10, 10));
  CONVGUARD_CHECK(cudnnSetFilter4dDescriptor(l.w_desc, CUDNN_DATA_INT8, CUDNN_TENSOR_NHWC, 16, 8, 3, 3));
  CONVGUARD_CHECK(l.forward());
  CHECK(l.output() == expected);
}

TEST_CASE("a drop-in's error is logged with the math type of its call") {
  const simulated gpu;
  const std::string path =
      std::filesystem::temp_directory_path() / ("convguard-drop-in-log-" + std::to_string(getpid()));
  const bool tf32 = GENERATE(false, true);
  const bool selects = GENERATE(false, true);
  setenv("CONVGUARD_LOG", path.c_str(), 1);
  {
    const with_options read_anew(convguardOptions_t{});
    const own_handle handle;
    const layer l(handle, unseen_shape());
    CONVGUARD_CHECK(cudnnSetConvolutionMathType(l.conv, tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH));
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(l.y_desc, l.s.format, CUDNN_DATA_FLOAT, 1, 1, 1, 1));
    cudnnConvolutionFwdAlgo_t algo{};
    CHECK((selects ? convguardGetConvolutionForwardAlgorithm(handle, l.x_desc, l.w_desc, l.conv, l.y_desc,
                                                             CONVGUARD_PREFER_FASTEST, 0, &algo)
                   : l.forward()) != CUDNN_STATUS_SUCCESS);
    unsetenv("CONVGUARD_LOG");
  }
  std::string line;
  std::ifstream log(path);
  while (std::getline(log, line) && !mentions(line, R"("kind":"error")")) continue;
  CHECK(mentions(line, tf32 ? R"("allow_tf32":true)" : R"("allow_tf32":false)"));
  std::filesystem::remove(path);
}
