// One of convguard's kernels, named by KERNEL, as the GPU runs it. scripts/kernels.py compiles it with clang
// alone, so it uses clang's built-in functions and none of CUDA's headers.
#define CONVGUARD_DETAIL_FOR_GPU

// The standard headers come first, so that only our own functions are made device functions.
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#pragma clang force_cuda_host_device begin
#include <convguard/detail/kernels/kernels.hpp>
#pragma clang force_cuda_host_device end

#define ON_GPU __attribute__((device))

namespace convguard::detail::kernels {

struct gpu_machine {
  static constexpr bool has_wide_accesses = true;

  int64_t thread, threads;

  /// The type in which one instruction moves that many bytes.
  template <size_t Bytes>
  using unit =
      std::conditional_t<Bytes == 1, std::uint8_t,
                         std::conditional_t<Bytes == 2, std::uint16_t,
                                            uint32_t __attribute__((ext_vector_type((Bytes + 3) / 4)))>>;
  template <size_t Bytes>
  using global = __attribute__((address_space(1))) unit<Bytes>*;

  template <size_t Bytes>
  ON_GPU words<Bytes> load(uint64_t address, int64_t byte) const {
    const unit<Bytes> raw = *reinterpret_cast<global<Bytes>>(address + static_cast<uint64_t>(byte));
    if constexpr (Bytes < 4) {
      return {raw};
    } else {
      return bit_cast<words<Bytes>>(raw);
    }
  }

  template <size_t Bytes>
  ON_GPU void store(uint64_t address, int64_t byte, const words<Bytes>& raw) const {
    const auto to = reinterpret_cast<global<Bytes>>(address + static_cast<uint64_t>(byte));
    if constexpr (Bytes < 4) {
      *to = static_cast<unit<Bytes>>(raw[0]);
    } else {
      *to = bit_cast<unit<Bytes>>(raw);
    }
  }

  ON_GPU static float from_f16(std::uint16_t bits) {
    float value = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  ON_GPU static std::uint16_t to_f16(float value) {
    std::uint16_t bits = 0;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }

  // The PTX manual bounds the error of these two at 2 units in the last place. Divisors lie between 1 and
  // 2^58.
  ON_GPU static float exp2(float x) { return __nvvm_ex2_approx_f(x); }
  ON_GPU static float divide(float a, float b) { return __nvvm_div_approx_f(a, b); }

  ON_GPU static double divide(double a, double b) { return a / b; }
  ON_GPU static float round(float x) { return __builtin_rintf(x); }
  ON_GPU static double round(double x) { return __builtin_rint(x); }
  template <class Real>
  ON_GPU static bool is_nan(Real x) {
    return __builtin_isnan(x);
  }

  /// The sum of `of_lane` over 1 lane or all 32, which must then all call it.
  template <class OfLane>
  ON_GPU auto sum_over_lanes(uint32_t lanes, OfLane of_lane) const {
    auto sums = of_lane(static_cast<uint32_t>(thread) & (lanes - 1));
    CONVGUARD_ROLLED
    for (uint32_t distance = lanes / 2; distance > 0; distance /= 2) {
      CONVGUARD_UNROLLED
      for (auto& sum : sums) {
        auto parts = bit_cast<std::array<int, sizeof sum / sizeof(int)>>(sum);
        CONVGUARD_UNROLLED
        for (int& part : parts)
          part = __nvvm_shfl_sync_bfly_i32(~0U, part, static_cast<int>(distance), warp_size - 1);
        sum += bit_cast<std::remove_reference_t<decltype(sum)>>(parts);
      }
    }
    return sums;
  }
};

#define JOIN(a, b) a##b
#define ENTRY(name) JOIN(convguard_, name)

extern "C" __attribute__((global, launch_bounds(block_size, 1))) void ENTRY(KERNEL)(const arguments a) {
  const int64_t block = __nvvm_read_ptx_sreg_ctaid_x(), blocks = __nvvm_read_ptx_sreg_nctaid_x();
  run_thread(kernel::KERNEL,
             gpu_machine{block * block_size + __nvvm_read_ptx_sreg_tid_x(), blocks * block_size}, a);
}

}  // namespace convguard::detail::kernels
