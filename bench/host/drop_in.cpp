// What the drop-in adds to a legacy call that succeeds.
#include "host/legacy_call.hpp"

namespace bench {
namespace {

void legacy(benchmark::State& state, decltype(&cudnnConvolutionForward) function) {
  measure_legacy_call(state, function);
}
BENCHMARK_CAPTURE(legacy, bare, cudnnConvolutionForward);
BENCHMARK_CAPTURE(legacy, drop_in, convguardConvolutionForward);

}  // namespace
}  // namespace bench
