// The proof: a handle, and one convolution whose every output is checked. All calls are made by name,
// so that it runs on whichever cuDNN 7, 8 or 9 was found.
#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/gather_gpu.hpp>
#include <convguard/detail/diagnosis/judge_libraries.hpp>
#include <convguard/detail/diagnosis/trial_graph.hpp>

#include "doctor.hpp"

namespace doctor {
namespace {

using namespace cg::detail;
using values = std::vector<float>;

constexpr int batch = trial_graph::image[0], channels = trial_graph::image[1], side = trial_graph::image[2];
constexpr int taps = trial_graph::filter[2];

/// Small integers, whose products and sums are exact even in TF32.
values pattern(int count, int period) {
  values out(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) out[static_cast<std::size_t>(i)] = static_cast<float>(i * 3 % period - 2);
  return out;
}

float expected_at(const values& x, const values& w, int index) {
  const int column = index % side, row = index / side % side;
  const int k = index / (side * side) % channels, n = index / (side * side * channels);
  float sum = 0;
  for (int tap = 0; tap < channels * taps * taps; ++tap) {
    const int i = row + tap / taps % taps - 1, j = column + tap % taps - 1;
    const int from = ((n * channels + tap / (taps * taps)) * side + i) * side + j;
    const int weight = k * channels * taps * taps + tap;
    if (i >= 0 && i < side && j >= 0 && j < side)
      sum += x[static_cast<std::size_t>(from)] * w[static_cast<std::size_t>(weight)];
  }
  return sum;
}

/// The legacy calls serve before 9.8, whose graph API cannot be tested without a device. From 9.0 on they
/// have libraries of their own, which an installation may lack.
bool takes_legacy_calls(const cg::facts& known) {
  if (cudnn_major(known.cudnn.version) < 9) return true;
  const auto stops_them = [](const cg::facts::library& part) {
    return part.needed_by == cg::facts::need::legacy_calls && part.state != cg::facts::library_state::ok;
  };
  return known.cudnn.version < 90800 && !is_jit_only(known) && !any(known.cudnn.libraries, stops_them);
}

/// Thrown once a failure has been written down. The process ends soon after, so nothing is released.
struct proof_failed {};

class prover {
 public:
  prover(check_up& result, const libraries& loaded)
      : result_(result),
        loaded_(loaded),
        cudnn_(loaded.cudnn),
        has_runtime_(loaded.runtime != nullptr),
        cuda_(has_runtime_ ? loaded.runtime : os::loaded_library(os::driver_library)) {}

  void run(int device) {
    result_.report.kind = cg::error_kind::handle;
    start_cuda(device);
    cudnn("cudnnCreate", &handle_);
    result_.report.kind = cg::error_kind::execution;

    const values x = pattern(batch * channels * side * side, 7);
    const values w = pattern(channels * channels * taps * taps, 5);
    values y(x.size(), -1000);
    std::array<void*, 3> buffers{upload(x), upload(w), upload(y)};
    takes_legacy_calls(result_.report.facts) ? convolve_legacy(buffers) : convolve(buffers);
    copy(y.data(), buffers[2], y.size());

    int wrong = 0;
    for (std::size_t i = 0; i < y.size(); ++i) {
      // Winograd and FFT engines round on the way.
      const float error = y[i] - expected_at(x, w, static_cast<int>(i));
      if (!(error > -0.25F && error < 0.25F)) ++wrong;
    }
    if (wrong > 0) {
      fail(cg::cause::wrong_results,
           {"a small convolution ran, but ", wrong, " of its ", y.size(), " outputs are wrong"},
           "try another cuDNN release; if its results are wrong too, test the card's memory");
    }
    result_.proof = concat({"created a handle and ran a convolution; all ", y.size(), " outputs are right"});
  }

 private:
  /// A linked program would reach a preloaded definition, such as a profiler's, before the library's own.
  static void* scope(void* library, const char* function) {
    return os::symbol_address(nullptr, function) != nullptr ? nullptr : library;
  }

