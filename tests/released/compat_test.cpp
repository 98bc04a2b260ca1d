// The drop-ins from C and as calls that throw, the descriptors, and CONVGUARD_CHECK.
// CMakeLists.txt says what may change here.
#include <convguard/compat.hpp>

#include "from_c.h"
#include "support.hpp"

#include <thread>

namespace {

struct described_layer : layer {
  described_layer() {
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(x_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, 3));
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(y_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, 2));
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(bias_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, 1));
    CONVGUARD_CHECK(cudnnSetFilter4dDescriptor(w_desc, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 1, 2));
    CONVGUARD_CHECK(
        cudnnSetConvolution2dDescriptor(conv, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    CONVGUARD_CHECK(cudnnSetActivationDescriptor(relu, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0));
  }

  cg::tensor_descriptor x_desc, y_desc, bias_desc;
  cg::filter_descriptor w_desc;
  cg::convolution_descriptor conv;
  cg::activation_descriptor relu;
  cg::device_buffer bias{floats{-20}};
  legacy_layer raw{x_desc, y_desc,       bias_desc,     w_desc,        conv,
                   relu,   input.data(), filter.data(), output.data(), bias.data()};
};

void step_that_throws(legacy_step step, const legacy_layer& t) {
  const float one = 1, zero = 0;
  const auto algo = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  cudnnHandle_t handle = nullptr;
  cg::checked::create(&handle);
  const std::unique_ptr<cudnnContext, cudnnStatus_t (*)(cudnnHandle_t)> owner(handle, convguardDestroy);
  if (step == data_step) {
    cg::checked::convolution_backward_data(handle, &one, t.w_desc, t.w, t.y_desc, t.y, t.conv,
                                           CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, nullptr, 0, &zero, t.x_desc,
                                           t.x);
  } else if (step == filter_step) {
    cg::checked::convolution_backward_filter(handle, &one, t.x_desc, t.x, t.y_desc, t.y, t.conv,
                                             CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, nullptr, 0, &zero, t.w_desc,
                                             t.w);
  } else if (step == fused_step) {
    cg::checked::convolution_bias_activation_forward(handle, &one, t.x_desc, t.x, t.w_desc, t.w, t.conv, algo,
                                                     nullptr, 0, &zero, t.y_desc, t.y, t.bias_desc, t.bias,
                                                     t.relu, t.y_desc, t.y);
  } else {
    cg::checked::convolution_forward(handle, &one, t.x_desc, t.x, t.w_desc, t.w, t.conv, algo, nullptr, 0,
                                     &zero, step == mistaken_step ? t.x_desc : t.y_desc, t.y);
  }
}

}  // namespace

TEST_CASE("the drop-ins compute") {
  for (const bool from_c : {true, false}) {
    const auto after = [from_c](legacy_step step) {
      described_layer t;
      if (from_c) {
        CHECK(step_from_c(step, &t.raw) == 0);
      } else {
        step_that_throws(step, t.raw);
      }
      return t;
    };
    CHECK(holds(after(forward_step).output, {12, 23}));
    CHECK(holds(after(data_step).input, {10, 21, 2}));
    CHECK(holds(after(filter_step).filter, {5, 8}));
    CHECK(holds(after(fused_step).output, {0, 3}));
  }
}

TEST_CASE("a drop-in that fails leaves a report for its thread") {
  const described_layer t;
  CHECK(step_from_c(mistaken_step, &t.raw) == 0);
  const cg::report* const last = cg::last_report();
  REQUIRE(last != nullptr);
  CHECK(last->cause == cg::cause::invalid_problem);
  CHECK((cg::to_string(*last) == convguardGetLastReport() &&
         cg::to_json(*last) == convguardGetLastReportJson()));
  bool empty = false;
  std::thread([&] { empty = cg::last_report() == nullptr && *convguardGetLastReport() == '\0'; }).join();
  CHECK(empty);
  CHECK_THROWS_AS(step_that_throws(mistaken_step, t.raw), cg::invalid_problem);
  CHECK(holds(t.output, {1, 2}));
}

TEST_CASE("descriptors, and the check of any call") {
  static_assert(move_only<cg::tensor_descriptor> && move_only<cg::filter_descriptor>);
  static_assert(move_only<cg::convolution_descriptor> && move_only<cg::activation_descriptor>);
  const cg::tensor_descriptor made;
  CHECK(cg::tensor_descriptor(cg::borrow, made.get()).get() == made.get());
  int calls = 0;
  CONVGUARD_CHECK(++calls, cudaDeviceSynchronize());
  CHECK(calls == 1);
  const cg::report r = thrown<cg::error>([] { CONVGUARD_CHECK(cudaSetDevice(-1)); });
  CHECK(r.label.find("compat_test.cpp") != string::npos);
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK_THROWS_AS(CONVGUARD_CHECK(CUDNN_STATUS_BAD_PARAM), cg::error);
}
