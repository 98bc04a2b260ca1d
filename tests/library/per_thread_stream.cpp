// A program with a per-thread default stream, as nvcc's --default-stream per-thread makes one.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <cstdio>
#include <thread>

#include "library/trial.hpp"

int main() {
  using namespace test;
  std::string faults[2];
  const auto work = [](std::string& fault) {
    cg::options checked;
    checked.policy.verify = true;
    cg::context gpu(checked);
    trial t(layer({8, 16, 8, 8}, {16, 16, 3, 3}, cg::geometry{}.padding(1), cg::dtype::f16));
    fault = t.run(gpu);
    if (gpu.stream() != cudaStreamPerThread) fault += "the context is not on the thread's stream";
  };
  std::thread other(work, std::ref(faults[0]));
  work(faults[1]);
  other.join();
  std::puts((faults[0] + faults[1]).c_str());
  return faults[0].empty() && faults[1].empty() ? 0 : 1;
}
