#include <catch2/generators/catch_generators.hpp>

#include <convguard/detail/compat/failed_call.hpp>

#include "layer.hpp"

TEST_CASE("a failing call gives what a working one would, the first time and the next") {
  const own_handle handle;
  const auto way =
      GENERATE(cg::direction::forward, cg::direction::backward_data, cg::direction::backward_filter);
  const layer_shape shape =
      GENERATE(layer_shape{}, layer_shape{3, 8, 9, 2, 1, 2}, layer_shape{1, 4, 9, 1, 2, 1, CUDNN_TENSOR_NHWC},
               layer_shape{2, 3, 8, 1, 1, 1, CUDNN_TENSOR_NCHW, CUDNN_CONVOLUTION});
  for (const float beta : {1.F, 0.F, -2.F}) {
    CAPTURE(to_string(way), shape.batch, shape.channels, beta);
    layer l(handle, shape);
    l.alpha = 2;
    l.beta = beta;
    CONVGUARD_CHECK(l.convolve(way, choice::failing));
    CHECK(agree(l.output(way), l.expected(way)));
  }
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("f64 takes its scales as doubles, and three dimensions work") {
  const own_handle handle;
  const cg::tensor_descriptor x_desc, y_desc;
  const cg::filter_descriptor w_desc;
  const cg::convolution_descriptor conv;
  const std::array<int, 5> in{1, 1, 2, 2, 3}, taps{1, 1, 2, 2, 2}, out{1, 1, 1, 1, 2}, zeros{}, ones{1, 1, 1};
  CONVGUARD_CHECK(cudnnSetTensorNdDescriptorEx(x_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_DOUBLE, 5, in.data()));
  CONVGUARD_CHECK(cudnnSetTensorNdDescriptorEx(y_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_DOUBLE, 5, out.data()));
  CONVGUARD_CHECK(cudnnSetFilterNdDescriptor(w_desc, CUDNN_DATA_DOUBLE, CUDNN_TENSOR_NCHW, 5, taps.data()));
  CONVGUARD_CHECK(cudnnSetConvolutionNdDescriptor(conv, 3, zeros.data(), ones.data(), ones.data(),
                                                  CUDNN_CROSS_CORRELATION, CUDNN_DATA_DOUBLE));
  const cg::device_buffer x(std::vector<double>(12, 1)), w(std::vector<double>(8, 3)),
      y(std::vector<double>{1, 2});
  const double alpha = 0.5, beta = 10;
  cg::checked::convolution_forward(handle, &alpha, x_desc, x.data(), w_desc, w.data(), conv,
                                   CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, nullptr, 0, &beta, y_desc, y.data());
  CHECK(y.download<double>() == std::vector<double>{22, 32});
}

TEST_CASE("the fused call scales, adds and activates as asked") {
  const own_handle handle;
  const bool relu = GENERATE(true, false);
  const bool in_place = GENERATE(true, false);
  const float alpha2 = GENERATE(0.F, 3.F);
  // Left to itself, cuDNN accepts the second, and applies ReLU whatever was asked.
  const auto algo = GENERATE(CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM);
  CAPTURE(relu, in_place, alpha2, algo);
  layer l(handle);
  l.alpha = 2;
  const cg::device_buffer& z = in_place ? l.y : l.z;
  const values residual = z.download<float>(), bias = l.bias.download<float>();
  values expected = l.expected();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] += alpha2 * residual[i] + bias[i / 100 % bias.size()];
    if (relu) expected[i] = std::max(expected[i], 0.F);
  }
  l.beta = alpha2;
  l.activate(relu ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY);
  CONVGUARD_CHECK(l.fused(algo, z.data()));
  CHECK(agree(l.output(), expected));
}

