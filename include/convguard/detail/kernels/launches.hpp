// Chooses the kernel for a step, and cuts its work into launches. It calls neither CUDA nor cuDNN.
#pragma once

#include <algorithm>
#include <vector>

#include <convguard/detail/kernels/tiled_launches.hpp>
#include <convguard/detail/problem/canonical.hpp>
#include <convguard/detail/problem/overlap.hpp>

namespace convguard::detail::kernels {

/// A launch ends within a fraction of a second, since a display's watchdog allows about two. It has no more
/// threads than run at once, each of which does at most `most_rounds` of 32 products.
inline constexpr int64_t threads_for_each_multiprocessor = 512;
inline constexpr int64_t most_rounds = 1 << 16;

/// A thread takes a channel where those lie side by side, if there are parts enough to keep the card busy.
inline uint32_t lanes_for_sum(const tensor_desc& summed, int64_t parts) {
  return parts > 1 && evident_layout(summed) == layout::nhwc ? 1 : warp_size;
}

/// Into how many partial sums a bias gradient is best cut. It depends on the shape alone, and so do the bits.
inline int64_t parts_for_sum(const tensor_desc& summed) {
  constexpr int64_t threads = 1 << 18, fewest_terms = 16;
  const int64_t lanes = lanes_for_sum(summed, 2), channels = summed.shape[1];
  const int64_t terms = summed.shape.product() / channels;
  if (terms <= int64_t{4} * fewest_terms * warp_size) return 1;
  return std::max<int64_t>(std::min(threads / (lanes * channels), terms / (lanes * fewest_terms)), 1);
}

/// For each of a kernel's axes, the tensor's; -1 where it has none.
using axis_order = std::array<int, rank>;

/// A tensor with no shape is absent. Until the launch, any other has the address 1.
inline operand operand_of(const tensor_desc* t, const axis_order& order) {
  operand described;
  if (t == nullptr || t->shape.empty()) return described;
  described.address = 1;
  described.type = t->type;
  described.is_aligned = t->alignment >= full_alignment;
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto own = static_cast<size_t>(order[axis]);
    described.extents[axis] = order[axis] < 0 ? 1 : static_cast<uint32_t>(t->shape[own]);
    described.strides[axis] = described.extents[axis] > 1 ? t->strides[own] : 0;
  }
  return described;
}

/// The axes with the smallest stride come last.
inline axis_order order_in_memory(const tensor_desc& t) {
  axis_order order{-1, -1, -1, -1, -1};
  size_t next = rank;
  for (const int64_t axis : axes_by_stride(t)) order[--next] = static_cast<int>(axis);
  return order;
}

inline int64_t product(const position& extents, size_t from = 0) {
  int64_t count = 1;
  for (size_t axis = from; axis < rank; ++axis) count *= extents[axis];
  return count;
}

class launch_planner {
 public:
  /// Which kernels may be chosen.
  enum class among { for_cpu, plain, all };

  CONVGUARD_COLD static std::vector<launch> plan(const kernel_step& step, int multiprocessors, among choice) {
    launch_planner made(step, multiprocessors, choice);
    if (step.work == kernel_work::convolution && !made.with_filter_copy(step)) made.convolution();
    if (step.work == kernel_work::channel_sum && !made.channel_products()) made.channel_sum();
    if (step.work == kernel_work::epilogue && (choice == among::for_cpu || !made.packed_epilogue()))
      made.strided_epilogue();
    return std::move(made.launches_);
  }

 private:
  launch_planner(const kernel_step& step, int multiprocessors, among choice)
      : p_(step.what.p),
        terms_(step.terms),
        choice_(choice),
        multiprocessors_(multiprocessors),
        resident_(multiprocessors * threads_for_each_multiprocessor),
        wide_(p_.output().type == dtype::f64 || p_.output().type == dtype::int32) {}

