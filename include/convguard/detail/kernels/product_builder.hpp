// Describes a convolution as the matrix product of tiling.hpp, and chooses how each tensor is to be accessed.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include <convguard/detail/kernels/arguments.hpp>
#include <convguard/detail/problem/task.hpp>

namespace convguard::detail::kernels {

/// One spatial axis of a product. The first input's position is start + row * row_step + term * term_step.
struct product_axis {
  int64_t rows, terms, start, row_step, term_step;
  offsets of_row, of_term, of_start;  ///< All but what that position adds.
};

/// Makes the `tiling` of one product. A strided backward-data convolution is several, one for each phase: the
/// positions of dx that are alike modulo the strides, and so meet the same taps.
class product_builder {
 public:
  /// Nothing if its numbers or its `bounds` do not fit their words.
  CONVGUARD_COLD static std::optional<tiling> build(const arguments& a, direction way, bool is_depthwise,
                                                    int64_t phase) {
    product_builder made(a, way);
    made.add_channels(is_depthwise);
    for (size_t axis = 2; axis < rank; ++axis) {
      const int64_t phases = phases_along(a, way, axis);
      made.add_axis(axis, made.axis_of(axis, phase % phases));
      phase /= phases;
    }
    if (!made.settle(made.rows_, made.t_.rows) || !made.settle(made.terms_, made.t_.terms) ||
        made.next_bit_ > 64)
      return std::nullopt;
    made.choose_accesses(is_depthwise);
    return made.t_;
  }

  static int64_t phases_along(const arguments& a, direction way, size_t axis) {
    return way == direction::backward_data
               ? std::min<int64_t>(a.windows[axis - 2].stride, a.output.extents[axis])
               : 1;
  }

 private:
  struct long_digit {
    int64_t extent;
    offsets step;
  };
  using long_digits = std::array<long_digit, 4>;

  product_builder(const arguments& a, direction way) : a_(a), way_(way) {}

  void add_channels(bool is_depthwise) {
    const auto &first = a_.first.strides, &second = a_.second.strides, &output = a_.output.strides;
    const int64_t groups = a_.groups, channels = a_.first.extents[1] / groups;
    if (way_ == direction::backward_filter) {
      t_.columns = a_.output.extents[0] / a_.groups;
      t_.column = {0, second[1], output[0]};
      t_.group.second = t_.columns * second[1];
      rows_[3] = {channels, {first[1], 0, output[1]}};
      terms_[3] = {a_.first.extents[0], {first[0], second[0]}};
    } else {
      const size_t written = way_ == direction::forward ? 0 : 1;
      t_.columns = a_.output.extents[1] / a_.groups;
      t_.column = {0, second[written], output[1]};
      t_.group.second = a_.second.extents[0] / groups * second[0];
      rows_[3] = {a_.first.extents[0], {first[0], 0, output[0], 0, 1}};
      terms_[3] = {channels, {first[1], second[1 - written]}};
    }
    t_.group.first = channels * first[1];
    t_.group.output = t_.columns * t_.column.output;
    t_.groups = divisor::of(is_depthwise ? 1 : a_.groups);
    if (!is_depthwise) return;
    t_.columns = a_.groups;
    t_.column = t_.group;
  }

  [[nodiscard]] product_axis axis_of(size_t axis, int64_t phase) const {
    const window& w = a_.windows[axis - 2];
    const int64_t rows = a_.output.extents[axis], terms = a_.second.extents[axis];
    const int64_t output = a_.output.strides[axis], second = a_.second.strides[axis];
    if (way_ == direction::forward)
      return {rows, terms, -w.padding, w.stride, w.dilation, {0, 0, output}, {0, second}, {}};
    if (way_ == direction::backward_filter)
      return {rows, terms, -w.padding, w.dilation, w.stride, {0, 0, output}, {0, second}, {}};
    const int64_t common = std::gcd(w.stride, w.dilation), apart = w.stride / common;
    int64_t tap = 0;
    while (tap < terms && (phase + w.padding - tap * w.dilation) % w.stride != 0) ++tap;
    return {ceil_div(rows - phase, w.stride),
            ceil_div(terms - tap, apart),
            (phase + w.padding - tap * w.dilation) / w.stride,
            1,
            -w.dilation / common,
            {0, 0, output * w.stride},
            {0, second * apart},
            {0, second * tap, output * phase}};
  }

  void add_axis(size_t axis, product_axis along) {
    const int64_t stride = a_.first.strides[axis], last = int64_t{a_.first.extents[axis]} - 1;
    const int64_t by_rows = (along.rows - 1) * along.row_step, by_terms = (along.terms - 1) * along.term_step;
    const int64_t least = along.start + std::min<int64_t>(by_rows, 0) + std::min<int64_t>(by_terms, 0);
    const int64_t most = along.start + std::max<int64_t>(by_rows, 0) + std::max<int64_t>(by_terms, 0);
    if (least < 0) add_field(along, along.start, 1, std::max(-least, most));
    if (most > last) add_field(along, last - along.start, -1, std::max(most - last, last - least));
    along.of_row.first = along.row_step * stride;
    along.of_term.first = along.term_step * stride;
    rows_[rank - 1 - axis] = {along.rows, along.of_row};
    terms_[rank - 1 - axis] = {along.terms, along.of_term};
    t_.start.first += along.start * stride;
    t_.start.second += along.of_start.second;
    t_.start.output += along.of_start.output;
  }