TEST_CASE("an invalid call keeps BAD_PARAM, names its argument and writes nothing") {
  const own_handle handle;
  layer l(handle);
  const values before = l.output();
  std::string named;
  SECTION("shape") {
    CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(l.y_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 2, 16, 9, 10));
    named = "make it 2x16x10x10";
  }
  SECTION("type") {
    CONVGUARD_CHECK(cudnnSetFilter4dDescriptor(l.w_desc, CUDNN_DATA_HALF, CUDNN_TENSOR_NCHW, 16, 8, 3, 3));
    named = "w is f16";
  }
  SECTION("unset descriptor") {
    l.x_desc = {};
    named = "x was never set";
  }
  SECTION("null descriptor") {
    l.w_desc = {cg::borrow, nullptr};
    named = "w is null";
  }
  SECTION("one spatial axis for two") {
    const int one = 1;
    CONVGUARD_CHECK(
        cudnnSetConvolutionNdDescriptor(l.conv, 1, &one, &one, &one, CUDNN_CONVOLUTION, CUDNN_DATA_FLOAT));
    named = "has 1 spatial axes";
  }
  SECTION("null data") {
    l.x = {};
    named = "x is a null pointer";
  }
  SECTION("null handle") {
    l.handle = nullptr;
    named = "the handle is null";
  }
  CHECK(l.forward() / 1000 == CUDNN_STATUS_BAD_PARAM / 1000);
  CHECK(the_report().cause == cg::cause::invalid_problem);
  CHECK(the_report().attempts.at(0).call == "cudnnConvolutionForward");
  CHECK_FALSE(the_report().output_touched);
  CHECK(convguardGetLastReport() == to_string(the_report()));
  CHECK(convguardGetLastReportJson() == to_json(the_report()));
  INFO(convguardGetLastReport());
  CHECK(mentions(convguardGetLastReport(), named));
  CHECK(l.output() == before);
}

TEST_CASE("what the ladder does not cover keeps cuDNN's status and reason") {
  const own_handle handle;
  const layer l(handle, {2, 8, 10, 1, 1, 1, CUDNN_TENSOR_NHWC});
  const auto [type, format] = GENERATE(std::pair{CUDNN_DATA_UINT8, CUDNN_TENSOR_NHWC},
                                       std::pair{CUDNN_DATA_INT8x4, CUDNN_TENSOR_NCHW_VECT_C});
  CONVGUARD_CHECK(cudnnSetTensor4dDescriptor(l.x_desc, format, type, 2, 8, 10, 10));
  CONVGUARD_CHECK(cudnnSetFilter4dDescriptor(l.w_desc, type, format, 16, 8, 3, 3));
  const auto answer = [&](auto function) {
    const cudnnStatus_t status =
        function(handle, &l.alpha, l.x_desc, l.x.data(), l.w_desc, l.w.data(), l.conv,
                 CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, nullptr, 0, &l.beta, l.y_desc, l.y.data());
    std::array<char, 64> reason{};
    cudnnGetLastErrorString(reason.data(), reason.size());
    return std::pair{status, std::string(reason.data())};
  };
  const auto bare = answer(cudnnConvolutionForward);
  CHECK(bare.first != CUDNN_STATUS_SUCCESS);
  CHECK(answer(convguardConvolutionForward) == bare);
  CHECK(mentions(convguardGetLastReport(), "no fallback for"));
}

TEST_CASE("a success makes no other call, and a known failure is not repeated") {
  const simulated gpu;
  const own_handle handle;
  const layer_shape shape = unseen_shape();
  const layer l(handle, shape);
  const auto calls_in = [&](const layer& which, choice c) {
    const auto before = gpu->counts().calls;
    CONVGUARD_CHECK(which.forward(c));
    return gpu->counts().calls - before;
  };
  CHECK(calls_in(l, choice::failing) > 1);
  const auto plans = gpu->counts().plans_built;
  calls_in(layer(handle, shape), choice::failing);  // the same values in other descriptors
  CHECK(gpu->calls_to("cudnnConvolutionForward") == 1);
  CHECK(gpu->counts().plans_built == plans);

  // The same descriptors with other values, or with enough workspace, go to cuDNN.
  CONVGUARD_CHECK(cudnnSetConvolutionMathType(l.conv, CUDNN_FMA_MATH));
  calls_in(l, choice::failing);
  CHECK(gpu->calls_to("cudnnConvolutionForward") == 2);
  const cg::device_buffer room(16 * sim::mib);
  const auto before = gpu->counts().calls;
  cg::checked::convolution_forward(handle, &l.alpha, l.x_desc, l.x.data(), l.w_desc, l.w.data(), l.conv,
                                   CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, room.data(), room.bytes(), &l.beta,
                                   l.y_desc, l.y.data());
  CHECK(gpu->counts().calls - before == 1);
  CHECK(gpu->take_launches().back().legacy);
}

