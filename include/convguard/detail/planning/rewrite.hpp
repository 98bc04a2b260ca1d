// Applies a recipe to a problem. It calls neither CUDA nor cuDNN.
//
// The rewrites nest. For each range of channels, filter and bias are copied once; then for each slice, its
// tensors are copied, it is convolved, the epilogue is applied, and its result is copied out. Scratch is that
// of one slice.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <convguard/detail/memory/workspace.hpp>
#include <convguard/detail/planning/choice.hpp>
#include <convguard/detail/planning/schedule.hpp>
#include <convguard/detail/util/canonical.hpp>

namespace convguard::detail {

/// Whether the epilogue of a canonical problem has the form that cuDNN's precompiled fused engines take.
/// They have one addend beside the bias. An alpha stays out, as the other users of these engines keep it out.
inline bool is_fusable(const problem& p) {
  return p.direction == direction::forward && p.bias && p.alpha == 1 && !(p.residual && p.beta != 0);
}

class rewriter {
 public:
  /// Nothing if the recipe's slices cannot be cut from this problem.
  CONVGUARD_COLD static std::optional<schedule> apply(const problem& canonical_problem, const recipe& how) {
    rewriter r(canonical_problem, how);
    if (!r.whole({canonical_problem})) return std::nullopt;
    return std::move(r.out_);
  }

 private:
  rewriter(const problem& p, const recipe& how)
      : how_(how), type_(how.widened ? dtype::f32 : p.x.type), order_(common_layout(p)) {}

  CONVGUARD_COLD bool whole(const task& t) {
    if (t.p.x.shape[0] == 0) {
      if (t.p.direction == direction::backward_filter) out_.scale(t.get(role::w), t.p.beta);
      return true;
    }
    if (how_.channel_slices > 1 && t.p.geometry.group_count > 1) return false;
    if (how_.phases > 1 && !has_phases(t.p, how_.phases)) return false;
    constexpr std::int64_t grain = 8;  // tensor cores take channels in eights
    const std::int64_t channels = written_channels(t.p);
    const std::int64_t step = ceil_div(channels, how_.channel_slices * grain) * grain;
    out_.slices = 0;
    for (std::int64_t first = 0; first < channels; first += step) {
      used_ = 0;
      with_filter(step < channels ? channel_slice(t, first, std::min(step, channels - first)) : t);
    }
    return true;
  }

  CONVGUARD_COLD void with_filter(task t) {
    const view filter = t.get(role::w);
    if (t.p.bias) callers_bias_ = t.get(role::bias);
    if (t.p.direction != direction::backward_filter) {
      copy_in(t, role::w);
      copy_in(t, role::bias);
      return each_slice(t);
    }
    if (how_.slices() == how_.channel_slices || !(is_half(filter.desc.type) || needs_copy(filter.desc)))
      return each_slice(t);
    // A running sum in 16 bits would be rounded at every slice, so it is kept in f32 and narrowed once.
    view sum = scratch(filter.desc.shape, is_half(type_) ? dtype::f32 : type_,
                       how_.repacked || how_.widened ? order_ : evident_layout(filter.desc).value_or(order_));
    const double beta = std::exchange(t.p.beta, 0);
    t.set(role::w, sum);
    out_.copies = out_.copies || needs_copy(filter.desc);
    each_slice(t);
    out_.blend(sum, filter, 1, beta);
  }

  CONVGUARD_COLD void each_slice(const task& t) {
    const bool sums_slices = t.p.direction == direction::backward_filter;
    const std::int64_t before = out_.slices;
    const auto take = [&](task part) {
      if (part.p.x.shape.product() == 0) return only_padding(part);
      if (sums_slices && out_.slices > before) part.p.beta = 1;
      ++out_.slices;
      slice(part);
    };
    const std::int64_t batch = t.p.x.shape[0];
    const std::int64_t samples = ceil_div(batch, how_.batch_slices);
    const std::size_t axis = how_.phases > 1 ? dilated_axis(t.p) : spatial_axis(t.p, how_.spatial_slices);
    for (std::int64_t n = 0; n < batch; n += samples) {
      const task some = batch_slice(t, n, std::min(samples, batch - n));
      for (std::int64_t phase = 0; phase < how_.phases; ++phase) {
        cut(how_.phases > 1 ? phase_slice(some, phase, how_.phases) : some, axis, how_.spatial_slices,
            [&](const task& rows) { cut(rows, cross_axis(t.p, axis), how_.cross_slices, take); });
      }
    }
    if (sums_slices && out_.slices == before) out_.scale(t.get(role::w), t.p.beta);
  }

  template <class Visit>
  static void cut(const task& t, std::size_t axis, std::int64_t slices, Visit visit) {
    const std::int64_t extent = t.p.y.shape[axis];
    const std::int64_t size = ceil_div(extent, slices);
    if (size == extent) return visit(t);
    for (std::int64_t first = 0; first < extent; first += size)
      visit(spatial_slice(t, axis, first, std::min(size, extent - first)));
  }

