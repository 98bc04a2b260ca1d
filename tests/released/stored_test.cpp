// The cache files that the releases wrote, in stored/, on the simulator's H100 with cuDNN 9.19.0.
//
// To add a release, build this file against its headers. Then run "[write]" in an empty folder with
// `convguard-sim --no-compute`, and "[write-wrong]" with `convguard-sim --wrong-engine` and the engine that
// `wrong_layer` usually gets.
#include "support.hpp"

#include <convguard/autotune.hpp>
#include <convguard/cache_file.hpp>

#include <catch2/generators/catch_generators.hpp>

#include <filesystem>

namespace {

namespace fs = std::filesystem;

std::vector<cg::problem> layers(int64_t channels) {
  std::vector<cg::problem> all;
  const cg::geometry g = cg::geometry{}.padding(1);
  for (const cg::dtype type : {cg::dtype::f32, cg::dtype::f16, cg::dtype::bf16}) {
    const cg::layout order = type == cg::dtype::bf16 ? cg::layout::nhwc : cg::layout::nchw;
    const cg::tensor x{type, {32, channels, 56, 56}, order}, w{type, {channels, channels, 3, 3}, order};
    const cg::tensor bias{type, {channels}};
    all.push_back(cg::problem::forward(x, w, x, g));
    all.push_back(cg::problem::forward(x, w, x, g, cg::epilogue{}.bias(bias).relu()));
    all.push_back(cg::problem::forward(x, w, x, g, cg::epilogue{}.alpha(0.5).bias(bias).relu()));
    all.push_back(cg::problem::backward_data(x, w, x, g));
    all.push_back(cg::problem::backward_filter(x, x, w, g, cg::epilogue{}.beta(1)));
  }
  return all;
}

/// Calls `use` with the context, layer and workspace limit of each entry. Tuned and untuned layers differ in
/// their channels.
template <class Use>
void for_each_entry(const string& file, bool may_tune, Use use) {
  for (const size_t limit : {cg::unlimited, size_t{8} << 20}) {
    for (const bool tuned : {false, true}) {
      cg::options o;
      o.policy.workspace_limit = limit;
      o.cache = cg::cache_file(file);
      if (tuned && may_tune) o.tuning = cg::autotune(std::chrono::milliseconds(300));
      cg::context gpu(o);
      for (const cg::problem& p : layers(tuned ? 64 : 32)) use(gpu, p, limit);
    }
  }
}

cg::problem wrong_layer() {
  const cg::tensor x{cg::dtype::f32, {8, 16, 8, 8}};
  return cg::problem::forward(x, {cg::dtype::f32, {16, 16, 3, 3}}, x, cg::geometry{}.padding(1));
}

/// A copy, since a miss would add to the file.
string copy_of(const string& release) {
  if (cudnnGetVersion() != 91900) SKIP("the entries are for cuDNN 9.19.0");
  const string copy = release + ".cache";
  fs::copy_file(fs::path(STORED_FOLDER) / copy, copy, fs::copy_options::overwrite_existing);
  return copy;
}

}  // namespace

TEST_CASE("the entries that a release stored still hit") {
  const string file = copy_of(GENERATE("0740fc3", "556ca2a"));
  for_each_entry(file, false, [&](cg::context& gpu, const cg::problem& p, size_t limit) {
    INFO(file << ": " << cg::to_string(p));
    const cg::plan_info plan = cg::convolution(gpu, p).plan();
    // The releases split this one into f16 parts, which can overflow. So it is searched for anew.
    const bool had_f16_parts =
        p.direction == cg::direction::backward_filter && p.w.type == cg::dtype::f16 && limit != cg::unlimited;
    CHECK(plan.cached != had_f16_parts);
  });
}

TEST_CASE("an engine that a release found wrong stays out, under another policy too") {
  cg::options o;
  o.policy.workspace_limit = size_t{1} << 30;
  const int64_t usual = cg::context(o).plan(wrong_layer()).engine;
  o.cache = cg::cache_file(copy_of("556ca2a"));
  CHECK(cg::context(o).plan(wrong_layer()).engine != usual);
}

TEST_CASE("write the entries", "[.write]") {
  for_each_entry("new.cache", true, [](cg::context& gpu, const cg::problem& p, size_t /*limit*/) {
    CHECK_FALSE(cg::convolution(gpu, p).plan().cached);
  });
}

TEST_CASE("write a wrong engine", "[.write-wrong]") {
  cg::options o;
  o.policy.verify = true;
  o.cache = cg::cache_file("new.cache");
  const cg::device_buffer x(floats(8192, 1)), w(floats(2304, 1)), y(floats(8192));
  cg::context gpu(o);
  const int64_t usual = gpu.plan(wrong_layer()).engine;
  CHECK(cg::run(gpu, wrong_layer(), {x.data(), w.data(), y.data()}).engine != usual);
}