TEST_CASE("a launch that may have written is repeated only if the output is no input") {
  const simulated gpu;
  const own_handle handle;
  layer l(handle, unseen_shape());
  const values original = l.output();
  l.beta = 1;
  const values expected = l.expected();
  gpu->on_launch({sim::match{}.legacy(), sim::effect::fail_after_partial_write});

  SECTION("beta = 0 is repeated, and warns of beta = 1") {
    l.beta = 0;
    CHECK(l.forward(choice::working) == CUDNN_STATUS_SUCCESS);
    l.beta = 1;
  }
  SECTION("beta = 1 is not") {
    CHECK(l.forward(choice::working) == CUDNN_STATUS_EXECUTION_FAILED);
    CHECK(the_report().output_touched);
    CHECK(mentions(convguardGetLastReport(), "undefined"));
    CHECK(gpu->counts().plans_built == 0);
  }
  CONVGUARD_CHECK(cudaDeviceSynchronize());
  l.y.upload(original);
  CHECK(l.forward(choice::working) == CUDNN_STATUS_SUCCESS);
  CHECK(agree(l.output(), expected));
}

TEST_CASE("the same holds for z") {
  const simulated gpu;
  const own_handle handle;
  layer l(handle, unseen_shape());
  l.beta = 1;
  gpu->on_launch({sim::match{}.legacy(), sim::effect::fail_after_partial_write});
  const bool in_place = GENERATE(true, false);
  const cudnnStatus_t status =
      l.fused(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, (in_place ? l.y : l.z).data());
  CHECK(status == (in_place ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS));
}

TEST_CASE("a refusal is not returned once the ladder has spoiled the output") {
  const simulated gpu;
  const own_handle handle;
  layer l(handle);
  l.beta = 1;
  gpu->on_launch({sim::match{}, sim::effect::fail_after_partial_write});
  CHECK(l.forward() == CUDNN_STATUS_EXECUTION_FAILED);
  CHECK(the_report().output_touched);
}

TEST_CASE("cuDNN gets another chance when the ladder cannot serve a known failure") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle, unseen_shape());
  gpu->fail("cudnnConvolutionForward", CUDNN_STATUS_INTERNAL_ERROR, sim::nth(1));
  CHECK(l.forward(choice::working) == CUDNN_STATUS_SUCCESS);
  gpu->fail("cudnnBackendExecute", CUDNN_STATUS_NOT_SUPPORTED);
  CHECK(l.forward(choice::working) == CUDNN_STATUS_SUCCESS);
  CHECK(gpu->take_launches().back().legacy);
}

TEST_CASE("a corrupted context is blamed on earlier work") {
  const simulated gpu;
  const own_handle handle;
  layer l(handle, unseen_shape());
  l.beta = GENERATE(0.F, 1.F);
  gpu->raise_sticky(cudaErrorIllegalAddress);
  CHECK(l.forward(choice::working) != CUDNN_STATUS_SUCCESS);
  INFO(convguardGetLastReport());
  CHECK(the_report().cause == cg::cause::context_corrupted);
  CHECK(mentions(the_report().message, "earlier work"));
}

