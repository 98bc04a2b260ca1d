// The ways to cut a problem, from the fewest slices to the most.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <convguard/detail/planning/choice.hpp>
#include <convguard/detail/planning/schedule.hpp>

namespace convguard::detail {

/// Beyond this, launches cost more than a better class of engine gains.
inline constexpr std::int64_t most_slices_for_speed = 32;
inline constexpr std::int64_t most_slices = 4096;

inline std::size_t largest_span(const problem& p) {
  return std::max({p.x.span_bytes(), p.w.span_bytes(), p.y.span_bytes()});
}

/// At 2^31 elements or 2^32 bytes the good engines drop out, and others have silently overflowed an index.
inline bool is_oversized(const problem& p) { return largest_span(p) >= std::size_t{1} << 32; }
inline bool has_oversized(const schedule& steps) {
  return std::any_of(steps.sub_problems.begin(), steps.sub_problems.end(), is_oversized);
}

/// Engines begin to drop out well below that.
inline bool is_large(const problem& p) { return largest_span(p) >= std::size_t{1} << 30; }

/// Appends copies of the last recipe that cut an axis of `extent` into ever more slices: every useful count
/// up to `every_count_to`, then doubling. False if it stopped at `most_slices`.
inline bool add_cuts(std::vector<recipe>& all, std::int64_t recipe::*slices, std::int64_t extent,
                     std::int64_t every_count_to = 1) {
  recipe form = all.back();
  for (std::int64_t size = extent; size > 1;) {
    size = form.*slices < every_count_to ? std::min(size - 1, ceil_div(extent, form.*slices + 1))
                                         : ceil_div(size, 2);
    form.*slices = ceil_div(extent, size);
    if (form.slices() > most_slices) return false;
    all.push_back(form);
  }
  return true;
}

/// `form` whole, then with the batch in ever more slices, then with each sample in ever more.
CONVGUARD_COLD inline std::vector<recipe> splits_of(const problem& p, const recipe& form,
                                                    std::int64_t every_count_to) {
  std::vector<recipe> all{form};
  if (add_cuts(all, &recipe::batch_slices, p.x.shape[0], every_count_to) && p.x.shape[0] > 0)
    add_cuts(all, &recipe::spatial_slices, *std::max_element(p.y.shape.begin() + 2, p.y.shape.end()),
             every_count_to);
  return all;
}

/// Those, and then the cuts that shrink a slice where its halo is the obstacle: along a second axis too, or
/// along a dilated axis in phases.
CONVGUARD_COLD inline std::vector<recipe> all_splits(const problem& p, const recipe& form) {
  std::vector<recipe> all = splits_of(p, form, 1);
  recipe samples = all.back();
  if (p.x.shape[0] == 0 || samples.batch_slices < p.x.shape[0]) return all;
  samples.spatial_slices = 1;
  // Square slices have the least halo, so both axes are halved in turn.
  for (recipe r = samples; 4 * r.slices() <= most_slices;) {
    const std::int64_t before = r.slices();
    r.spatial_slices =
        std::min(2 * r.spatial_slices, *std::max_element(p.y.shape.begin() + 2, p.y.shape.end()));
    r.cross_slices =
        std::min(2 * r.cross_slices, p.y.shape[cross_axis(p, spatial_axis(p, r.spatial_slices))]);
    if (r.cross_slices == 1 || r.slices() == before) break;
    all.push_back(r);
  }
  const std::int64_t dilation = along(p.geometry, dilated_axis(p)).dilation;
  recipe r = samples;
  for (std::int64_t phases = 2; phases <= dilation && samples.slices() * phases <= most_slices; ++phases) {
    if (!has_phases(p, phases) || phases < 2 * r.phases) continue;
    r.phases = phases;
    all.push_back(r);
  }
  if (r.phases > 1) add_cuts(all, &recipe::spatial_slices, ceil_div(p.y.shape[dilated_axis(p)], r.phases));
  return all;
}

/// The splits that are worth making to keep a better class of engine: of the batch, then of each sample, then
/// of the channels, for when it is the filter that does not fit.
inline std::vector<recipe> splits_for_speed(const problem& p, recipe form) {
  constexpr std::int64_t fewest_channels = 32;
  const auto called_for_by_size = static_cast<std::int64_t>(largest_span(p) >> 32) + 1;
  std::vector<recipe> all;
  do {
    for (const recipe& r : splits_of(p, form, form.channel_slices == 1 ? most_slices_for_speed : 1)) {
      if (r.slices() > 1 && r.slices() <= called_for_by_size * most_slices_for_speed) all.push_back(r);
    }
    form.channel_slices *= 2;
  } while (p.geometry.group_count == 1 && form.channel_slices <= 8 &&
           written_channels(p) >= form.channel_slices * fewest_channels);
  return all;
}

}  // namespace convguard::detail