  CONVGUARD_COLD void describe(const axis_order& order) {
    const auto of = [&](role r) { return operand_of(find_tensor(p_, r), order); };
    const std::array<role, 3> roles = roles_of(p_.direction);
    a_ = {of(roles[0]),
          of(roles[1]),
          of(roles[2]),
          of(role::scale),
          of(role::bias),
          of(role::residual),
          of(role::second_bias),
          of(role::second_residual),
          p_.alpha,
          p_.beta,
          p_.residual_scale,
          p_.second_residual_scale,
          p_.activation_parameter,
          p_.activation,
          p_.residual_after,
          {},
          {}};
  }

  /// Enough threads for the items, and at most as many as keep a card's memory busy.
  [[nodiscard]] uint32_t blocks_for(int64_t items) const {
    constexpr int64_t waves = 16;
    return static_cast<uint32_t>(
        ceil_div(std::clamp<int64_t>(items * a_.lanes, 1, waves * resident_), block_size));
  }

  void strided_epilogue() {
    describe(order_in_memory(p_.y));
    a_.items.last = product(a_.output.extents);
    const uint32_t blocks = blocks_for(a_.items.last);
    a_.step = locate(int64_t{blocks} * block_size, a_.output.extents);
    launches_.push_back({wide_ ? kernel::strided_epilogue_f64 : kernel::strided_epilogue_f32, blocks, a_});
  }

  /// False unless the output is packed and aligned, and so are the input and the residuals, in the same
  /// layout.
  CONVGUARD_COLD bool packed_epilogue() {
    const layout order = evident_layout(p_.y).value_or(layout::nchw);
    const tensor_desc packed{p_.y.type, full_alignment, p_.y.shape, packed_strides(p_.y.shape, order)};
    const int64_t samples = packed.shape[0], channels = packed.shape[1];
    const int64_t pixels = packed.shape.product() / (samples * channels);
    size_t narrowest = 8;
    for (const role r : {role::x, role::y, role::residual, role::second_residual}) {
      const tensor_desc* const t = find_tensor(p_, r);
      if (t == nullptr || t->shape.empty()) continue;
      if (t->alignment < full_alignment || !same_positions(*t, packed)) return false;
      narrowest = std::min(narrowest, size_of(t->type));
    }
    if (pixels >> 31 != 0) return false;

    const size_t pixel_axis = order == layout::nchw ? 4 : 3;
    describe(order == layout::nchw ? axis_order{-1, -1, 0, 1, -1} : axis_order{-1, -1, 0, -1, 1});
    for (operand* t : {&a_.first, &a_.output, &a_.residual, &a_.second_residual}) {
      t->extents[pixel_axis] = static_cast<uint32_t>(pixels);
      t->strides[pixel_axis] = order == layout::nchw ? 1 : channels;
    }
    if (bias_activation(order == layout::nchw ? pixels : 1)) return true;
    const int64_t count = wide_ ? 2 : narrowest == 4 ? 4 : 8;
    a_.items.last = packed.shape.product() / count;
    const uint32_t blocks = blocks_for(a_.items.last);
    a_.step = locate<outermost_packed>(int64_t{blocks} * block_size * count, a_.output.extents);
    launches_.push_back({wide_        ? kernel::packed_epilogue_f64x2
                         : count == 4 ? kernel::packed_epilogue_f32x4
                                      : kernel::packed_epilogue_f32x8,
                         blocks, a_});
    return true;
  }