TEST_CASE("the math type and the algorithm's determinism bind the fallback") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle, {8, 32, 16, 1, 1, 1, CUDNN_TENSOR_NHWC});
  for (const cudnnMathType_t math : {CUDNN_DEFAULT_MATH, CUDNN_FMA_MATH, CUDNN_TENSOR_OP_MATH}) {
    CONVGUARD_CHECK(cudnnSetConvolutionMathType(l.conv, math));
    CONVGUARD_CHECK(l.forward());
    CHECK(gpu->take_launches().back().tensor_core == (math != CUDNN_FMA_MATH));
  }

  // Failing every launch shows every engine that was allowed.
  const auto refused_for_atomics = [&](cudnnConvolutionBwdFilterAlgo_t algo) {
    CHECK(l.backward_filter(algo) != CUDNN_STATUS_SUCCESS);
    return mentions(convguardGetLastReportJson(), "the policy is deterministic");
  };
  gpu->fail("cudnnBackendExecute", CUDNN_STATUS_NOT_SUPPORTED);
  CHECK(refused_for_atomics(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1));
  CHECK_FALSE(refused_for_atomics(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3));
}

TEST_CASE("the fallback takes more than 64 MiB only when nothing less serves") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle, unseen_shape());
  const bool choice_exists = GENERATE(true, false);
  gpu->inflate_workspace(
      choice_exists ? sim::match{}.legacy(false).tensor_core() : sim::match{}.legacy(false), 65 * sim::mib);
  for (int call = 0; call < 2; ++call) {
    CONVGUARD_CHECK(l.forward());
    CHECK((gpu->take_launches().back().workspace_bytes <= 64 * sim::mib) == choice_exists);
  }
  CHECK(agree(l.output(), l.expected()));
}

TEST_CASE("it does so too for an accumulating call that is made again after a failure") {
  const simulated gpu;
  const own_handle handle;
  layer l(handle, unseen_shape());
  l.beta = 1;
  gpu->inflate_workspace(sim::match{}.legacy(false), 65 * sim::mib);
  gpu->on_launch({sim::match{}.legacy(true)});
  CHECK(l.forward(choice::working) == CUDNN_STATUS_EXECUTION_FAILED);
  CONVGUARD_CHECK(l.forward(choice::working));
  CHECK(gpu->take_launches().back().workspace_bytes > 64 * sim::mib);
}

TEST_CASE("a fused call that cuDNN would get wrong is planned once") {
  const simulated gpu;
  const own_handle handle;
  layer l(handle, unseen_shape());
  l.activate(CUDNN_ACTIVATION_IDENTITY);
  const auto call = [&] { CONVGUARD_CHECK(l.fused(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, l.z.data())); };
  call();
  const std::uint64_t built = gpu->calls_to("cudnnBackendFinalize");
  for (int i = 0; i < 3; ++i) call();
  CHECK(gpu->calls_to("cudnnBackendFinalize") == built);
}

TEST_CASE("the fallback finishes on a full device") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle, {8, 32, 16});
  const values expected = l.expected();
  gpu->set_free(0);
  CONVGUARD_CHECK(l.forward());
  CHECK(agree(l.output(), expected));
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("whichever call fails, the result is right or the report says why not") {
  const simulated gpu;
  for (std::uint64_t n = 1;; n += 1 + n / 12) {
    const own_handle handle;
    layer l(handle);
    l.beta = 1;
    const values before = l.output(), expected = l.expected();
    const auto injected = gpu->counts().injected;
    const auto reports = cg::detail::reports_of_this_thread().failures;
    gpu->fail_nth_call(n, false);
    const cudnnStatus_t status = l.forward();
    gpu->clear_rules();
    CAPTURE(n, gpu->last_injected(), convguardGetLastReport());
    CHECK(cg::detail::reports_of_this_thread().failures - reports ==
          (status == CUDNN_STATUS_SUCCESS ? 0 : 1));
    if (status == CUDNN_STATUS_SUCCESS) {
      CHECK(agree(l.output(), expected));
    } else if (!the_report().output_touched) {
      CHECK(l.output() == before);
    }
    static_cast<void>(cudaGetLastError());
    if (gpu->counts().injected == injected) break;
  }
}
