// The first three fields of a line in a cache file. Their spelling is fixed, unlike that of messages.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include <convguard/core/policy.hpp>
#include <convguard/detail/util/canonical.hpp>
#include <convguard/detail/util/text.hpp>

namespace convguard::detail {

/// The multiprocessors tell the partitions of one card apart.
CONVGUARD_COLD inline std::string machine_key(std::string_view gpu, int capability, int multiprocessors,
                                              std::size_t cudnn) {
  std::string name = printable(trimmed(gpu));
  std::replace(name.begin(), name.end(), '|', '/');
  return concat({"gpu=", name, " sm=", capability, " multiprocessors=", multiprocessors,
                 " cudnn=", cudnn / 10000, ".", cudnn / 100 % 100, ".", cudnn % 100});
}

/// Only what bears on the choice. `limit` stands for the policy's own, which a cap or a loan may undercut.
CONVGUARD_COLD inline std::string policy_key(const policy& rules, std::size_t limit) {
  return concat({"limit=", limit == unlimited ? piece("none") : piece(limit),
                 rules.deterministic ? " deterministic" : "", rules.allow_tf32 ? " tf32" : "",
                 rules.allow_reduced_precision_sums ? " reduced-precision-sums" : "",
                 rules.allow_runtime_compiled ? " runtime-compiled" : ""});
}

/// The same for every spelling of a valid problem.
CONVGUARD_COLD inline std::string problem_key(const problem& valid) {
  static constexpr std::array names{" x=", " w=", " y=", " bias=", " residual=", " scale="};
  const problem p = canonical(valid);
  std::string key = to_string(p.direction);
  for (const role r : all_roles) {
    const tensor_desc* t = find_tensor(p, r);
    if (t == nullptr) continue;
    append(key, {names[index(r)], to_string(t->type), ":", to_string(t->shape), "/", to_string(t->strides),
                 "@", t->alignment});
  }
  const geometry& g = p.geometry;
  append(key, {" pad=", to_string(g.pad_begin), "/", to_string(g.pad_end), " stride=", to_string(g.strides),
               " dilation=", to_string(g.dilations), " groups=", g.group_count, " alpha=", p.alpha,
               " beta=", p.beta});
  if (p.residual) append(key, {" residual-scale=", p.residual_scale});
  if (g.mode == filter_mode::convolution) key += " flipped";
  if (p.activation != activation::none) append(key, {" ", to_string(p.activation)});
  if (takes_parameter(p.activation)) append(key, {"=", p.activation_parameter});
  if (p.residual_after) key += p.residual_is_output ? " residual-after-in-place" : " residual-after";
  return key;
}

}  // namespace convguard::detail
