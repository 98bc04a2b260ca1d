// One layer as a legacy program would hold it, with small integers for data.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <convguard_sim/control.hpp>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include <convguard/compat.hpp>
#include <convguard/resources.hpp>

namespace cg = convguard;
using values = std::vector<float>;

struct layer_shape {
  int batch = 2, channels = 8, side = 10;
  int stride = 1, dilation = 1, groups = 1;
  cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW;
  cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
};

/// An algorithm that needs a workspace, and gets none, or one that needs none.
enum class choice { failing, working };

struct layer {
  explicit layer(cudnnHandle_t on, const layer_shape& shape = {}) : handle(on), s(shape) {
    const int out = (s.side + 1 - 2 * s.dilation) / s.stride + 1;
    const auto f32 = CUDNN_DATA_FLOAT;
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(x_desc, s.format, f32, s.batch, s.channels, s.side, s.side));
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(y_desc, s.format, f32, s.batch, filters, out, out));
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(bias_desc, s.format, f32, 1, filters, 1, 1));
    CONVGUARD_CHECK(cudnnSetFilter4dDescriptor(w_desc, f32, s.format, filters, s.channels / s.groups, 3, 3));
    CONVGUARD_CHECK(
        cudnnSetConvolution2dDescriptor(conv, 1, 1, s.stride, s.stride, s.dilation, s.dilation, s.mode, f32));
    CONVGUARD_CHECK(cudnnSetConvolutionGroupCount(conv, s.groups));
    activate(CUDNN_ACTIVATION_RELU);
    x = filled(s.batch * s.channels * s.side * s.side, 1);
    w = filled(filters * s.channels / s.groups * 9, 2);
    y = filled(s.batch * filters * out * out, 3);
    z = filled(s.batch * filters * out * out, 4);
    bias = filled(filters, 5);
  }

  static cg::device_buffer filled(int count, unsigned seed) {
    std::minstd_rand random(seed);
    values host(static_cast<std::size_t>(count));
    for (float& v : host) v = static_cast<float>(random() % 7) - 3;
    return cg::device_buffer(host);
  }

  void activate(cudnnActivationMode_t mode) const {
    CONVGUARD_CHECK(cudnnSetActivationDescriptor(activation, mode, CUDNN_PROPAGATE_NAN, 0));
  }

  cudnnStatus_t forward(choice c = choice::failing) const {
    const auto algo = c == choice::failing ? CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING
                                           : CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    return convguardConvolutionForward(handle, &alpha, x_desc, x.data(), w_desc, w.data(), conv, algo,
                                       nullptr, 0, &beta, y_desc, y.data());
  }

  cudnnStatus_t convolve(cg::direction way, choice c) const {
    if (way == cg::direction::forward) return forward(c);
    if (way == cg::direction::backward_data) {
      const auto algo =
          c == choice::failing ? CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT : CUDNN_CONVOLUTION_BWD_DATA_ALGO_0;
      return convguardConvolutionBackwardData(handle, &alpha, w_desc, w.data(), y_desc, y.data(), conv, algo,
                                              nullptr, 0, &beta, x_desc, x.data());
    }
    return backward_filter(c == choice::failing ? CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT
                                                : CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0);
  }

  cudnnStatus_t backward_filter(cudnnConvolutionBwdFilterAlgo_t algo) const {
    return convguardConvolutionBackwardFilter(handle, &alpha, x_desc, x.data(), y_desc, y.data(), conv, algo,
                                              nullptr, 0, &beta, w_desc, w.data());
  }

  /// `beta` is alpha2.
  cudnnStatus_t fused(cudnnConvolutionFwdAlgo_t algo, const void* residual) const {
    return convguardConvolutionBiasActivationForward(handle, &alpha, x_desc, x.data(), w_desc, w.data(), conv,
                                                     algo, nullptr, 0, &beta, y_desc, residual, bias_desc,
                                                     bias.data(), activation, y_desc, y.data());
  }

  [[nodiscard]] values output(cg::direction way = cg::direction::forward) const {
    CONVGUARD_CHECK(cudaDeviceSynchronize());
    if (way == cg::direction::forward) return y.download<float>();
    return (way == cg::direction::backward_data ? x : w).download<float>();
  }

  /// What cuDNN itself makes of a twin of this layer as it was made.
  [[nodiscard]] values expected(cg::direction way = cg::direction::forward) const {
    layer twin(handle, s);
    twin.alpha = alpha;
    twin.beta = beta;
    CONVGUARD_CHECK(twin.convolve(way, choice::working));
    return twin.output(way);
  }

  static constexpr int filters = 16;
  cudnnHandle_t handle;
  layer_shape s;
  float alpha = 1, beta = 0;
  cg::tensor_descriptor x_desc, y_desc, bias_desc;
  cg::filter_descriptor w_desc;
  cg::convolution_descriptor conv;
  cg::activation_descriptor activation;
  cg::device_buffer x, w, y, z, bias;
};

inline bool agree(const values& a, const values& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](float p, float q) { return std::fabs(p - q) < 0.25F; });
}

/// Known failures last as long as the process, so a test of first failures needs a shape of its own.
inline layer_shape unseen_shape() {
  static int made = 0;
  ++made;
  return {1 + made % 4, 4, 11 + made / 4};
}

class own_handle {
 public:
  own_handle() { cg::checked::create(&raw_); }
  own_handle(const own_handle&) = delete;
  own_handle& operator=(const own_handle&) = delete;
  ~own_handle() { convguardDestroy(raw_); }
  operator cudnnHandle_t() const { return raw_; }

 private:
  cudnnHandle_t raw_ = nullptr;
};

/// A fresh simulated machine, which must see no misuse.
struct simulated {
  explicit simulated(const sim::machine& setup = {}) {
    if (!sim::present()) SKIP("needs the simulator");
    sim::control().reset(setup);
  }
  simulated(const simulated&) = delete;
  simulated& operator=(const simulated&) = delete;
  ~simulated() {
    for (const sim::fault& f : sim::control().take_faults()) FAIL_CHECK(f.kind << ": " << f.message);
    sim::control().reset();
  }
  sim::simulator* operator->() const { return &sim::control(); }
};

/// Whichever engine the fallback takes, it wants a workspace.
inline void need_workspace(const simulated& gpu) {
  gpu->inflate_workspace(sim::match{}.legacy(false), sim::mib);
}

inline bool mentions(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

inline const cg::report& the_report() {
  REQUIRE(cg::last_report() != nullptr);
  return *cg::last_report();
}

template <class Call>
cg::report thrown_by(Call call) {
  const cg::outcome done = cg::try_call(call);
  REQUIRE_FALSE(done.ok());
  return done.report();
}
