// One convolution behind a C function.
#include <convguard/convguard.hpp>

#include <cmath>
#include <vector>

#if !defined(CONVGUARD_SEPARATE_COMPILATION)
#error "convguard::compiled must spare this file the library's code"
#endif

extern "C" int layer_is_right() {
  namespace cg = convguard;
  cg::context gpu;
  const cg::device_buffer x(std::vector<float>{1, 2}), w(std::vector<float>{10, 1}), y(sizeof(float));
  cg::forward(gpu, {x.data<float>(), {1, 1, 2}}, {w.data<float>(), {1, 1, 2}}, {y.data<float>(), {1, 1, 1}});
  return std::abs(y.download<float>()[0] - 12) < 0.01F ? 1 : 0;
}