  /// For packed tensors, if their epilogue is the simple one. `pixels` in a row share a bias.
  bool bias_activation(int64_t pixels) {
    const dtype type = a_.output.type;
    const auto count = static_cast<int64_t>(16 / size_of(type));
    const int64_t channels = p_.y.shape[1], elements = p_.y.shape.product();
    const auto is_alike = [type](const operand& t) { return t.address != 0 && t.type == type; };
    const bool has_more = a_.beta != 0 || a_.scale.address != 0 || a_.second_bias.address != 0 ||
                          a_.second_residual.address != 0 ||
                          (a_.residual.address != 0 && (a_.residual_after || !is_alike(a_.residual)));
    if ((type != dtype::f32 && !is_half(type)) || has_more || !is_alike(a_.first) || !is_alike(a_.bias) ||
        p_.bias->shape[0] > 1 || p_.bias->strides[1] != 1 || elements % count != 0 || elements >> 31 != 0 ||
        (pixels == 1 ? channels % count != 0 || !a_.bias.is_aligned : pixels < count))
      return false;
    a_.tiles.rows.digits[0].extent = divisor::of(static_cast<uint32_t>(pixels));
    a_.tiles.rows.digits[1].extent =
        divisor::of(static_cast<uint32_t>(pixels == 1 ? channels / count : channels));
    a_.items.last = elements / count;
    // At least four items for each thread spread the cost of its start.
    launches_.push_back({type == dtype::f32   ? kernel::bias_activation_f32
                         : type == dtype::f16 ? kernel::bias_activation_f16
                                              : kernel::bias_activation_bf16,
                         blocks_for(std::min(ceil_div(a_.items.last, 4), 3 * resident_)), a_});
    return true;
  }

  /// A bias gradient is the gradient of a depthwise filter of one tap, but for the second input.
  CONVGUARD_COLD bool channel_products() {
    if (choice_ != among::all || p_.y.shape[0] > 1) return false;
    const auto rank_of_x = static_cast<int>(p_.x.shape.size());
    describe({1, -1, -1, -1, -1});
    a_.first =
        operand_of(&p_.x, {0, 1, rank_of_x > 4 ? 2 : -1, rank_of_x > 3 ? rank_of_x - 2 : -1, rank_of_x - 1});
    a_.second.extents = a_.first.extents;
    a_.groups = a_.first.extents[1];
    launches_ = tiled_planner::plan(a_, direction::backward_filter, terms_, multiprocessors_);
    for (launch& each : launches_) each.roles[2] = each.roles[2] == role::scratch ? role::scratch : role::y;
    return !launches_.empty();
  }

  CONVGUARD_COLD void channel_sum() {
    tensor_desc summed = p_.x;
    summed.shape[1] = 1;
    axis_order order = order_in_memory(summed);
    order[0] = 1;
    describe({-1, -1, -1, 0, 1});
    a_.first = operand_of(&p_.x, order);
    a_.lanes = lanes_for_sum(p_.x, p_.y.shape[0]);
    const int64_t parts = p_.y.shape[0];
    a_.step = locate<1>(parts * a_.lanes, a_.first.extents);
    cut(wide_ ? kernel::channel_sum_f64 : kernel::channel_sum_f32, product(a_.output.extents),
        product(a_.first.extents, 1), parts * a_.lanes);
  }

  /// Backward-data reads a filter along its channels. Where the taps lie between those, a copy with the
  /// channels last makes whole sectors of memory count.
  CONVGUARD_COLD bool with_filter_copy(kernel_step step) {
    constexpr size_t alignment = 256;
    const tensor_desc copy{p_.w.type, full_alignment, p_.w.shape, packed_strides(p_.w.shape, layout::nhwc)};
    if (choice_ != among::all || p_.direction != direction::backward_data || p_.w.strides[1] == 1 ||
        p_.w.shape[1] < warp_size || terms_.workspace_limit < copy.span_bytes() + alignment)
      return false;
    step.what.p.w = copy;
    step.terms.workspace_limit -= copy.span_bytes() + alignment;
    const std::vector<launch> products = plan(step, multiprocessors_, choice_);
    if (products[0].which < kernel::tiled_f32) return false;
    size_t offset = 0;
    for (const launch& each : products)
      offset = std::max(offset, (each.scratch_bytes() + alignment - 1) / alignment * alignment);
    const view from{p_.w, {}};
    const kernel_step copying{kernel_work::epilogue, blend_task(&from, {copy, {}}, 1, 0)};
    launch_planner copier(copying, multiprocessors_, choice_);
    copier.strided_epilogue();
    launches_ = std::move(copier.launches_);
    launches_[0].roles = {role::w, role::w, role::scratch};
    for (const launch& each : products) launches_.emplace_back(each).roles[1] = role::scratch;
    for (launch& each : launches_) each.filter_offset = offset;
    return true;
  }

