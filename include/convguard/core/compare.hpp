// Whether a result is the convolution, up to the rounding that its arithmetic allows.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <convguard/core/reference.hpp>

namespace convguard::detail {

/// What an engine does that costs accuracy.
struct arithmetic {
  bool tf32 = false;         ///< It rounds f32 inputs to 11 bits.
  bool transforms = false;   ///< Winograd or FFT: errors are larger, and spread over neighbouring elements.
  bool narrow_sums = false;  ///< It keeps partial sums in the output's type.
  bool filter_5x5 =
      false;  ///< For which cuDNN's Winograd engines use 13x13 tiles, whose errors are far larger.
};

inline double unit_roundoff(dtype type) {
  return type == dtype::f64 ? 0x1p-53 : type == dtype::f32 ? 0x1p-24 : type == dtype::f16 ? 0x1p-11 : 0x1p-8;
}

/// docs/verification.md derives this bound. `typical_norm` is the root mean square of `norm` over the output.
CONVGUARD_COLD inline double tolerance(const reference_value& r, double typical_norm, std::int64_t length,
                                       dtype type, arithmetic how) {
  const double operand = type == dtype::f32 && how.tf32 ? 0x1p-10 : unit_roundoff(type);
  const double accumulator = unit_roundoff(type == dtype::f64 || how.narrow_sums ? type : dtype::f32);
  const double underflow = type == dtype::f16 ? 0x1p-18 : type == dtype::f64 ? 0x1p-1000 : 0x1p-120;
  double bound = operand * (4 * r.parts + 8 * r.norm) + underflow;
  bound += 4 * accumulator * std::sqrt(static_cast<double>(length)) *
           std::min(r.magnitude, 16 * (r.peak + r.norm));
  if (!how.transforms) return bound;
  const double spread = std::max(r.norm, typical_norm);
  const double growth = how.filter_5x5 ? 0x1p20 : 0x1p13;
  return bound + 32 * operand * spread +
         growth * unit_roundoff(type == dtype::f64 ? type : dtype::f32) * (spread + r.peak);
}

/// The ordinal of the first NaN or infinity in a tensor, if there is one.
CONVGUARD_COLD inline std::optional<std::int64_t> first_non_finite(const tensor_desc& t, const void* data) {
  if (t.shape.product() == 0) return std::nullopt;
  dims position = position_of(t.shape, 0);
  std::int64_t ordinal = 0;
  for (; std::isfinite(load(t.type, data, offset_of(t, position))); ++ordinal) {
    if (!advance(position, t.shape)) return std::nullopt;
  }
  return ordinal;
}

/// The ordinals to check: the ends, and one from each of equal stretches between, as many as `products` buys.
CONVGUARD_COLD inline std::vector<std::int64_t> spread_samples(std::int64_t elements, std::int64_t length,
                                                               std::int64_t products) {
  constexpr std::int64_t fewest = 32;
  const std::int64_t count =
      std::min(elements, std::max(fewest, products / std::max<std::int64_t>(length, 64)));
  std::vector<std::int64_t> ordinals;
  std::uint64_t random = 1;
  for (std::int64_t i = 0; i < count; ++i) {
    random = random * 6364136223846793005 + 1442695040888963407;
    const std::int64_t first = i * (elements / count) + std::min(i, elements % count);
    const std::int64_t size = elements / count + (i < elements % count ? 1 : 0);
    const std::int64_t pick = i + 1 == count ? size - 1 : static_cast<std::int64_t>(random >> 16) % size;
    ordinals.push_back(i == 0 ? 0 : first + pick);
  }
  return ordinals;
}

/// The element whose error is the largest share of its tolerance.
struct worst_element {
  double share_of_tolerance = 0;
  std::optional<std::string> mismatch;  ///< Describes it, if that share is over 1.
};

/// It spends about `products` multiplications, which cover the whole of a small output. A NaN is found
/// wherever it is.
CONVGUARD_COLD inline worst_element compare_with_reference(const problem& valid, const addresses& before,
                                                           const void* result, arithmetic how,
                                                           std::int64_t products) {
  const reference truth(valid, before);
  const tensor_desc& out = truth.output();
  how.filter_5x5 = valid.w.shape.size() == 4 && valid.w.shape[2] == 5 && valid.w.shape[3] == 5;
  const std::int64_t length = truth.reduction_length();
  std::vector<std::int64_t> ordinals = spread_samples(out.shape.product(), length, products);
  if (const auto suspect = first_non_finite(out, result)) ordinals.push_back(*suspect);

  std::vector<reference_value> expected(ordinals.size());
  double mean_square = 0;
  for (std::size_t i = 0; i < ordinals.size(); ++i) {
    expected[i] = truth.at(position_of(out.shape, ordinals[i]));
    mean_square += expected[i].norm * expected[i].norm / static_cast<double>(ordinals.size());
  }
  const double largest = out.type == dtype::f16 ? 65504 : out.type == dtype::f64 ? 1e308 : 3.38e38;
  worst_element worst;
  for (std::size_t i = 0; i < ordinals.size(); ++i) {
    const double got = load(out.type, result, offset_of(out, position_of(out.shape, ordinals[i])));
    const double allowed = tolerance(expected[i], std::sqrt(mean_square), length, out.type, how);
    const bool may_overflow = !(expected[i].parts + allowed < largest);
    const double error = std::fabs(got - expected[i].value);
    const bool within = error <= allowed;
    if (!within && may_overflow && !std::isfinite(got)) continue;
    const double share = std::isfinite(error) ? error / allowed
                         : within             ? 0
                                              : std::numeric_limits<double>::max();
    if (share <= worst.share_of_tolerance) continue;
    worst.share_of_tolerance = share;
    if (within) continue;
    worst.mismatch = concat({"element ", to_string(position_of(valid.output().shape, ordinals[i])), " is ",
                             got, " and should be ", expected[i].value});
  }
  return worst;
}

/// Describes an element of `result` that is wrong, or gives nothing.
CONVGUARD_COLD inline std::optional<std::string> find_mismatch(const problem& valid, const addresses& before,
                                                               const void* result, arithmetic how,
                                                               std::int64_t products = 1 << 20) {
  return compare_with_reference(valid, before, result, how, products).mismatch;
}

}  // namespace convguard::detail
