#include "cudnn/values.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace sim {

namespace {

template <class To, class From>
To bit_copy(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// Rounds away the low `dropped` bits, to nearest and ties to even.
std::uint32_t round_bits(std::uint32_t bits, unsigned dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

template <class Number>
struct native_format {
  using stored = Number;
  static double decode(Number value) { return value; }
  static Number encode(double value) { return static_cast<Number>(value); }
};

// Saturates.
template <class Integer>
struct integer_format {
  using stored = Integer;
  static double decode(Integer value) { return value; }
  static Integer encode(double value) {
    using limits = std::numeric_limits<Integer>;
    if (std::isnan(value)) return 0;
    return static_cast<Integer>(std::clamp<double>(std::nearbyint(value), limits::min(), limits::max()));
  }
};

struct bfloat_format {
  using stored = std::uint16_t;
  static double decode(stored bits) { return bit_copy<float>(std::uint32_t{bits} << 16); }
  static stored encode(double value) {
    if (std::isnan(value)) return 0x7FFF;
    return static_cast<stored>(round_bits(bit_copy<std::uint32_t>(static_cast<float>(value)), 16));
  }
};

struct half_format {
  using stored = std::uint16_t;
  static constexpr std::uint32_t rebias = (127 - 15) << 23;

  static double decode(stored bits) {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    double value = bit_copy<float>((magnitude << 13) + rebias);
    if (magnitude < 0x400) value = magnitude * 0x1p-24;
    if (magnitude >= 0x7C00) value = magnitude == 0x7C00 ? INFINITY : NAN;
    return (bits & 0x8000) != 0 ? -value : value;
  }
  static stored encode(double value) {
    if (std::isnan(value)) return 0x7FFF;
    const float size = std::fabs(static_cast<float>(value));
    std::uint32_t magnitude = 0x7C00;
    if (size < 0x1p-14F) {
      magnitude = static_cast<std::uint32_t>(std::nearbyint(size * 0x1p24F));
    } else if (size < 65520.0F) {
      magnitude = round_bits(bit_copy<std::uint32_t>(size) - rebias, 13);
    }
    return static_cast<stored>(magnitude | (std::signbit(value) ? 0x8000U : 0U));
  }
};

template <class Visit>
void with_format(cudnnDataType_t type, Visit visit) {
  switch (type) {
    case CUDNN_DATA_HALF: return visit(half_format{});
    case CUDNN_DATA_BFLOAT16: return visit(bfloat_format{});
    case CUDNN_DATA_DOUBLE: return visit(native_format<double>{});
    case CUDNN_DATA_INT8: return visit(integer_format<std::int8_t>{});
    case CUDNN_DATA_INT32: return visit(integer_format<std::int32_t>{});
    default: return visit(native_format<float>{});
  }
}

// Calls `visit(packed index, offset in elements)` for every element.
template <class Visit>
void for_each_element(const tensor& layout, Visit visit) {
  const std::size_t last = layout.dims.size() - 1;
  const std::int64_t length = layout.dims[last];
  const std::int64_t step = layout.strides[last];
  const auto total = static_cast<std::size_t>(layout.elements());
  std::vector<std::int64_t> position(last, 0);
  std::int64_t row = 0;
  for (std::size_t index = 0; index < total;) {
    for (std::int64_t i = 0; i < length; ++i) visit(index++, row + i * step);
    for (std::size_t d = last; d-- > 0;) {
      row += layout.strides[d];
      if (++position[d] < layout.dims[d]) break;
      row -= position[d] * layout.strides[d];
      position[d] = 0;
    }
  }
}

}  // namespace

values load(const tensor& layout, const std::byte* data) {
  values elements(static_cast<std::size_t>(layout.elements()));
  with_format(layout.type, [&](auto format) {
    const auto* const typed = reinterpret_cast<const typename decltype(format)::stored*>(data);
    for_each_element(layout, [&](std::size_t i, std::int64_t at) { elements[i] = format.decode(typed[at]); });
  });
  return elements;
}

void store(const tensor& layout, std::byte* data, const values& elements) {
  with_format(layout.type, [&](auto format) {
    auto* const typed = reinterpret_cast<typename decltype(format)::stored*>(data);
    for_each_element(layout, [&](std::size_t i, std::int64_t at) { typed[at] = format.encode(elements[i]); });
  });
}

float to_tf32(float value) {
  return std::isfinite(value) ? bit_copy<float>(round_bits(bit_copy<std::uint32_t>(value), 13) << 13) : value;
}

}  // namespace sim