  CONVGUARD_COLD void convolution() {
    const size_t missing = rank - p_.x.shape.size();
    describe(missing == 0 ? axis_order{0, 1, 2, 3, 4} : axis_order{0, 1, -1, 2, 3});
    a_.groups = static_cast<uint32_t>(p_.geometry.group_count);
    a_.writes_x = p_.direction == direction::backward_data;
    for (size_t axis = 2; axis < p_.x.shape.size(); ++axis) {
      const axis_geometry g = along(p_.geometry, axis);
      a_.windows[axis + missing - 2] =
          p_.geometry.mode == filter_mode::convolution
              ? window{g.stride, -g.dilation, g.pad_begin + 1 - g.reach(p_.w.shape[axis])}
              : window{g.stride, g.dilation, g.pad_begin};
    }
    if (choice_ == among::all) launches_ = tiled_planner::plan(a_, p_.direction, terms_, multiprocessors_);
    if (!launches_.empty()) return;
    if (p_.direction == direction::backward_filter) {
      a_.lanes = warp_size;
      a_.step = locate(warp_size, gradient_terms(a_));
      return cut(wide_ ? kernel::direct_filter_gradient_f64 : kernel::direct_filter_gradient_f32,
                 product(filter_tiles(a_)), product(gradient_terms(a_)), warp_size);
    }
    const int64_t terms = product(a_.second.extents, 2) * (a_.first.extents[1] / a_.groups);
    cut_items(is_integer(a_.first.type) ? kernel::direct_convolution_int64
              : wide_                   ? kernel::direct_convolution_f64
                                        : kernel::direct_convolution_f32,
              product(output_tiles(a_)), terms);
  }

  /// For sums whose terms are shared by `sharing` threads. A long one takes several launches, which add to
  /// the output, unless that has only 16 bits to hold the running sum.
  void cut(kernel which, int64_t items, int64_t terms, int64_t sharing) {
    const int64_t most = is_half(p_.output().type) ? terms : most_rounds * sharing;
    for (int64_t first = 0; first < terms; first = a_.terms.last, a_.beta = 1) {
      a_.terms = {first, std::min(terms, first + most)};
      cut_items(which, items, ceil_div(a_.terms.last - first, sharing));
    }
  }

  void cut_items(kernel which, int64_t items, int64_t rounds) {
    constexpr int64_t for_the_epilogue = 64;
    const int64_t most =
        resident_ / a_.lanes * std::max<int64_t>(most_rounds / (rounds + for_the_epilogue), 1);
    for (int64_t first = 0; first < items; first = a_.items.last) {
      a_.items = {first, std::min(items, first + most)};
      launches_.push_back({which, blocks_for(a_.items.last - first), a_, roles_of(p_.direction)});
    }
  }

  const problem& p_;
  kernel_terms terms_;
  among choice_;
  int multiprocessors_;
  int64_t resident_;
  bool wide_;  // whether it computes in double
  arguments a_;
  std::vector<launch> launches_;
};

/// The workspace that a step would use on its terms, and the family of the kernel that would do it.
CONVGUARD_COLD inline std::pair<size_t, const char*> needs_of(const kernel_step& step) {
  constexpr int one_launch = 1 << 20;  // multiprocessors
  const std::vector<launch> launches = launch_planner::plan(step, one_launch, launch_planner::among::all);
  size_t bytes = 0;
  for (const launch& each : launches) bytes = std::max(bytes, each.scratch_bytes());
  return {bytes, family_of(leading_kernel(launches))};
}

}  // namespace convguard::detail::kernels
