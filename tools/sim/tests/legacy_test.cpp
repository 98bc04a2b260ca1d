// cuDNN's legacy calls.
#include <catch2/generators/catch_generators.hpp>

#include "backend.hpp"

namespace sim_test {

namespace {

constexpr float one = 1, zero = 0;

struct legacy : fresh {
  cudnnHandle_t handle = make_handle();
  std::vector<descriptor> owned;

  template <class Descriptor>
  Descriptor* own(cudnnStatus_t (*create)(Descriptor**), cudnnStatus_t (*destroy)(Descriptor*)) {
    Descriptor* made = nullptr;
    CUDNN_OK(create(&made));
    owned.emplace_back(made, destroy);
    return made;
  }
  cudnnTensorDescriptor_t tensor(const sizes& dims, cudnnDataType_t type = CUDNN_DATA_FLOAT,
                                 cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW) {
    auto* const made = own(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    const std::vector<int> narrow(dims.begin(), dims.end());
    CUDNN_OK(cudnnSetTensorNdDescriptorEx(made, format, type, static_cast<int>(dims.size()), narrow.data()));
    return made;
  }
  cudnnFilterDescriptor_t filter(const sizes& dims, cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW) {
    auto* const made = own(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
    const std::vector<int> narrow(dims.begin(), dims.end());
    CUDNN_OK(cudnnSetFilterNdDescriptor(made, CUDNN_DATA_FLOAT, format, static_cast<int>(dims.size()),
                                        narrow.data()));
    return made;
  }
  cudnnConvolutionDescriptor_t geometry(int axes = 2, int stride = 1) {
    auto* const made = own(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
    const std::array<int, 3> ones{1, 1, 1}, strides{stride, stride, stride};
    CUDNN_OK(cudnnSetConvolutionNdDescriptor(made, axes, ones.data(), strides.data(), ones.data(),
                                             CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    return made;
  }
  cudnnActivationDescriptor_t activation(cudnnActivationMode_t mode) {
    auto* const made = own(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);
    CUDNN_OK(cudnnSetActivationDescriptor(made, mode, CUDNN_PROPAGATE_NAN, 0));
    return made;
  }
};

}  // namespace

TEST_CASE_METHOD(legacy, "a transform changes layout, scales and accumulates") {
  const float two = 2;
  float* const y = upload(floats(4, 10));
  CUDNN_OK(cudnnTransformTensor(handle, &two, tensor({1, 2, 1, 2}), upload(floats{1, 2, 3, 4}), &one,
                                tensor({1, 2, 1, 2}, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC), y));
  CHECK(download(y, 4) == floats{12, 16, 14, 18});
}

TEST_CASE_METHOD(legacy, "narrowing rounds as CUDA's own conversions do") {
  const auto type = GENERATE(CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16);
  floats wide{65519,        65520,        -1e30F,       0x1p-25F,   0x1.8p-24F,
              0x1.ffep-15F, 1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F};
  while (wide.back() < 1e5F) wide.push_back(wide.size() == 9 ? 1e-8F : wide.back() * 1.01F);
  const sizes dims{1, 1, 1, static_cast<std::int64_t>(wide.size())};
  char *narrow = allocate(wide.size() * 2), *again = allocate(wide.size() * 4);
  CUDNN_OK(cudnnTransformTensor(handle, &one, tensor(dims), upload(wide), &zero, tensor(dims, type), narrow));
  CUDNN_OK(cudnnTransformTensor(handle, &one, tensor(dims, type), narrow, &zero, tensor(dims), again));
  CHECK(download(again, wide.size()) == download_as(type, upload_as(type, wide), wide.size()));
}

TEST_CASE_METHOD(legacy, "bf16 is refused below compute capability 8.0") {
  become([](auto& setup) { setup.gpu = "gtx1660ti"; });
  handle = make_handle();
  auto* const bf16 = tensor({1, 1, 1, 1}, CUDNN_DATA_BFLOAT16);
  CHECK(cudnnTransformTensor(handle, &one, bf16, allocate(4), &zero, tensor({1, 1, 1, 1}), allocate(4)) ==
        CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH);
  CHECK(cudnnAddTensor(handle, &one, bf16, allocate(4), &one, bf16, allocate(4)) ==
        CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH);
}

TEST_CASE_METHOD(legacy, "bias and ReLU run forward and backward") {
  auto *layout = tensor({2, 2, 1, 1}), *per_channel = tensor({1, 2, 1, 1});
  auto* const relu = activation(CUDNN_ACTIVATION_RELU);
  float *y = upload(floats{1, 2, -3, 4}), *dy = upload(floats{5, 6, 7, 8}), *bias = upload(floats{1, -3});
  CUDNN_OK(cudnnAddTensor(handle, &one, per_channel, bias, &one, layout, y));
  CUDNN_OK(cudnnActivationForward(handle, relu, &one, layout, y, &zero, layout, y));
  CHECK(download(y, 4) == floats{2, 0, 0, 1});
  CUDNN_OK(cudnnActivationBackward(handle, relu, &one, layout, y, layout, dy, layout, y, &zero, layout, dy));
  CUDNN_OK(cudnnConvolutionBackwardBias(handle, &one, layout, dy, &one, per_channel, bias));
  CHECK(download(bias, 2) == floats{6, 5});
  CHECK(cudnnAddTensor(handle, &one, layout, y, &one, per_channel, bias) == CUDNN_STATUS_BAD_PARAM);
}

TEST_CASE_METHOD(legacy, "the three legacy passes match a naive convolution") {
  layer l;
  l.channels_last = GENERATE(false, true);
  l.beta = 1;
  const auto format = l.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
  const auto data = patterns(l);
  float *x = upload(data[0]), *w = upload(data[1]), *y = upload(data[2]);
  auto* const image = tensor(l.x, CUDNN_DATA_FLOAT, format);
  auto* const taps = filter(l.w, format);
  SECTION("forward") {
    CUDNN_OK(
        cudnnConvolutionForward(handle, &one, image, x, taps, w, geometry(), {}, nullptr, 0, &one, image, y));
  }
  SECTION("data") {
    l.pass = sim::direction::backward_data;
    CUDNN_OK(cudnnConvolutionBackwardData(handle, &one, taps, w, image, y, geometry(), {}, nullptr, 0, &one,
                                          image, x));
  }
  SECTION("filter") {
    l.pass = sim::direction::backward_filter;
    CUDNN_OK(cudnnConvolutionBackwardFilter(handle, &one, image, x, image, y, geometry(), {}, nullptr, 0,
                                            &one, taps, w));
  }
  CHECK(download(std::array{x, w, y}[l.output()], data[l.output()].size()) == naive(l, data));
}

TEST_CASE_METHOD(legacy, "three spatial dimensions keep their order") {
  floats taps(27);
  taps[2 * 9 + 1 * 3 + 0] = 1;  // One step on in depth, and one back in width.
  float* const y = upload(floats(8));
  auto* const cube = tensor({1, 1, 2, 2, 2});
  CUDNN_OK(cudnnConvolutionForward(handle, &one, cube, upload(floats{1, 2, 3, 4, 5, 6, 7, 8}),
                                   filter({1, 1, 3, 3, 3}), upload(taps), geometry(3), {}, nullptr, 0, &zero,
                                   cube, y));
  CHECK(download(y, 8) == floats{0, 5, 0, 7, 0, 0, 0, 0});
}

TEST_CASE_METHOD(legacy, "an algorithm runs only if it is supported and has its workspace") {
  layer l;
  l.stride = {2, 2};
  const auto data = patterns(l);
  auto *in = tensor(l.x), *out = tensor(l.y());
  auto* const taps = filter(l.w);
  auto* const strided = geometry(2, 2);
  int most = 0, found = 0;
  CUDNN_OK(cudnnGetConvolutionForwardAlgorithmMaxCount(handle, &most));
  std::vector<cudnnConvolutionFwdAlgoPerf_t> ranked(static_cast<std::size_t>(most));
  CUDNN_OK(
      cudnnGetConvolutionForwardAlgorithm_v7(handle, in, taps, strided, out, most, &found, ranked.data()));
  REQUIRE(found == most);
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    const auto& entry = ranked[i];
    CHECK((entry.status == CUDNN_STATUS_SUCCESS) == (i < 3));
    std::size_t needed = 0;
    CHECK(cudnnGetConvolutionForwardWorkspaceSize(handle, in, taps, strided, out, entry.algo, &needed) ==
          entry.status);
    CHECK(needed == entry.memory);
    float* const y = upload(data[2]);
    const auto run = [&](std::size_t bytes) {
      return cudnnConvolutionForward(handle, &one, in, upload(data[0]), taps, upload(data[1]), strided,
                                     entry.algo, allocate(bytes), bytes, &zero, out, y);
    };
    if (needed != 0) CHECK(run(needed - 1) == CUDNN_STATUS_BAD_PARAM);
    CHECK(download(y, data[2].size()) == data[2]);
    CHECK(run(needed) == entry.status);
    CHECK(download(y, data[2].size()) == (i < 3 ? naive(l, data) : data[2]));
  }
}

TEST_CASE_METHOD(legacy, "GEMM needs no workspace, and FFT tiling what the real engine does") {
  const layer l = GENERATE(layer{{1, 16, 32, 32}, {16, 16, 3, 3}}, layer{{3, 8, 12, 12}, {4, 8, 3, 3}});
  const auto needs = [&](cudnnConvolutionFwdAlgo_t algorithm) {
    std::size_t bytes = 1;
    CUDNN_OK(cudnnGetConvolutionForwardWorkspaceSize(handle, tensor(l.x), filter(l.w), geometry(),
                                                     tensor(l.y()), algorithm, &bytes));
    return static_cast<std::int64_t>(bytes);
  };
  CHECK(needs(CUDNN_CONVOLUTION_FWD_ALGO_GEMM) == 0);

  constexpr std::int64_t fft_tiling = 4;
  const descriptor graph = make_graph(handle, l);
  const descriptor engine = builder{CUDNN_BACKEND_ENGINE_DESCRIPTOR}
                                .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
                                .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, sizes{fft_tiling})
                                .done();
  const descriptor config =
      builder{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR}.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine).done();
  CHECK(needs(CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING) ==
        number(make_plan(handle, config), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
}

TEST_CASE_METHOD(legacy, "a bias gradient in bf16 is refused on every card") {
  CHECK(cudnnConvolutionBackwardBias(handle, &one, tensor({2, 4, 2, 2}, CUDNN_DATA_BFLOAT16), allocate(64),
                                     &zero, tensor({1, 4, 1, 1}, CUDNN_DATA_BFLOAT16),
                                     allocate(8)) == CUDNN_STATUS_NOT_SUPPORTED);
}

TEST_CASE_METHOD(legacy, "the fused call applies ReLU for identity on all algorithms but one") {
  auto* const point = tensor({1, 1, 1, 1});
  const auto result_on = [&](cudnnConvolutionFwdAlgo_t algorithm) {
    float* const y = upload(floats{1});
    CUDNN_OK(cudnnConvolutionBiasActivationForward(
        handle, &one, point, upload(floats{2}), filter({1, 1, 3, 3}), upload(floats(9, -4)), geometry(),
        algorithm, allocate(mib), mib, &one, point, y, point, upload(floats{2}),
        activation(CUDNN_ACTIVATION_IDENTITY), point, y));
    return download(y, 1)[0];
  };
  CHECK(result_on(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) == -5);
  CHECK(result_on(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM) == 0);
}

}  // namespace sim_test
