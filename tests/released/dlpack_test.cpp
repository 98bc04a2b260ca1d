// Tensors from DLPack.
// CMakeLists.txt says what may change here.
#include <convguard/dlpack.hpp>

#include "support.hpp"

#include <array>

TEST_CASE("tensors from DLPack") {
  std::array<float, 2> place{};
  std::array<int64_t, 3> shape{2, 3, 4}, strides{12, 1, 3};
  DLTensor plain{place.data(), {kDLCUDA, 0}, 3, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)};
  CHECK(cg::from_dlpack(plain).data() == &place[1]);
  CHECK(cg::from_dlpack(plain).desc() == cg::tensor(&place[1], {2, 3, 4}).desc());
  plain.strides = strides.data();
  CHECK(cg::from_dlpack(DLManagedTensor{plain, nullptr, nullptr}).desc().strides == cg::dims{12, 1, 3});
#if defined(DLPACK_MAJOR_VERSION)
  const DLManagedTensorVersioned versioned{
      {DLPACK_MAJOR_VERSION, 0}, nullptr, nullptr, DLPACK_FLAG_BITMASK_READ_ONLY, plain};
  CHECK(cg::from_dlpack(versioned).read_only());
#endif
  plain.device.device_type = kDLCPU;
  CHECK_THROWS_AS(cg::from_dlpack(plain), cg::invalid_problem);
}
