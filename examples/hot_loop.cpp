// One layer, from a first call to a CUDA graph. docs/tutorial.md quotes this file and explains each step.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include <convguard/compat/check.hpp>
#include <convguard/convguard.hpp>

namespace cg = convguard;

namespace {

// Every input is 1, so each output is the sum of 3 x 3 x 3 ones. The output is cleared for the next step.
void expect_sums(const char* step, cg::device_buffer& output) {
  const std::vector<float> sums = output.download<float>();
  if (!std::all_of(sums.begin(), sums.end(), [](float sum) { return std::abs(sum - 27) < 0.25F; }))
    throw std::runtime_error("these are not the expected sums");
  std::printf("%s: all %zu outputs are 27\n", step, sums.size());
  output.upload(std::vector<float>(sums.size(), 0));
}

}  // namespace

int main() try {
  cg::context gpu;  // checks the installation and starts cuDNN

  cg::device_buffer images(std::vector<float>(2UL * 3 * 10 * 10, 1));
  cg::device_buffer filters(std::vector<float>(4UL * 3 * 3 * 3, 1));
  cg::device_buffer output(sizeof(float) * 2 * 4 * 8 * 8);

  const cg::tensor x{images.data<float>(), {2, 3, 10, 10}};  // 2 images, 3 channels, 10x10 pixels
  const cg::tensor w{filters.data<float>(), {4, 3, 3, 3}};   // 4 filters, 3 channels, 3x3 weights
  const cg::tensor y{output.data<float>(), {2, 4, 8, 8}};

  cg::forward(gpu, x, w, y);
  gpu.synchronize();
  expect_sums("one-line call", output);

  try {
    cg::forward(gpu, x, w, y, cg::geometry{}.padding(1), {}, "conv1");  // y would have to be 10x10
    throw std::logic_error("the call should have been refused");
  } catch (const cg::error& failure) {
    std::puts(failure.what());
    if (failure.cause() != cg::cause::invalid_problem) throw;
  }

  const cg::stream stream;
  cg::options options;
  options.host.stream = stream.get();
  options.observer = [](const cg::notice& n) {
    if (n.kind != cg::notice_kind::plan) std::fprintf(stderr, "%s\n", n.message.c_str());
  };
  cg::context worker{options};

  cg::forward(worker, x, w, y);
  worker.synchronize();
  expect_sums("own stream", output);

  cg::convolution conv{worker, cg::problem::forward(x, w, y), "conv1"};
  for (int step = 0; step < 100; ++step) {
    conv(images.data<float>(), filters.data<float>(), output.data<float>());
  }
  worker.synchronize();
  expect_sums("prepared convolution", output);

  cudaGraph_t graph = nullptr;
  CONVGUARD_CHECK(cudaStreamBeginCapture(worker.stream(), cudaStreamCaptureModeGlobal));
  conv(images.data<float>(), filters.data<float>(), output.data<float>());
  CONVGUARD_CHECK(cudaStreamEndCapture(worker.stream(), &graph));

  cudaGraphExec_t replay = nullptr;
  CONVGUARD_CHECK(cudaGraphInstantiateWithFlags(&replay, graph, 0));
  for (int step = 0; step < 100; ++step) CONVGUARD_CHECK(cudaGraphLaunch(replay, worker.stream()));
  worker.synchronize();

  CONVGUARD_CHECK(cudaGraphExecDestroy(replay));
  CONVGUARD_CHECK(cudaGraphDestroy(graph));
  expect_sums("graph", output);
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