  /// A slice that reads no element of x. Its convolution is zero, and it adds nothing to a gradient.
  CONVGUARD_COLD void only_padding(task t) {
    if (t.p.direction != direction::forward) return;
    if (t.p.bias) t.set(role::bias, callers_bias_);  // which has the output's type, as its copy may not
    out_.scale(t.get(role::y), t.p.beta);
    add_epilogue(t, t.get(role::y));
  }

  CONVGUARD_COLD void slice(task t) {
    const std::size_t shared_scratch = used_;
    const role written = output_role(t.p.direction);
    for (const role r : {role::x, role::y, role::residual}) {
      if (r != written) copy_in(t, r);
    }
    const view output = t.get(written);
    if (!needs_copy(t, written)) {
      convolve(t);
    } else {
      // The copy out applies beta, unless ReLU has to see the sum.
      const bool beta_inside = t.p.relu && t.p.beta != 0;
      const double beta = beta_inside ? 0 : std::exchange(t.p.beta, 0);
      const view result = stand_in(t, written, beta_inside);
      convolve(t);
      out_.blend(result, output, 1, beta);
    }
    used_ = shared_scratch;
  }

  CONVGUARD_COLD void convolve(task t) {
    if (how_.padded) {
      for (std::size_t i = 0; i < t.p.geometry.pad_begin.size(); ++i)
        t.p.geometry.pad_begin[i] = t.p.geometry.pad_end[i] = 0;
    }
    const view output = t.get(output_role(t.p.direction));
    if (!how_.unfused && is_fusable(t.p)) {
      if (t.p.beta != 0) {
        t.p.residual.emplace();
        t.set(role::residual, output);
        t.p.residual_scale = std::exchange(t.p.beta, 0);
      }
      return out_.convolve(t);
    }
    task plain = t;
    plain.p.bias.reset();
    plain.p.residual.reset();
    plain.p.residual_scale = 1;
    plain.p.relu = false;
    out_.convolve(plain);
    add_epilogue(t, output);
  }

  CONVGUARD_COLD void add_epilogue(const task& t, const view& output) {
    if (t.p.residual) out_.blend(t.get(role::residual), output, t.p.residual_scale, 1);
    if (t.p.bias) out_.blend(t.get(role::bias), output, 1, 1);
    if (t.p.relu) out_.relu(output);
  }

  [[nodiscard]] bool gets_padding(const task& t, role r) const {
    return how_.padded &&
           (r == role::x || (r == role::residual && t.p.direction == direction::backward_data));
  }

  [[nodiscard]] CONVGUARD_COLD bool needs_copy(const tensor_desc& t) const {
    const tensor_desc packed{t.type, full_alignment, t.shape, packed_strides(t.shape, order_)};
    return t.type != type_ || (how_.repacked && (t.alignment < full_alignment || !same_positions(t, packed)));
  }

  [[nodiscard]] bool needs_copy(const task& t, role r) const {
    const tensor_desc desc = t.get(r).desc;
    // cuDNN plans a fused engine for a strided bias, but nothing says that the kernel heeds the stride.
    const bool loose_bias = r == role::bias && !how_.unfused && desc.shape[1] > 1 && desc.strides[1] != 1;
    return loose_bias || gets_padding(t, r) || needs_copy(desc);
  }

  void copy_in(task& t, role r) {
    if (t.has(r) && needs_copy(t, r)) stand_in(t, r, true);
  }

  /// Replaces a tensor by one in scratch memory, and returns the part of that which stands for the original.
  CONVGUARD_COLD view stand_in(task& t, role r, bool with_contents) {
    const view original = t.get(r);
    const bool padded = gets_padding(t, r);
    const geometry& g = t.p.geometry;
    dims shape = original.desc.shape;
    for (std::size_t axis = 2; padded && axis < shape.size(); ++axis) {
      shape[axis] += g.pad_begin[axis - 2] + g.pad_end[axis - 2];
    }
    const bool keeps_order = !how_.repacked && !how_.widened;
    view inner = scratch(shape, type_, keeps_order ? evident_layout(original.desc).value_or(order_) : order_);
    t.set(r, inner);
    if (padded && with_contents) out_.scale(inner, 0);
    for (std::size_t axis = 2; padded && axis < shape.size(); ++axis) {
      inner = inner.slice(axis, g.pad_begin[axis - 2], original.desc.shape[axis]);
    }
    if (with_contents) out_.blend(original, inner, 1, 0);
    out_.copies = true;
    return inner;
  }

  CONVGUARD_COLD view scratch(const dims& shape, dtype type, layout order) {
    view v{{type, full_alignment, shape, packed_strides(shape, order)}, {role::scratch, used_}};
    used_ += round_to_block(v.desc.span_bytes());
    out_.scratch_bytes = std::max(out_.scratch_bytes, used_);
    return v;
  }

  recipe how_;
  dtype type_;  // in which the engines see every tensor
  layout order_;
  view callers_bias_;
  std::size_t used_ = 0;
  schedule out_;
};

}  // namespace convguard::detail
