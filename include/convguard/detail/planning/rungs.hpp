// The ladder as a list: the ways to run a problem, from the fastest to the last resort. docs/ladder.md walks
// through it.
#pragma once

#include <algorithm>
#include <vector>

#include <convguard/detail/planning/rewrite.hpp>
#include <convguard/detail/planning/selector.hpp>

namespace convguard::detail {

/// How a rung may cut the problem.
enum class cuts {
  for_speed,       ///< Not at all, or into few slices where size is the obstacle.
  any,             ///< Into as many slices as it takes.
  single_samples,  ///< An engine that failed on the whole problem may yet run its smallest part.
};

/// Which engines a rung takes, by whether they use tensor cores as cuDNN's own first choice does.
enum class preference { like_first_choice, unlike_first_choice, any };

struct rung {
  recipe form;
  engine_filter filter;
  detail::cuts cuts = cuts::for_speed;
  preference engines = preference::any;
};

/// For a canonical problem. It calls neither CUDA nor cuDNN.
CONVGUARD_COLD inline std::vector<rung> rungs_for(const problem& p, const policy& rules) {
  const auto any = [](const dims& pads) { return *std::max_element(pads.begin(), pads.end()) > 0; };
  const bool has_padding = any(p.geometry.pad_begin) || any(p.geometry.pad_end);
  const auto with = [](recipe r, bool recipe::*rewrite) {
    r.*rewrite = true;
    return r;
  };
  recipe plain;
  plain.unfused = has_epilogue(p);
  const recipe repacked = with(plain, &recipe::repacked);
  std::vector<recipe> forms{plain, repacked};
  if (has_padding) forms.push_back(with(repacked, &recipe::padded));
  if (is_half(input_type(p))) forms.push_back(with(repacked, &recipe::widened));
  if (is_half(input_type(p)) && has_padding) forms.push_back(with(forms.back(), &recipe::padded));

  std::vector<rung> list;
  const auto add_fast = [&list](std::initializer_list<recipe> alike) {
    for (const preference engines :
         {preference::like_first_choice, preference::unlike_first_choice, preference::any}) {
      const engine_filter filter{engines == preference::any ? CUDNN_HEUR_MODE_FALLBACK : CUDNN_HEUR_MODE_A};
      for (const recipe& form : alike) list.push_back({form, filter, cuts::for_speed, engines});
    }
  };
  if (may_fuse(p, rules)) add_fast({recipe{}, with({}, &recipe::repacked)});
  // Only engines that compile at run time write f32 from 16 bits.
  const bool must_widen =
      is_half(input_type(p)) && !is_half(p.output().type) && !rules.allow_runtime_compiled;
  if (must_widen) forms.erase(forms.begin(), forms.end() - (has_padding ? 2 : 1));
  if (!must_widen) add_fast({plain, repacked});
  for (std::size_t i = must_widen ? 0 : 2; i < forms.size(); ++i) add_fast({forms[i]});

  // From here on speed no longer counts.
  engine_filter filter;
  for (const recipe& form : forms) list.push_back({form, filter, cuts::any});
  filter.runtime_compiled = true;
  for (const recipe& form : forms) list.push_back({form, filter, cuts::any});
  filter.forgiving = true;
  for (const recipe& form : forms) list.push_back({form, filter, cuts::single_samples});
  return list;
}

}  // namespace convguard::detail