  /// For a distance from the edge that begins at `start`, moves by `sign` with the position, and stays within
  /// `range` of zero.
  void add_field(product_axis& along, int64_t start, int64_t sign, int64_t range) {
    unsigned bits = 1;
    while (range >> bits != 0) ++bits;
    const unsigned lowest = std::exchange(next_bit_, next_bit_ + bits + 1);
    if (next_bit_ > 64) return;
    const uint64_t guard = uint64_t{1} << (lowest + bits);
    t_.guards |= guard;
    t_.start.bounds += guard + (static_cast<uint64_t>(start) << lowest);
    along.of_row.bounds += static_cast<uint64_t>(sign * along.row_step) << lowest;
    along.of_term.bounds += static_cast<uint64_t>(sign * along.term_step) << lowest;
  }

  /// Orders the digits as the first input has them in memory, and joins those that continue each other.
  bool settle(long_digits all, number& into) const {
    const auto order = [](const long_digit& d) { return d.extent > 1 ? std::abs(d.step.first) : INT64_MAX; };
    for (size_t i = 1; i < all.size(); ++i) {
      for (size_t j = i; j > 0 && order(all[j]) < order(all[j - 1]); --j) std::swap(all[j], all[j - 1]);
    }
    int64_t count = 1;
    size_t used = 0;
    for (const long_digit& next : all) {
      count *= next.extent;
      if (count >= most_in_a_number) return false;
      if (next.extent <= 1) continue;
      digit& before = into.digits[used > 0 ? used - 1 : 0];
      const int64_t n = before.extent.value;
      const offsets &a = before.step, &b = next.step;
      const bool continues = used > 0 && n * a.first == b.first && n * a.second == b.second &&
                             n * a.output == b.output && (a.bounds | b.bounds | a.sample | b.sample) == 0;
      if (continues) before.extent = divisor::of(static_cast<uint32_t>(n * next.extent));
      if (!continues) into.digits[used++] = {divisor::of(static_cast<uint32_t>(next.extent)), b};
    }
    into.count = static_cast<uint32_t>(count);
    return true;
  }

  /// How closely a warp's elements lie along a number: the length of their run, for each step between two.
  static double density(const number& along, int64_t offsets::*tensor) {
    const int64_t step = std::abs(along.digits[0].step.*tensor);
    int64_t run = 1;
    for (const digit& d : along.digits) {
      if (std::abs(d.step.*tensor) != run * step) break;
      run *= d.extent.value;
    }
    return static_cast<double>(std::min<int64_t>(run, warp_size)) /
           static_cast<double>(step > 0 ? step : most_in_a_number);
  }

  /// Whether each eight along `inner` are 16 aligned bytes of the tensor, which are all in the padding or
  /// none.
  [[nodiscard]] bool is_wide(const number& inner, const number& outer, int64_t offsets::*tensor,
                             const operand& t) const {
    const digit& fastest = inner.digits[0];
    int64_t all_steps =
        t_.start.*tensor | (t_.groups.value > 1 ? t_.group.*tensor : 0) | fastest.extent.value;
    for (size_t i = 0; i < inner.digits.size(); ++i)
      all_steps |= (i > 0 ? inner.digits[i].step.*tensor : 0) | outer.digits[i].step.*tensor;
    return t.is_aligned && fastest.step.*tensor == 1 &&
           (fastest.step.bounds == 0 || tensor != &offsets::first) && all_steps % 8 == 0;
  }

  void choose_accesses(bool is_depthwise) {
    const number columns{{{{divisor::of(t_.columns), t_.column}}}, t_.columns};
    const auto choose = [this](const number& lines, int64_t offsets::*tensor, const operand& t) {
      const bool along_terms = density(t_.terms, tensor) > density(lines, tensor);
      return loading{along_terms,
                     along_terms ? is_wide(t_.terms, lines, tensor, t) : is_wide(lines, t_.terms, tensor, t)};
    };
    t_.first = choose(is_depthwise ? columns : t_.rows, &offsets::first, a_.first);
    t_.second = choose(columns, &offsets::second, a_.second);
    t_.stores_along_rows = density(t_.rows, &offsets::output) > density(columns, &offsets::output);
  }

  /// So that a last tile, which goes past the end, still counts below 2^31.
  static constexpr int64_t most_in_a_number = (int64_t{1} << 31) - (1 << 22);

  const arguments& a_;
  direction way_;
  tiling t_;
  long_digits rows_{}, terms_{};
  unsigned next_bit_ = 2;
};

}  // namespace convguard::detail::kernels
