// Seeded random programs that write down every status, answer and result to the file TRANSCRIPT. programs.sh
// compares what they write alone and guarded.
#include <dlfcn.h>

#include <fstream>
#include <random>

#include "exec/support.hpp"

namespace sim_test {
namespace {

template <class... Arguments>
int driver(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name))(
      arguments...);
}

class random_program {
 public:
  explicit random_program(unsigned seed) : random_(seed), seed_(seed) {
    sim::machine setup;
    setup.gpu = seed % 4 == 0 ? "agx-orin" : "h100";
    setup.free_bytes = std::size_t{256} * mib << seed % 3 * 2;
    setup.page_cache_bytes = seed % 4 == 0 ? 256 * mib : 0;
    sim::control().reset(setup);
    out_ << "seed " << seed << '\n';
    tensors_ = upload(pattern(3 * part, seed));
  }

  void step() {
    switch (below(9)) {
      case 0:
      case 1: allocate_some(); break;
      case 2: free_one(); break;
      case 3: note("free", free_memory(), sim::control().live().handles, cudaGetLastError()); break;
      case 4: refuse_descriptor(); break;
      case 5:
      case 6: return has_handle() ? legacy_convolution() : void();
      default: return has_handle() ? choose_among_plans() : void();
    }
  }

 private:
  static constexpr std::size_t part = 8192;

  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  template <class... Values>
  void note(const Values&... values) {
    ((out_ << values << ' '), ...) << '\n';
  }
  void note_output(std::size_t elements) {
    const floats y = download(tensors_ + 2 * part, elements);
    note("bits", std::hash<std::string_view>{}({reinterpret_cast<const char*>(y.data()), 4 * y.size()}));
  }
  void note_last_error() {
    std::array<char, 256> text{};
    cudnnGetLastErrorString(text.data(), text.size());
    note("text", text.data());
  }

  /// It never lets cudnnCreate fail, after which the guard may act.
  bool has_handle() {
    const sim::machine_status now = sim::control().status();
    if (handle_ == nullptr && now.devices[0].free_bytes < now.setup.handle_bytes) return false;
    if (handle_ == nullptr) handle_ = make_handle();
    return true;
  }

  /// Often all that is free, or a little more or less.
  void allocate_some() {
    const std::size_t free = free_memory(), off = static_cast<std::size_t>(below(5)) * 33 * mib;
    const std::size_t bytes = below(3) == 0 ? free / 3 + 1 : std::max(free + 33 * mib, off + 1) - off;
    void* block = nullptr;
    std::size_t pitch = 0;
    const int way = below(4);
    const int status = way == 0   ? cudaMalloc(&block, bytes)
                       : way == 1 ? cudaMallocAsync(&block, bytes, nullptr)
                       : way == 2 ? cudaMallocPitch(&block, &pitch, mib, bytes / mib + 1)
                                  : driver("cuMemAlloc_v2", &block, bytes);
    note("allocate", way, bytes, status);
    if (status == 0) blocks_.push_back(block);
  }

  void free_one() {
    if (blocks_.empty()) return;
    note("release", cudaFree(blocks_.back()), cudaDeviceSynchronize());
    blocks_.pop_back();
  }

  void refuse_descriptor() {
    cudnnConvolutionDescriptor_t d = nullptr;
    CUDNN_OK(cudnnCreateConvolutionDescriptor(&d));
    note("descriptor",
         cudnnSetConvolution2dDescriptor(d, below(3) - 1, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
                                         below(2) == 0 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT));
    if (below(2) == 0) note_last_error();
    CUDNN_OK(cudnnDestroyConvolutionDescriptor(d));
  }

