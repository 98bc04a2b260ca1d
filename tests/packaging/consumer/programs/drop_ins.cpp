// What C++ adds to the drop-ins: options, descriptors, and the report of a failed call.
#include <convguard/compat.hpp>

int main() {
  namespace cg = convguard;
  cg::set_drop_in_options({});
  cudnnHandle_t handle = nullptr;
  cg::checked::create(&handle);
  const cg::tensor_descriptor never_set;
  try {
    CONVGUARD_CHECK(convguardConvolutionForward(handle, nullptr, never_set, nullptr, nullptr, nullptr,
                                                nullptr, CUDNN_CONVOLUTION_FWD_ALGO_GEMM, nullptr, 0, nullptr,
                                                never_set, nullptr));
  } catch (const cg::invalid_problem& failure) {
    return cg::last_report() != nullptr && cg::last_report()->message == failure.report().message ? 0 : 1;
  }
  return 2;
}
