// Interprets a sample of the blocks of our kernels on the layers of ResNet-50, and prints what predicts their
// speed. It fails if a target is missed. With --layers it prints each layer too.
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include <convguard/core/report.hpp>
#include <convguard/detail/base/text.hpp>
#include <convguard/detail/kernels/launches.hpp>
#include <convguard/detail/kernels/ptx.hpp>

#include "ptx/program.hpp"

namespace {

namespace cg = convguard;
namespace own = cg::detail::kernels;
using cg::detail::role;

constexpr int h100_multiprocessors = 132, batch = 32;

struct layer {
  std::int64_t channels, side, filters, taps, stride;
};
// Each distinct one, with the stride in the 3x3 layer as in torchvision.
const std::vector<layer> resnet_50{
    {3, 224, 64, 7, 2},     {64, 56, 64, 1, 1},    {64, 56, 64, 3, 1},    {64, 56, 256, 1, 1},
    {256, 56, 64, 1, 1},    {256, 56, 128, 1, 1},  {128, 56, 128, 3, 2},  {128, 28, 512, 1, 1},
    {256, 56, 512, 1, 2},   {512, 28, 128, 1, 1},  {128, 28, 128, 3, 1},  {512, 28, 256, 1, 1},
    {256, 28, 256, 3, 2},   {256, 14, 1024, 1, 1}, {512, 28, 1024, 1, 2}, {1024, 14, 256, 1, 1},
    {256, 14, 256, 3, 1},   {1024, 14, 512, 1, 1}, {512, 14, 512, 3, 2},  {512, 7, 2048, 1, 1},
    {1024, 14, 2048, 1, 2}, {2048, 7, 512, 1, 1},  {512, 7, 512, 3, 1}};

cg::problem problem_of(const layer& l, cg::dtype type, cg::layout order, cg::direction way) {
  const std::int64_t out = (l.side - 1) / l.stride + 1;
  cg::problem p = cg::problem::forward({type, {batch, l.channels, l.side, l.side}, order},
                                       {type, {l.filters, l.channels, l.taps, l.taps}, order},
                                       {type, {batch, l.filters, out, out}, order},
                                       cg::geometry{}.padding(l.taps / 2).stride(l.stride));
  p.direction = way;
  return cg::detail::canonical(p);
}

/// The numbers do not matter here.
struct zeros final : sim::ptx::global_memory {
  std::array<std::byte, 16> bytes{};
  std::byte* reach(std::uint64_t /*address*/, std::size_t /*bytes*/, bool /*writes*/) override {
    bytes = {};
    return bytes.data();
  }
};

sim::ptx::program& program_of(own::kernel which) {
  static std::map<own::kernel, sim::ptx::program> known;
  return known.try_emplace(which, own::text_of(static_cast<std::size_t>(which))).first->second;
}

struct totals {
  double instructions = 0, multiply_adds = 0, loaded_bytes = 0, sector_bytes = 0;
  unsigned bank_conflict = 1;
  std::int64_t blocks = 0;  ///< Of those that multiply.
};

/// Of each launch it takes three blocks, spread over the grid, to stand for all.
totals measure(const cg::detail::kernel_step& step) {
  constexpr unsigned sample = 3;
  totals all;
  zeros memory;
  for (own::launch& each :
       own::launch_planner::plan(step, h100_multiprocessors, own::launch_planner::among::all)) {
    cg::detail::addresses at{};
    at.fill(reinterpret_cast<void*>(std::uintptr_t{1} << 40));  // NOLINT(performance-no-int-to-ptr)
    each.set_addresses(at, at[0]);
    sim::ptx::profile counts;
    for (unsigned i = 0; i < sample; ++i)
      program_of(each.which)
          .run_block({&each.given, each.blocks, own::block_size, memory, &counts},
                     (2 * i + 1) * each.blocks / (2 * sample));
    const double scale = each.blocks / double{sample};
    all.instructions += scale * static_cast<double>(counts.instructions);
    all.multiply_adds += scale * static_cast<double>(counts.multiply_adds);
    all.loaded_bytes += scale * static_cast<double>(counts.loaded_bytes);
    all.sector_bytes += scale * static_cast<double>(counts.sector_bytes);
    all.bank_conflict = std::max(all.bank_conflict, counts.bank_conflict);
    if (each.which >= own::kernel::tiled_f32 && each.which != own::kernel::sum_of_parts)
      all.blocks += each.blocks;
  }
  return all;
}

struct summary {
  double multiply_adds = 0, useful_multiply_adds = 0, useful_bytes = 0;  // mean shares, in percent
  unsigned bank_conflict = 1;
  std::int64_t fewest_blocks = INT64_MAX;
};

summary summarise(cg::dtype type, cg::layout order, bool on_tensor_cores, std::size_t every,
                  bool shows_layers) {
  summary found;
  double count = 0;
  for (std::size_t i = 0; i < resnet_50.size(); i += every) {
    for (const cg::direction way :
         {cg::direction::forward, cg::direction::backward_data, cg::direction::backward_filter}) {
      const cg::problem p = problem_of(resnet_50[i], type, order, way);
      const totals t = measure({cg::detail::kernel_work::convolution,
                                {p},
                                {on_tensor_cores ? 90 : 60, on_tensor_cores, cg::unlimited}});
      const double products = static_cast<double>(p.y.shape.product()) *
                              static_cast<double>(p.w.shape.product()) / static_cast<double>(p.w.shape[0]);
      if (shows_layers) {
        std::printf("%3.0f%% multiply-adds, %3.0f%% useful bytes, %5ld blocks: %s\n",
                    100 * t.multiply_adds / t.instructions, 100 * t.loaded_bytes / t.sector_bytes, t.blocks,
                    (cg::detail::concat({i, order == cg::layout::nchw ? " nchw " : " nhwc ", to_string(way)}))
                        .c_str());
      }
      ++count;
      found.multiply_adds += 100 * t.multiply_adds / t.instructions;
      found.useful_multiply_adds += 100 * products / own::warp_size / t.instructions;
      found.useful_bytes += 100 * t.loaded_bytes / t.sector_bytes;
      found.bank_conflict = std::max(found.bank_conflict, t.bank_conflict);
      found.fewest_blocks = std::min(found.fewest_blocks, t.blocks);
    }
  }
  for (double* share : {&found.multiply_adds, &found.useful_multiply_adds, &found.useful_bytes})
    *share /= count;
  return found;
}

/// The instructions that a thread executes for 16 bytes of f16 with a bias and SiLU: the mean, and the most.
std::pair<double, double> epilogue_instructions(cg::layout order) {
  double sum = 0, most = 0;
  for (const layer& l : resnet_50) {
    const cg::detail::view y{problem_of(l, cg::dtype::f16, order, cg::direction::forward).y, {}};
    cg::detail::task pass = cg::detail::blend_task(&y, y, 1, 0);
    pass.p.bias = cg::tensor(cg::dtype::f16, {1, l.filters, 1, 1}).desc();
    pass.p.activation = cg::activation::silu;
    const double items = static_cast<double>(y.desc.span_bytes()) / 16;
    const double each =
        measure({cg::detail::kernel_work::epilogue, pass}).instructions * own::warp_size / items;
    sum += each;
    most = std::max(most, each);
  }
  return {sum / static_cast<double>(resnet_50.size()), most};
}

}  // namespace

