#include "cudnn/arithmetic.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <type_traits>

#include "cudnn/transforms.hpp"

namespace sim {

namespace {

using std::size_t;

template <class T>
struct matrix {
  T* data;
  size_t row_step, column_step;

  T& operator()(size_t row, size_t column) const { return data[row * row_step + column * column_step]; }
};

template <class T>
struct simd {
  using type [[gnu::vector_size(16)]] = T;
  static constexpr size_t lanes = 16 / sizeof(T);
};

// The rows of the right-hand factor are padded to this, so that the kernel needs no edge case for reading.
constexpr size_t panel_columns = 8;

// Four rows by two vectors of the product, summed in registers.
template <class T>
void add_tile(matrix<T> out, matrix<const T> left, const T* right, size_t right_step, size_t rows,
              size_t columns, size_t depth) {
  using vector = typename simd<T>::type;
  vector sums[4][2] = {};
  const T* row[4];
  for (size_t i = 0; i < 4; ++i) row[i] = &left(std::min(i, rows - 1), 0);
  for (size_t k = 0; k < depth; ++k) {
    vector low, high;
    std::memcpy(&low, right + k * right_step, sizeof low);
    std::memcpy(&high, right + k * right_step + simd<T>::lanes, sizeof high);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) {
      sums[i][0] += row[i][k * left.column_step] * low;
      sums[i][1] += row[i][k * left.column_step] * high;
    }
  }
  T tile[4][2 * simd<T>::lanes];
  std::memcpy(tile, sums, sizeof tile);
  for (size_t i = 0; i < rows; ++i) {
    for (size_t j = 0; j < columns; ++j) out(i, j) += tile[i][j];
  }
}

// out += left * right. `right` has unit column step, and may be read a little past its last column.
template <class T>
void add_product(matrix<T> out, matrix<const T> left, const T* right, size_t right_step, size_t rows,
                 size_t columns, size_t depth) {
  constexpr size_t width = 2 * simd<T>::lanes;
  for (size_t j = 0; j < columns; j += width) {
    for (size_t i = 0; i < rows; i += 4) {
      add_tile<T>({&out(i, j), out.row_step, out.column_step}, {&left(i, 0), left.row_step, left.column_step},
                  right + j, right_step, std::min<size_t>(4, rows - i), std::min(width, columns - j), depth);
    }
  }
}

size_t spatial_size(const tensor& t) {
  return static_cast<size_t>(
      std::accumulate(t.dims.begin() + 2, t.dims.end(), std::int64_t{1}, std::multiplies<>{}));
}

constexpr std::int64_t in_padding = -1;

// For each filter tap and each of `count` output positions, the input position that they read.
std::vector<std::int64_t> sources(const convolution& c, size_t first, size_t count) {
  const size_t taps = spatial_size(c.w);
  std::vector<std::int64_t> table(taps * count);
  for (size_t entry = 0; entry < table.size(); ++entry) {
    auto tap = static_cast<std::int64_t>(c.flip_filter ? taps - 1 - entry / count : entry / count);
    auto position = static_cast<std::int64_t>(first + entry % count);
    std::int64_t source = 0;
    std::int64_t step = 1;
    for (size_t axis = c.stride.size(); axis-- > 0 && source != in_padding;) {
      const size_t d = axis + 2;
      const auto at =
          position % c.y.dims[d] * c.stride[axis] + tap % c.w.dims[d] * c.dilation[axis] - c.pad_begin[axis];
      source = at < 0 || at >= c.x.dims[d] ? in_padding : source + at * step;
      step *= c.x.dims[d];
      position /= c.y.dims[d];
      tap /= c.w.dims[d];
    }
    table[entry] = source;
  }
  return table;
}

// One group of one sample, over a run of output positions. Its patches form a matrix with a row for each
// channel and tap, and a column for each position.
template <class T>
struct group_slice {
  T *x, *w, *y;
  size_t channels, filters, taps, inputs, outputs, count;
  const std::int64_t* table;

