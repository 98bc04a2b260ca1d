// A convolution and a refusal under CONVGUARD_SEPARATE_COMPILATION.
// CMakeLists.txt says what may change here.
#include <convguard/convguard.hpp>

#include <cmath>
#include <vector>

int main() {
  namespace cg = convguard;
  cg::context gpu;
  const cg::device_buffer x(std::vector<float>{1, 2}), w(std::vector<float>{10, 1}), y(sizeof(float));
  cg::forward(gpu, {x.data<float>(), {1, 1, 2}}, {w.data<float>(), {1, 1, 2}}, {y.data<float>(), {1, 1, 1}});
  const cg::outcome refused = cg::try_call([] { return cg::output_shape({1, 2, 3}, {1, 1, 1}); });
  if (refused.ok() || refused.report().cause != cg::cause::invalid_problem) return 1;
  return std::abs(y.download<float>()[0] - 12) < 0.01F ? 0 : 1;
}
