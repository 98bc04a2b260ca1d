// How a problem is served, as a value that can be printed, stored and rebuilt.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <convguard/core/choice.hpp>
#include <convguard/detail/base/text.hpp>
#include <convguard/detail/gpu/engine_choice.hpp>

namespace convguard::detail {

/// The rewrites that turn a problem into smaller or plainer ones.
struct recipe {
  std::int64_t batch_slices = 1;
  std::int64_t spatial_slices = 1;  ///< Of each batch slice.
  std::int64_t channel_slices = 1;  ///< Of the channels that are written, each cut further as above.
  bool repacked = false;            ///< Odd strides and addresses are copied to packed, aligned memory.
  bool padded = false;              ///< The padding is written out as zeros.
  bool widened = false;             ///< f16 or bf16 runs as f32.
  bool unfused = false;             ///< The epilogue runs in a pass of its own.
  std::int64_t cross_slices = 1;    ///< Of each spatial slice, along a second axis.
  std::int64_t phases = 1;          ///< A dilated axis is taken in this many interleaved parts.
  bool builtin = false;             ///< In place of all else, our own kernel does the whole problem.
  bool flattened = false;           ///< Patches that do not overlap become the channels of a 1x1 layer.

  [[nodiscard]] std::int64_t slices() const {
    return batch_slices * spatial_slices * channel_slices * cross_slices * phases;
  }
};

inline constexpr std::array all_cuts{&recipe::batch_slices, &recipe::spatial_slices, &recipe::channel_slices,
                                     &recipe::cross_slices, &recipe::phases};

struct choice {
  detail::recipe recipe;
  std::vector<engine_choice> engines;  ///< One for each distinct problem that the recipe leaves.
};

/// Whether the recipe may have been taken for speed, where an engine would serve with no kernel of ours.
inline bool may_be_optional(const recipe& r) { return r.builtin || r.flattened || r.padded; }

/// Such as "whole" or "split+repacked".
CONVGUARD_COLD inline std::string rung_name(const recipe& r) {
  if (r.builtin) return "builtin";
  const bool spatial = r.spatial_slices > 1 || r.cross_slices > 1 || r.phases > 1;
  const std::string names = concat(
      {r.flattened ? "+flattened" : "", r.batch_slices > 1 ? "+split" : "", spatial ? "+spatial-split" : "",
       r.channel_slices > 1 ? "+channel-split" : "", r.repacked ? "+repacked" : "", r.padded ? "+padded" : "",
       r.unfused ? "+unfused" : "", r.widened ? "+widened" : ""});
  return names.empty() ? "whole" : names.substr(1);
}

/// Whether two choices differ at most in how many slices they make.
CONVGUARD_COLD inline bool same_kernels(const choice& a, const choice& b) {
  const auto covers = [](const choice& some, const choice& others) {
    for (const engine_choice& wanted : others.engines) {
      bool found = false;
      for (const engine_choice& e : some.engines)
        found = found || (e.engine == wanted.engine && e.knobs == wanted.knobs);
      if (!found) return false;
    }
    return true;
  };
  return rung_name(a.recipe) == rung_name(b.recipe) && covers(a, b) && covers(b, a);
}

}  // namespace convguard::detail
