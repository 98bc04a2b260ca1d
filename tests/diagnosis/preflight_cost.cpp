// Measures what preflight adds to a healthy start: in fresh processes, preflight against the bare loading
// that cuDNN would do anyway. It prints medians of processor time, which other load disturbs least.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <string>
#include <vector>

#include <convguard/detail/report/installation.hpp>
#include "../../tools/doctor/child.hpp"

namespace {

using namespace convguard::detail;

void load_only() {
  cudnnGetVersion();
  trial_graph(nullptr).tensor(trial_graph::image, 0);
  os::load_library(os::library_name("cublasLt", concat({CUDART_VERSION / 1000})));
}

double milliseconds_in_new_process(void (*work)()) {
  const auto timed = [work] {
    const std::clock_t start = std::clock();
    work();
    std::printf("%f", 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  };
  return std::stod(os::run_isolated(timed, {}, {60}).output);
}

}  // namespace

int main() {
  constexpr std::size_t pairs = 51;
  std::vector<double> loading, added;
  for (std::size_t i = 0; i < pairs; ++i) {
    loading.push_back(milliseconds_in_new_process(load_only));
    added.push_back(milliseconds_in_new_process(preflight) - loading.back());
  }
  std::sort(loading.begin(), loading.end());
  std::sort(added.begin(), added.end());
  std::printf("loading takes %.1f ms, and preflight adds %.1f ms (quartiles %.1f and %.1f)\n",
              loading[pairs / 2], added[pairs / 2], added[pairs / 4], added[3 * pairs / 4]);
}