  template <class Visit>
  void for_each_patch_entry(Visit visit) const {
    for (size_t row = 0; row < channels * taps; ++row) {
      T* const plane = x + row / taps * inputs;
      const std::int64_t* const source = table + row % taps * count;
      for (size_t p = 0; p < count; ++p) {
        if (source[p] != in_padding) visit(row, p, plane[source[p]]);
      }
    }
  }

  void run(direction pass, std::vector<T>& buffer) const {
    const size_t rows = channels * taps;
    buffer.assign(rows * count + panel_columns, T{0});
    T* const patches = buffer.data();
    if (pass == direction::forward) {
      for_each_patch_entry([&](size_t row, size_t p, T& input) { patches[row * count + p] = input; });
      add_product<T>({y, outputs, 1}, {w, rows, 1}, patches, count, filters, count, rows);
    } else if (pass == direction::backward_data) {
      add_product<T>({patches, count, 1}, {w, 1, rows}, y, outputs, rows, count, filters);
      for_each_patch_entry([&](size_t row, size_t p, T& input) { input += patches[row * count + p]; });
    } else {
      for_each_patch_entry([&](size_t row, size_t p, T& input) { patches[p * rows + row] = input; });
      add_product<T>({w, rows, 1}, {y, outputs, 1}, patches, rows, filters, rows, count);
    }
  }
};

template <class T>
void convolve_directly(const convolution& c, std::vector<T>& x, std::vector<T>& w, std::vector<T>& y) {
  const auto channels = static_cast<size_t>(c.w.dims[1]);
  const auto groups = static_cast<size_t>(c.x.dims[1]) / channels;
  const auto filters = static_cast<size_t>(c.w.dims[0]) / groups;
  const size_t taps = spatial_size(c.w), inputs = spatial_size(c.x), outputs = spatial_size(c.y);
  constexpr size_t positions_at_once = 256;
  std::vector<T> buffer;
  for (size_t begin = 0; begin < outputs; begin += positions_at_once) {
    const size_t count = std::min(positions_at_once, outputs - begin);
    const auto table = sources(c, begin, count);
    for (size_t slice = 0; slice < static_cast<size_t>(c.x.dims[0]) * groups; ++slice) {
      group_slice<T>{&x[slice * channels * inputs],
                     &w[slice % groups * filters * channels * taps],
                     &y[slice * filters * outputs + begin],
                     channels,
                     filters,
                     taps,
                     inputs,
                     outputs,
                     count,
                     table.data()}
          .run(c.pass, buffer);
    }
  }
}

template <class T>
values convolve_in(const convolution& c, const values& first, const values& second) {
  const bool tf32 = c.tensor_core && c.x.type == CUDNN_DATA_FLOAT;
  const values* next = &first;
  const auto packed = [&](const tensor& t) {
    std::vector<T> elements(static_cast<size_t>(t.elements()) + panel_columns);
    if (&t == &c.output()) return elements;
    std::transform(next->begin(), next->end(), elements.begin(), [&](double value) {
      return tf32 ? T{to_tf32(static_cast<float>(value))} : static_cast<T>(value);
    });
    next = &second;
    return elements;
  };
  auto x = packed(c.x);
  auto w = packed(c.w);
  auto y = packed(c.y);

  if constexpr (std::is_same_v<T, float>) {
    c.method == method::direct ? convolve_directly(c, x, w, y) : convolve_transformed(c, {&x, &w, &y});
  } else {
    convolve_directly(c, x, w, y);  // cuDNN has no Winograd or FFT engine for f64 or int8
  }
  const auto& result = c.pass == direction::forward ? y : (c.pass == direction::backward_data ? x : w);
  return values(result.begin(), result.end() - panel_columns);
}

}  // namespace

values convolve(const convolution& c, const values& first, const values& second) {
  return c.x.type == CUDNN_DATA_DOUBLE || c.x.type == CUDNN_DATA_INT8 ? convolve_in<double>(c, first, second)
                                                                      : convolve_in<float>(c, first, second);
}

}  // namespace sim