int main(int argc, char** argv) {
  const bool shows_layers = argc > 1 && std::string(argv[1]) == "--layers";
  bool all_met = true;
  const auto row = [&all_met](const char* measure, double nchw, double nhwc, const char* target,
                              auto is_met) {
    const bool met = is_met(nchw) && is_met(nhwc);
    std::printf("%-66s %6.1f %6.1f  %s%s\n", measure, nchw, nhwc, target, met ? "" : "  MISSED");
    all_met = all_met && met;
  };
  std::array<summary, 2> f32;
  std::array<std::pair<double, double>, 2> pass;
  for (const std::size_t i : {0U, 1U}) {
    const cg::layout order = i == 0 ? cg::layout::nchw : cg::layout::nhwc;
    f32[i] = summarise(cg::dtype::f32, order, false, 1, shows_layers);
    pass[i] = epilogue_instructions(order);
    // The other kernels have the same accesses in every layer of a kind, so a few layers show their
    // conflicts.
    for (const auto& [type, on_tensor_cores] :
         {std::pair{cg::dtype::f16, true}, {cg::dtype::f16, false}, {cg::dtype::f32, true}})
      f32[i].bank_conflict =
          std::max(f32[i].bank_conflict, summarise(type, order, on_tensor_cores, 10, false).bank_conflict);
  }
  const auto any = [](double) { return true; };
  std::printf("%-66s %6s %6s  %s\n", "ResNet-50 at batch 32, in three directions", "NCHW", "NHWC", "Target");
  row("Multiply-adds among the f32 kernel's instructions, %", f32[0].multiply_adds, f32[1].multiply_adds,
      "at least 65", [](double x) { return x >= 65; });
  row("  counting only those that the definition has", f32[0].useful_multiply_adds,
      f32[1].useful_multiply_adds, "", any);
  row("Useful bytes in the sectors that its loads touch, %", f32[0].useful_bytes, f32[1].useful_bytes,
      "at least 80", [](double x) { return x >= 80; });
  row("Worst conflict of banks, in any type", f32[0].bank_conflict, f32[1].bank_conflict, "at most 2",
      [](double x) { return x <= 2; });
  row("Fewest blocks of a layer, given a workspace", static_cast<double>(f32[0].fewest_blocks),
      static_cast<double>(f32[1].fewest_blocks), "at least 132",
      [](double x) { return x >= h100_multiprocessors; });
  row("Epilogue pass with a bias and SiLU: instructions for 16 bytes of f16", pass[0].first, pass[1].first,
      "under 120", [](double x) { return x < 120; });
  row("  in the worst layer", pass[0].second, pass[1].second, "", any);
  return all_met ? 0 : 1;
}
