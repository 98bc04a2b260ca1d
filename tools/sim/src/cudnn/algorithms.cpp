#include "cudnn/algorithms.hpp"

#include <algorithm>
#include <array>

#include "cudnn/convolution.hpp"

namespace sim {

namespace {

enum class technique {
  absent,
  implicit,
  atomic,
  atomic_indexed,
  indexed,
  gemm,
  fft,
  fft_tiling,
  winograd,
  winograd_unfused
};

constexpr std::array forward_techniques{
    technique::implicit, technique::indexed,    technique::gemm,     technique::absent,
    technique::fft,      technique::fft_tiling, technique::winograd, technique::winograd_unfused};
constexpr std::array data_techniques{technique::atomic,     technique::indexed,  technique::fft,
                                     technique::fft_tiling, technique::winograd, technique::winograd_unfused};
constexpr std::array filter_techniques{
    technique::atomic, technique::indexed,          technique::fft,       technique::atomic_indexed,
    technique::absent, technique::winograd_unfused, technique::fft_tiling};

technique technique_of(direction pass, int algorithm) {
  if (algorithm < 0 || algorithm >= algorithm_count(pass)) return technique::absent;
  const auto index = static_cast<std::size_t>(algorithm);
  if (pass == direction::forward) return forward_techniques[index];
  return pass == direction::backward_data ? data_techniques[index] : filter_techniques[index];
}

bool supports(technique how, const convolution& c) {
  const auto on_every_axis = [&](auto test) {
    for (std::size_t axis = 0; axis < c.stride.size(); ++axis) {
      if (!test(axis)) return false;
    }
    return true;
  };
  const auto filter = [&](std::size_t axis) { return c.w.dims[axis + 2]; };
  const auto filter_is = [&](int size) {
    return on_every_axis([&](auto axis) { return filter(axis) == size; });
  };
  const bool flat = c.stride.size() == 2;
  const bool line = flat && (c.x.dims[2] == 1 || c.x.dims[3] == 1);
  const bool undilated = on_every_axis([&](auto axis) { return c.dilation[axis] == 1; });
  const bool transformable = undilated && on_every_axis([&](auto axis) { return c.stride[axis] == 1; }) &&
                             (c.x.type == CUDNN_DATA_FLOAT || c.x.type == CUDNN_DATA_HALF);
  const bool spectral = transformable && c.x.strides.back() == 1 && c.y.strides.back() == 1 &&
                        on_every_axis([&](auto axis) { return filter(axis) > c.pad_begin[axis]; });
  switch (how) {
    case technique::absent: return false;
    case technique::gemm: return flat && undilated;
    case technique::atomic_indexed: return undilated;
    case technique::fft:
      return flat && spectral &&
             on_every_axis([&](auto axis) { return c.x.dims[axis + 2] + 2 * c.pad_begin[axis] <= 256; });
    case technique::fft_tiling: {
      const int largest = line ? 256 : (flat ? 32 : 16);
      return spectral && (line || c.pass != direction::backward_filter) &&
             on_every_axis([&](auto axis) { return filter(axis) <= largest; });
    }
    case technique::winograd: return flat && transformable && filter_is(3);
    case technique::winograd_unfused: return flat && transformable && (filter_is(3) || filter_is(5));
    default: return true;
  }
}

// Half-spectra of 32x32 tiles: one for each pair of channels, and one or two for each plane of x and y. For
// 2-D problems this is what the real engine asks for.
std::int64_t fft_tiling_workspace(const convolution& c) {
  constexpr std::int64_t side = 32, spectrum_bytes = side * (side / 2 + 1) * 8;
  const bool one_tile = c.x.dims[2] + 2 * c.pad_begin[0] <= side && c.x.dims[3] + 2 * c.pad_begin[1] <= side;
  const std::int64_t planes = c.x.dims[0] * (c.x.dims[1] + c.y.dims[1]);
  return spectrum_bytes * (c.w.dims[0] * c.w.dims[1] + (one_tile ? 1 : 2) * planes);
}

std::int64_t workspace_of(technique how, const convolution& c) {
  const std::int64_t depth = c.w.elements() / c.w.dims[0];
  const std::int64_t all = c.x.bytes() + c.w.bytes() + c.y.bytes();
  switch (how) {
    case technique::atomic_indexed: return 4 * depth + 256;
    case technique::indexed: return c.x.bytes() + c.w.bytes() + 256;
    case technique::fft: return 8 * all;
    case technique::fft_tiling: return fft_tiling_workspace(c);
    case technique::winograd: return 4 * c.w.bytes();
    case technique::winograd_unfused: return 3 * all;
    default: return 0;  // GEMM too: the real library asks for none on most shapes
  }
}

method method_of(technique how) {
  if (how == technique::fft || how == technique::fft_tiling) return method::fft;
  if (how == technique::winograd) return method::fused_winograd;
  return how == technique::winograd_unfused ? method::winograd : method::direct;
}

bool uses_tensor_cores(const world& w, technique how, cudnnDataType_t type, cudnnMathType_t math) {
  if ((how != technique::indexed && how != technique::winograd_unfused) || math == CUDNN_FMA_MATH ||
      type == CUDNN_DATA_DOUBLE) {
    return false;
  }
  const bool needs_ampere = type == CUDNN_DATA_FLOAT && math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
  return w.gpu.compute_capability >= (needs_ampere ? 80 : 70);
}

}  // namespace

int algorithm_count(direction pass) {
  if (pass == direction::forward) return forward_techniques.size();
  return pass == direction::backward_data ? data_techniques.size() : filter_techniques.size();
}

bool is_deterministic(direction pass, int algorithm) {
  const technique how = technique_of(pass, algorithm);
  return how != technique::atomic && how != technique::atomic_indexed;
}

std::optional<convolution> with_algorithm(const world& w, convolution problem, int algorithm,
                                          cudnnMathType_t math) {
  const technique how = technique_of(problem.pass, algorithm);
  if (!supports(how, problem)) return std::nullopt;
  problem.legacy = true;
  problem.engine = algorithm;
  problem.method = method_of(how);
  problem.tensor_core = uses_tensor_cores(w, how, problem.x.type, math);
  problem.workspace_bytes = static_cast<std::size_t>(workspace_of(how, problem));
  if (is_removed(w, problem)) return std::nullopt;
  problem.workspace_bytes = inflated_workspace(w, problem).value_or(problem.workspace_bytes);
  return problem;
}

}  // namespace sim
