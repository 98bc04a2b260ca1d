// Both methods evaluate polynomials at a few points, multiply there, and interpolate: Winograd's at small
// fractions, and the FFT at the roots of unity. Along one axis of a tile, with n points,
//
//   the sum over i, j of x[i + j] w[j] y[i]  =  the sum over points p of (X x)[p] (W w)[p] (Y y)[p].
//
// Each pass is that sum's derivative by its output. So it transforms its two inputs, multiplies them point by
// point while summing over channels or samples, and applies the transposed matrix of the output. Every step
// rounds to f32, which is what cuDNN's workspace sizes show these engines to keep, for f16 tensors too.
#include "cudnn/transforms.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace sim {

namespace {

using std::size_t;

// std::complex checks each product for NaN, which makes it many times slower.
struct complex_float {
  float re = 0, im = 0;

  complex_float operator*(complex_float b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
  void operator+=(complex_float b) { *this = {re + b.re, im + b.im}; }
};

float real_part(float value) { return value; }
float real_part(complex_float value) { return value.re; }

// A row for each point, and a column for each position in the tile.
template <class T>
struct transform_matrix {
  size_t points = 0, positions = 0;
  std::vector<T> entries;
};

// X, W and Y.
template <class T>
using axis_transforms = std::array<transform_matrix<T>, 3>;

template <class T, class Entry>
axis_transforms<T> tabulate(size_t points, size_t taps, Entry entry) {
  axis_transforms<T> made{{{points, points, {}}, {points, taps, {}}, {points, points - taps + 1, {}}}};
  for (size_t tensor = 0; tensor < made.size(); ++tensor) {
    auto& m = made[tensor];
    for (size_t i = 0; i < m.points * m.positions; ++i)
      m.entries.push_back(entry(tensor, i / m.positions, i % m.positions, m.positions));
  }
  return made;
}

// The Toom-Cook construction, with the last point at infinity. cuDNN's points are not documented; these are
// the customary ones, the smallest fractions first.
axis_transforms<float> winograd_transforms(size_t points, size_t taps) {
  constexpr std::array<double, 12> all{0,       1,      -1,      2,      -2,      1. / 2,
                                       -1. / 2, 3. / 2, -3. / 2, 1. / 3, -1. / 3, -3};
  const size_t finite = points - 1;
  return tabulate<float>(points, taps, [&](size_t tensor, size_t point, size_t position, size_t positions) {
    // The product of (t - a) over the other finite points a, and its value at this point.
    std::vector<double> polynomial{1};
    double value = 1;
    for (size_t other = 0; other < finite; ++other) {
      if (other == point) continue;
      polynomial.insert(polynomial.begin(), 0);
      for (size_t i = 0; i + 1 < polynomial.size(); ++i) polynomial[i] -= all.at(other) * polynomial[i + 1];
      if (point != finite) value *= all.at(point) - all.at(other);
    }
    polynomial.resize(points);
    if (tensor == 0) return static_cast<float>(polynomial[position]);
    if (point == finite) return position + 1 == positions ? 1.0F : 0.0F;
    return static_cast<float>(std::pow(all.at(point), position) / (tensor == 1 ? value : 1));
  });
}

axis_transforms<complex_float> fourier_transforms(size_t points, size_t taps) {
  return tabulate<complex_float>(points, taps, [&](size_t tensor, size_t point, size_t position, size_t) {
    const double turns = static_cast<double>(point * position % points) / static_cast<double>(points);
    const auto z =
        std::polar(tensor == 1 ? 1 / static_cast<double>(points) : 1, (tensor == 0 ? -2 : 2) * M_PI * turns);
    return complex_float{static_cast<float>(z.real()), static_cast<float>(z.imag())};
  });
}

template <class T>
void add_products(T* sums, const T* a, const T* b, size_t count) {
  for (size_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

// The tiles of one plane of x, w or y. Strides and dilations are positions in a tile that stay zero.
template <class T>
class tiling {
 public:
  tiling(const convolution& c, std::vector<axis_transforms<T>> axes) : c_{c}, axes_{std::move(axes)} {
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      const auto extent = static_cast<size_t>((c.y.dims[axis + 2] - 1) * c.stride[axis] + 1);
      const size_t step = axes_[axis][2].positions;
      tiles_along_.push_back((extent + step - 1) / step);
      tiles *= tiles_along_.back();
      points *= axes_[axis][0].points;
    }
  }

  size_t tiles = 1, points = 1;

  // For each position in a tile, its element of the plane, or -1.
  [[nodiscard]] std::vector<std::int64_t> elements(size_t tensor, size_t tile) const {
    const auto& dims = std::array{&c_.x, &c_.w, &c_.y}[tensor]->dims;
    std::vector<std::int64_t> found{0};
    size_t later_tiles = tiles;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      later_tiles /= tiles_along_[axis];
      const auto first =
          static_cast<std::int64_t>(tile / later_tiles % tiles_along_[axis] * axes_[axis][2].positions);
      const std::int64_t origin = std::array<std::int64_t, 3>{first - c_.pad_begin[axis], 0, first}[tensor];
      const std::int64_t step = std::array<std::int64_t, 3>{1, c_.dilation[axis], c_.stride[axis]}[tensor];
      const std::int64_t size = dims[axis + 2];
      std::vector<std::int64_t> longer;
      for (const std::int64_t outer : found) {
        for (size_t i = 0; i < axes_[axis][tensor].positions; ++i) {
          const std::int64_t at = origin + static_cast<std::int64_t>(i);
          const bool inside = outer >= 0 && at >= 0 && at % step == 0 && at / step < size;
          const std::int64_t index = tensor == 1 && c_.flip_filter ? size - 1 - at / step : at / step;
          longer.push_back(inside ? outer * size + index : -1);
        }
      }
      found = std::move(longer);
    }
    return found;
  }

  // From positions to points, or back. Each step works on the first axis and makes it the last.
  void transform(size_t tensor, bool back, std::vector<T>& tile) {
    for (const auto& axis : axes_) {
      const auto& m = axis[tensor];
      const size_t from = back ? m.points : m.positions, to = back ? m.positions : m.points;
      const size_t rest = tile.size() / from;
      spare_.resize(rest * to);
      for (size_t i = 0; i < to; ++i) {
        row_.assign(rest, T{});
        for (size_t j = 0; j < from; ++j) {
          const T factor = m.entries[back ? j * m.positions + i : i * m.positions + j];
          for (size_t k = 0; k < rest; ++k) row_[k] += factor * tile[j * rest + k];
        }
        for (size_t k = 0; k < rest; ++k) spare_[k * to + i] = row_[k];
      }
      tile.swap(spare_);
    }
  }

 private:
  const convolution& c_;
  std::vector<axis_transforms<T>> axes_;
  std::vector<size_t> tiles_along_;
  std::vector<T> spare_, row_;
};

template <class T>
void convolve_tiles(const convolution& c, const packed_tensors& tensors, tiling<T> tiled) {
  const size_t output = c.pass == direction::forward ? 2 : (c.pass == direction::backward_data ? 0 : 1);
  const auto filters = static_cast<size_t>(c.w.dims[0]), channels = static_cast<size_t>(c.w.dims[1]);
  const std::array planes{static_cast<size_t>(c.x.dims[1]), filters * channels,
                          filters};  // of x and y: a sample's
  const std::array sizes{static_cast<size_t>(c.x.elements() / c.x.dims[0]) / planes[0],
                         static_cast<size_t>(c.w.elements()) / planes[1],
                         static_cast<size_t>(c.y.elements() / c.y.dims[0]) / planes[2]};
  const size_t points = tiled.points, filters_in_group = filters / (planes[0] / channels);
  std::array<std::vector<T>, 3> at_points;
  std::vector<T> tile;

  const auto load = [&](size_t tensor, size_t sample, size_t which) {
    at_points[tensor].assign(planes[tensor] * points, T{});
    const auto elements = tiled.elements(tensor, which);
    for (size_t plane = 0; tensor != output && plane < planes[tensor]; ++plane) {
      const float* const from = &(*tensors[tensor])[(sample * planes[tensor] + plane) * sizes[tensor]];
      tile.clear();
      for (const std::int64_t at : elements) tile.push_back(at < 0 ? T{} : T{from[at]});
      tiled.transform(tensor, false, tile);
      std::copy(tile.begin(), tile.end(), &at_points[tensor][plane * points]);
    }
  };
  const auto add_to_output = [&](size_t sample, size_t which) {
    const auto elements = tiled.elements(output, which);
    for (size_t plane = 0; plane < planes[output]; ++plane) {
      float* const to = &(*tensors[output])[(sample * planes[output] + plane) * sizes[output]];
      tile.assign(&at_points[output][plane * points], &at_points[output][plane * points] + points);
      tiled.transform(output, true, tile);
      for (size_t i = 0; i < elements.size(); ++i) {
        if (elements[i] >= 0) to[elements[i]] += real_part(tile[i]);
      }
    }
  };

  load(1, 0, 0);
  for (size_t i = 0; i < static_cast<size_t>(c.x.dims[0]) * tiled.tiles; ++i) {
    const size_t sample = i / tiled.tiles, which = i % tiled.tiles;
    load(0, sample, which);
    load(2, sample, which);
    for (size_t pair = 0; pair < planes[1]; ++pair) {
      const size_t filter = pair / channels, channel = filter / filters_in_group * channels + pair % channels;
      const std::array at{&at_points[0][channel * points], &at_points[1][pair * points],
                          &at_points[2][filter * points]};
      add_products(at[output], at[(output + 1) % 3], at[(output + 2) % 3], points);
    }
    if (output != 1) add_to_output(sample, which);
  }
  if (output == 1) add_to_output(0, 0);
}

// `make` is given the filter's reach and the padded input's extent along each axis.
template <class T, class Make>
tiling<T> tile_each_axis(const convolution& c, Make make) {
  std::vector<axis_transforms<T>> axes;
  axes.reserve(c.stride.size());
  for (size_t axis = 0; axis < c.stride.size(); ++axis) {
    axes.push_back(make(static_cast<size_t>((c.w.dims[axis + 2] - 1) * c.dilation[axis] + 1),
                        static_cast<size_t>(c.x.dims[axis + 2] + c.pad_begin[axis] + c.pad_end[axis])));
  }
  return {c, std::move(axes)};
}

}  // namespace

void convolve_transformed(const convolution& c, const packed_tensors& tensors) {
  if (c.method == method::fft) {
    const size_t usual = c.stride.size() == 2 ? 32 : 16;  // cuDNN's tiles
    return convolve_tiles(c, tensors, tile_each_axis<complex_float>(c, [&](size_t taps, size_t extent) {
                            size_t points = 1;
                            while (points < std::min(extent, std::max(usual, 2 * taps))) points *= 2;
                            return fourier_transforms(points, taps);
                          }));
  }
  // Fused engines have tiles of 4 points. The workspace of the others shows 6 for 3 taps, and 13 for 5.
  convolve_tiles(c, tensors, tile_each_axis<float>(c, [&](size_t taps, size_t) {
                   return winograd_transforms(taps > 3 ? 13 : (c.method == method::fused_winograd ? 4 : 6),
                                              taps);
                 }));
}

}  // namespace sim