  [[noreturn]] void fail(cg::cause why, pieces message, const char* remedy) {
    static_cast<cg::finding&>(result_.report) = {why, concat(message), remedy, {}};
    throw proof_failed{};
  }

  [[noreturn]] void fail_call(const char* call, int status, const char* status_name) {
    cg::attempt& failed = result_.report.attempts.emplace_back();
    failed.call = call;
    failed.status = status;
    failed.status_name = status_name != nullptr ? status_name : concat({"status ", status});
    fail(cg::cause::unknown, {call, " failed with ", failed.status_name}, "");
  }

  template <class... Arguments>
  static int call(void* library, const char* name, Arguments... arguments) {
    auto* const function = os::symbol<int(Arguments...)>(scope(library, name), name);
    return function != nullptr ? function(arguments...) : -1;
  }

  template <class... Arguments>
  void cuda(const char* name, Arguments... arguments) {
    const int status = call(cuda_, name, arguments...);
    if (status == 0) return;
    result_.symptom.cuda_error = status;
    fail_call(name, status, cuda_error_name(status));
  }

  /// Null if CUDA has no name for it.
  [[nodiscard]] const char* cuda_error_name(int status) const {
    const char* name = nullptr;
    if (!has_runtime_) return call(cuda_, "cuGetErrorName", status, &name) == 0 ? name : nullptr;
    auto* const name_of = os::symbol<const char*(int)>(cuda_, "cudaGetErrorName");
    return name_of != nullptr ? name_of(status) : nullptr;
  }

  template <class... Arguments>
  void cudnn(const char* name, Arguments... arguments) {
    check_cudnn(name, call(cudnn_, name, arguments...));
  }

  void check_cudnn(const char* name, int status) {
    if (status == 0) return;
    result_.symptom.cudnn_status = as_cudnn_9_status(status);
    auto* const name_of = os::symbol<const char*(int)>(loaded_.cudnn, "cudnnGetErrorString");
    fail_call(name, status, name_of != nullptr ? name_of(status) : nullptr);
  }

  /// Before cuDNN does, since CUDA's errors say more.
  void start_cuda(int device) {
    if (has_runtime_) {
      cuda("cudaSetDevice", device);
      return cuda("cudaFree", static_cast<void*>(nullptr));
    }
    void* context = nullptr;
    cuda("cuDeviceGet", &device, device);
    cuda("cuDevicePrimaryCtxRetain", &context, device);
    cuda("cuCtxSetCurrent", context);
  }

  void* allocate(std::size_t bytes) {
    void* address = nullptr;
    result_.report.memory.needed_bytes = bytes;
    if (bytes > 0) cuda(has_runtime_ ? "cudaMalloc" : "cuMemAlloc_v2", &address, bytes);
    result_.report.memory.needed_bytes = 0;
    return address;
  }

  void copy(void* to, const void* from, std::size_t count) {
    const std::size_t bytes = count * sizeof(float);
    has_runtime_ ? cuda("cudaMemcpy", to, from, bytes, cudnn_abi::cuda_memcpy_default)
                 : cuda("cuMemcpy", to, from, bytes);
  }

  void* upload(const values& data) {
    void* const address = allocate(data.size() * sizeof(float));
    copy(address, data.data(), data.size());
    return address;
  }