  /// It goes on to the plain algorithm if its first choice is refused or has no room.
  void legacy_convolution() {
    const int stride = 1 + below(2), side = 8 / stride, batch = 1 + below(4);
    cudnnTensorDescriptor_t x = nullptr, y = nullptr;
    cudnnFilterDescriptor_t w = nullptr;
    cudnnConvolutionDescriptor_t c = nullptr;
    cudnnCreateTensorDescriptor(&x), cudnnCreateTensorDescriptor(&y);
    cudnnCreateFilterDescriptor(&w), cudnnCreateConvolutionDescriptor(&c);
    cudnnSetTensor4dDescriptor(x, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, batch, 16, 8, 8);
    cudnnSetTensor4dDescriptor(y, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, batch, 16, side, side);
    cudnnSetFilter4dDescriptor(w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 16, 16, 3, 3);
    cudnnSetConvolution2dDescriptor(c, 1, 1, stride, stride, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    std::array<cudnnConvolutionFwdAlgoPerf_t, 8> ranking{};
    int count = 0;
    note("ranking", cudnnGetConvolutionForwardAlgorithm_v7(handle_, x, w, c, y, 8, &count, ranking.data()));
    for (const auto& each : ranking) note(each.algo, each.status, each.memory);

    auto algorithm = static_cast<cudnnConvolutionFwdAlgo_t>(below(CUDNN_CONVOLUTION_FWD_ALGO_COUNT));
    std::size_t bytes = 0;
    void* workspace = nullptr;
    const cudnnStatus_t status =
        cudnnGetConvolutionForwardWorkspaceSize(handle_, x, w, c, y, algorithm, &bytes);
    note("size", algorithm, status, bytes);
    if (status != CUDNN_STATUS_SUCCESS || cudaMalloc(&workspace, bytes) != cudaSuccess)
      algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, bytes = 0;
    const float one = 1, zero = 0;
    CUDNN_OK(cudnnConvolutionForward(handle_, &one, x, tensors_, w, tensors_ + part, c, algorithm, workspace,
                                     bytes, &zero, y, tensors_ + 2 * part));
    note("legacy", algorithm, sim::control().take_launches().size());
    note_output(sim_test::count({batch, 16, side, side}));
    note_last_error();
    cudaFree(workspace);
  }

  /// It takes the first of its plans that runs. At times it survives the failure of an engine in this way.
  void choose_among_plans() {
    layer l;
    l.x = {1 + below(4), 8, 6, 4 + seed_};
    const descriptor graph = make_graph(handle_, l);
    std::vector<descriptor> plans;
    for (const descriptor& config : rank_engines(graph, 4)) {
      if (const descriptor plan = make_plan(handle_, config)) plans.push_back(plan);
    }
    void* workspace = nullptr;
    if (cudaMalloc(&workspace, 2 * mib) != cudaSuccess) return note("no room");
    if (plans.size() > 1 && below(2) == 0) {
      sim::control().fail("cudnnBackendExecute",
                          below(2) == 0 ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_EXECUTION_FAILED,
                          sim::nth(1));
    }
    const descriptor pack = builder{CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR}
                                .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, sizes{1, 2, 3})
                                .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                                     std::vector<void*>{tensors_, tensors_ + part, tensors_ + 2 * part})
                                .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
                                .done();
    for (const descriptor& plan : plans) {
      const cudnnStatus_t status = cudnnBackendExecute(handle_, plan.get(), pack.get());
      note("plan", status);
      note_last_error();
      if (status == CUDNN_STATUS_SUCCESS) break;
    }
    for (const sim::convolution& launch : sim::control().take_launches()) note("engine", launch.engine);
    note_output(count(l.y()));
    sim::control().clear_rules();
    cudaFree(workspace);
  }

  std::mt19937 random_;
  std::int64_t seed_;
  std::ofstream out_{std::getenv("TRANSCRIPT"), std::ios::app};
  float* tensors_ = nullptr;
  cudnnHandle_t handle_ = nullptr;
  std::vector<void*> blocks_;
};

}  // namespace

TEST_CASE_METHOD(fresh, "random programs write down what they see", "[.transcript]") {
  REQUIRE(std::getenv("TRANSCRIPT") != nullptr);
  for (unsigned seed = 1; seed <= 32; ++seed) {
    random_program program(seed);
    for (int steps = 0; steps < 40; ++steps) program.step();
  }
}

}  // namespace sim_test
