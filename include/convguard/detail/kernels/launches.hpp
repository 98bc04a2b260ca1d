// Chooses the kernel for a step, and cuts its work into launches. It calls neither CUDA nor cuDNN.
#pragma once

#include <algorithm>
#include <vector>

#include <convguard/detail/kernels/kernels.hpp>
#include <convguard/detail/kernels/work.hpp>
#include <convguard/detail/problem/canonical.hpp>
#include <convguard/detail/problem/overlap.hpp>

namespace convguard::detail::kernels {

struct launch {
  kernel which = kernel::strided_epilogue_f32;
  uint32_t blocks = 1;
  arguments given;  ///< Complete but for the addresses.
};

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

/// The roles of `arguments::first`, `second` and `output`.
constexpr std::array<role, 3> roles_of(direction way) {
  if (way == direction::forward) return {role::x, role::w, role::y};
  return way == direction::backward_data ? std::array{role::y, role::w, role::x}
                                         : std::array{role::x, role::y, role::w};
}

inline void set_addresses(arguments& a, direction way, const addresses& at) {
  const auto set = [&at](operand& t, role r) {
    if (t.address != 0) t.address = address_of(at[index(r)]);
  };
  set(a.first, roles_of(way)[0]);
  set(a.second, roles_of(way)[1]);
  set(a.output, roles_of(way)[2]);
  set(a.scale, role::scale);
  set(a.bias, role::bias);
  set(a.residual, role::residual);
  set(a.second_bias, role::second_bias);
  set(a.second_residual, role::second_residual);
}

class launch_planner {
 public:
  /// `p` is canonical. Without `wide_accesses` it takes no kernel for packed tensors.
  CONVGUARD_COLD static std::vector<launch> plan(kernel_work work, const problem& p, int multiprocessors,
                                                 bool wide_accesses) {
    launch_planner made(p, multiprocessors);
    if (work == kernel_work::convolution) made.convolution();
    if (work == kernel_work::channel_sum) made.channel_sum();
    if (work == kernel_work::epilogue && !(wide_accesses && made.packed_epilogue())) made.strided_epilogue();
    return std::move(made.launches_);
  }

 private:
  launch_planner(const problem& p, int multiprocessors)
      : p_(p),
        resident_(multiprocessors * threads_for_each_multiprocessor),
        wide_(p.output().type == dtype::f64 || p.output().type == dtype::int32) {}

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
      launches_.push_back({which, blocks_for(a_.items.last - first), a_});
    }
  }

  const problem& p_;
  int64_t resident_;
  bool wide_;  // whether it computes in double
  arguments a_;
  std::vector<launch> launches_;
};

}  // namespace convguard::detail::kernels