  /// The first of the engines that always work to build a plan.
  void* plan(trial_graph& trial) {
    void* const graph = trial.graph(handle_);
    const int mode = cudnn_abi::heur_mode_fallback;
    trial.begin(cudnn_abi::backend_engineheur_descriptor);
    trial.refer(cudnn_abi::attr_engineheur_operation_graph, graph);
    trial.set(cudnn_abi::attr_engineheur_mode, cudnn_abi::type_heur_mode, &mode);
    void* const heuristics = trial.finish();
    std::array<void*, 8> configs{};
    for (void*& config : configs) config = trial.begin(cudnn_abi::backend_enginecfg_descriptor);
    const auto count = static_cast<std::size_t>(trial.get(heuristics, cudnn_abi::attr_engineheur_results,
                                                          cudnn_abi::type_backend_descriptor, configs.data(),
                                                          configs.size()));
    check_cudnn("cudnnBackendFinalize", trial.status());
    for (std::size_t i = 0; i < count; ++i) {
      trial.forget_failure();
      trial.begin(cudnn_abi::backend_execution_plan_descriptor);
      trial.set(cudnn_abi::attr_execution_plan_handle, cudnn_abi::type_handle, &handle_);
      trial.refer(cudnn_abi::attr_execution_plan_engine_config, configs[i]);
      void* const built = trial.finish();
      if (trial.status() == cudnn_abi::status_success) return built;
    }
    result_.symptom.no_engines = true;
    check_cudnn("cudnnBackendFinalize", trial.status());
    fail(cg::cause::unknown, {"cuDNN offers no engine for a plain convolution"}, "reinstall cuDNN");
  }

  void convolve(std::array<void*, 3>& buffers) {
    trial_graph trial(scope(cudnn_, "cudnnBackendCreateDescriptor"));
    void* const built = plan(trial);
    std::int64_t bytes = 0;
    trial.get(built, cudnn_abi::attr_execution_plan_workspace_size, cudnn_abi::type_int64, &bytes);
    void* const workspace = allocate(static_cast<std::size_t>(bytes));
    trial.begin(cudnn_abi::backend_variant_pack_descriptor);
    trial.set(cudnn_abi::attr_variant_pack_unique_ids, cudnn_abi::type_int64, trial_graph::ids.data(), 3);
    trial.set(cudnn_abi::attr_variant_pack_data_pointers, cudnn_abi::type_void_ptr, buffers.data(), 3);
    trial.set(cudnn_abi::attr_variant_pack_workspace, cudnn_abi::type_void_ptr, &workspace);
    void* const pack = trial.finish();
    check_cudnn("cudnnBackendFinalize", trial.status());
    cudnn("cudnnBackendExecute", handle_, built, pack);
    cuda(has_runtime_ ? "cudaDeviceSynchronize" : "cuCtxSynchronize");
  }

  /// The implicit GEMM algorithm needs no workspace. Every enumerator used here is 0 but the mode.
  void convolve_legacy(const std::array<void*, 3>& buffers) {
    constexpr int nchw = 0, f32 = 0, implicit_gemm = 0, cross_correlation = 1;
    void *image = nullptr, *filter = nullptr, *convolution = nullptr;
    cudnn("cudnnCreateTensorDescriptor", &image);
    cudnn("cudnnSetTensor4dDescriptor", image, nchw, f32, batch, channels, side, side);
    cudnn("cudnnCreateFilterDescriptor", &filter);
    cudnn("cudnnSetFilter4dDescriptor", filter, f32, nchw, channels, channels, taps, taps);
    cudnn("cudnnCreateConvolutionDescriptor", &convolution);
    cudnn("cudnnSetConvolution2dDescriptor", convolution, 1, 1, 1, 1, 1, 1, cross_correlation, f32);
    const float alpha = 1, beta = 0;
    cudnn("cudnnConvolutionForward", handle_, &alpha, image, buffers[0], filter, buffers[1], convolution,
          implicit_gemm, static_cast<void*>(nullptr), std::size_t{0}, &beta, image, buffers[2]);
  }

  check_up& result_;
  libraries loaded_;
  void* cudnn_;
  bool has_runtime_;
  void* cuda_;
  void* handle_ = nullptr;
};

}  // namespace

void prove(check_up& result, const libraries& loaded, int device) {
  result.proof_tried = true;
  try {
    prover(result, loaded).run(device);
  } catch (const proof_failed&) {
    // The failure is judged on the state that it left.
    result.report.facts.driver.examined = false;  // a driver that now hangs has not lost its devices
    result.report.facts.devices.clear();
    result.report.facts.gaps.clear();
    cg::detail::gather_gpu(result.report.facts);
  }
}

}  // namespace doctor
