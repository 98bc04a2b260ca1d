// Element types.
#pragma once

#include <array>
#include <cstddef>

// Declared here so that nobody has to compile CUDA's half-precision headers.
struct __half;         // NOLINT(bugprone-reserved-identifier)
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier)

namespace convguard {

/// The type of a tensor's elements. f16 and bf16 convolutions accumulate in f32.
enum class dtype { f32, f16, bf16, f64 };

namespace detail {

/// All that the library knows about a type.
struct dtype_row {
  dtype type;
  const char* name;
  std::size_t bytes;
  int fraction_bits;
  dtype compute;     ///< The type of its sums, and of alpha and beta.
  double largest;    ///< A result beyond this may be infinite.
  double underflow;  ///< The error that verification allows near zero.
  int cudnn_code;    ///< Its cudnnDataType_t.
  int dlpack_code;   ///< Its DLDataTypeCode.
  int capability;    ///< The first on which cuDNN's legacy tensor calls take it.
};

/// One row for each `dtype`, in the same order.
inline constexpr std::array dtype_table{
    dtype_row{dtype::f32, "f32", 4, 23, dtype::f32, 3.38e38, 0x1p-120, 0, 2, 0},
    dtype_row{dtype::f16, "f16", 2, 10, dtype::f32, 65504, 0x1p-18, 2, 2, 0},
    dtype_row{dtype::bf16, "bf16", 2, 7, dtype::f32, 3.38e38, 0x1p-120, 9, 4, 80},
    dtype_row{dtype::f64, "f64", 8, 52, dtype::f64, 1e308, 0x1p-1000, 1, 2, 0}};

/// Throws `std::out_of_range` for a type that has no row.
constexpr const dtype_row& row_of(dtype type) { return dtype_table.at(static_cast<std::size_t>(type)); }

constexpr bool is_half(dtype type) { return row_of(type).bytes == 2; }

constexpr dtype dtype_of(const float* /*unused*/) { return dtype::f32; }
constexpr dtype dtype_of(const double* /*unused*/) { return dtype::f64; }
constexpr dtype dtype_of(const __half* /*unused*/) { return dtype::f16; }
constexpr dtype dtype_of(const __nv_bfloat16* /*unused*/) { return dtype::bf16; }

/// A null pointer, or one to anything but the types above, such as `void*`, says nothing.
template <class T>
constexpr auto may_hold(const T* data, dtype type) -> decltype(dtype_of(data) == type) {
  return data == nullptr || dtype_of(data) == type;
}
constexpr bool may_hold(const void* /*unused*/, dtype /*unused*/) { return true; }

}  // namespace detail

/// The bytes in one element.
constexpr std::size_t size_of(dtype type) { return detail::row_of(type).bytes; }

/// Such as "f16".
inline const char* to_string(dtype type) { return detail::row_of(type).name; }

}  // namespace convguard
