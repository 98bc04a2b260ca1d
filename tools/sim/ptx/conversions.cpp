// The instructions that go from one type to another.
#include <cmath>
#include <limits>

#include "ptx/code.hpp"

namespace sim::ptx {
namespace {

template <class To, class From, To (*Formula)(From)>
void convert(const warp& w, const instruction& in, mask active) {
  const auto given = w.get<From>(in.operands[1]);
  lanes<To> results;
  for (unsigned i = 0; i < warp_size; ++i) results[i] = Formula(given[i]);
  w.set(in.operands[0], results, active);
}

template <class To, class From>
To cast(From value) {
  return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
}

/// A narrow type in a register of 64 bits is its lowest bits.
template <class To, class From>
To cast_lowest(std::uint64_t value) {
  return cast<To>(cast<From>(value));
}

template <class T>
T to_nearest(T value) {
  return std::nearbyint(value);
}

/// It saturates, and NaN gives 0.
template <class To, class From>
To toward_zero(From value) {
  using limits = std::numeric_limits<To>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<From>(limits::max())) return limits::max();
  return value <= static_cast<From>(limits::min()) ? limits::min() : static_cast<To>(value);
}

std::uint32_t bits_of(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

/// To nearest, with ties to even.
std::uint16_t to_f16(float value) {
  const std::uint32_t sign = bits_of(value) >> 16 & 0x8000, size = bits_of(std::fabs(value));
  if (std::isnan(value)) return 0x7fff;
  if (std::fabs(value) < 0x1p-14F)
    return static_cast<std::uint16_t>(sign |
                                      static_cast<std::uint32_t>(std::nearbyint(std::fabs(value) * 0x1p24F)));
  const std::uint32_t rounded = (size + 0xfff + (size >> 13 & 1)) >> 13;
  return static_cast<std::uint16_t>(sign | std::min<std::uint32_t>(rounded - ((127 - 15) << 10), 0x7c00));
}

/// To nearest, with ties away from zero.
std::uint32_t to_tf32(float value) {
  return std::isnan(value) ? 0x7fffe000 : (bits_of(value) + 0x1000) & ~0x1fffU;
}

/// mov with a vector of two halves on one side.
template <class Whole, class Half>
void pack(const warp& w, const instruction& in, mask active) {
  const auto low = w.get<Half>(in.operands[1]), high = w.get<Half>(in.operands[2]);
  lanes<Whole> results;
  for (unsigned i = 0; i < warp_size; ++i) results[i] = Whole{high[i]} << 8 * sizeof(Half) | low[i];
  w.set(in.operands[0], results, active);
}

template <class Whole, class Half>
void unpack(const warp& w, const instruction& in, mask active) {
  const auto given = w.get<Whole>(in.operands[2]);
  for (unsigned half = 0; half < 2; ++half) {
    lanes<Half> results;
    for (unsigned i = 0; i < warp_size; ++i)
      results[i] = static_cast<Half>(given[i] >> 8 * sizeof(Half) * half);
    w.set(in.operands[half], results, active);
  }
}

template <class To, class From>
void decode_cvt(const spelling& spelt, instruction& made) {
  constexpr bool to_real = std::is_floating_point_v<To>, from_real = std::is_floating_point_v<From>;
  const std::string_view mode = spelt.parts.size() == 4 ? spelt.parts[1] : "";
  if constexpr (from_real && !to_real) {
    if (mode == "rzi") made.run = convert<To, From, toward_zero<To, From>>;
  } else if constexpr (from_real && std::is_same_v<To, From>) {
    if (mode == "rni") made.run = convert<To, From, to_nearest<To>>;
  } else if (mode.empty() || mode == "rn") {
    made.run = convert<To, From, cast<To, From>>;
    if constexpr (!from_real && sizeof(From) < 8) {
      if (spelt.operand_bytes[1] == 8) made.run = convert<To, std::uint64_t, cast_lowest<To, From>>;
    }
  }
}

}  // namespace

float from_f16(std::uint16_t bits) {
  const unsigned exponent = bits >> 10 & 31U, fraction = bits & 1023U;
  const std::uint32_t wide = (exponent == 31 ? 255 : exponent + 127 - 15) << 23 | fraction << 13;
  float size = static_cast<float>(fraction) * 0x1p-24F;
  if (exponent != 0) std::memcpy(&size, &wide, sizeof size);
  return bits >> 15 != 0 ? -size : size;
}

void decode_conversion(const spelling& spelt, instruction& made) {
  if (spelt.parts[0] == "mov" && made.operands.size() == 3) {
    if (spelt.type() == "b32")
      made.run =
          spelt.has_vector_result ? unpack<std::uint32_t, std::uint16_t> : pack<std::uint32_t, std::uint16_t>;
    if (spelt.type() == "b64")
      made.run =
          spelt.has_vector_result ? unpack<std::uint64_t, std::uint32_t> : pack<std::uint64_t, std::uint32_t>;
  }
  if (spelt.parts[0] != "cvt" || spelt.parts.size() < 3 || spelt.parts.size() > 4 ||
      made.operands.size() != 2)
    return;
  const std::string_view to = spelt.parts[spelt.parts.size() - 2], from = spelt.type();
  if (to == "f32" && from == "f16") made.run = convert<float, std::uint16_t, from_f16>;
  if (to == "f16" && from == "f32" && spelt.has("rn")) made.run = convert<std::uint16_t, float, to_f16>;
  if (to == "tf32" && from == "f32" && spelt.has("rna")) made.run = convert<std::uint32_t, float, to_tf32>;
  with_type(to, [&](auto result) {
    with_type(from, [&](auto given) {
      decode_cvt<typename decltype(result)::type, typename decltype(given)::type>(spelt, made);
    });
  });
}

}  // namespace sim::ptx
