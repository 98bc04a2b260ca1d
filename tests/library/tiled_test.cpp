// The tiled kernels. On the simulator it is their PTX that runs.
#include <unistd.h>

#include <filesystem>
#include <set>

#include <convguard/autotune.hpp>

#include "library/harness.hpp"

namespace test {
namespace {

namespace own = cg::detail::kernels;

/// With more rows, columns and terms than a tile has, and seldom a multiple of it.
cg::problem beyond_one_tile(problem_source& source, cg::direction way, cg::dtype type) {
  cg::problem p = source.plain(way, type);
  const bool is_depthwise = source.one_in(4);
  const std::int64_t grain = source.one_in(2) ? 8 : 1;
  const auto channels = [&] { return source.between(8, 80) / grain * grain; };
  p.geometry.group_count = is_depthwise ? channels() : source.between(1, 2);
  cg::dims x = p.x.shape, w = p.w.shape;
  w[1] = is_depthwise ? 1 : channels();
  w[0] = (is_depthwise ? 1 : channels()) * p.geometry.group_count;
  x[1] = w[1] * p.geometry.group_count;
  p = layer(x, w, p.geometry, type, way, source.one_in(2) ? cg::layout::nhwc : cg::layout::nchw);
  if (source.one_in(3)) p.beta = 0.5;
  if (way == cg::direction::backward_filter || source.one_in(2)) return p;
  p = with_bias_and_relu(p);
  p.residual = p.output();
  return p;
}

const cg::detail::kernel_step f32_step{
    cg::detail::kernel_work::convolution,
    {cg::detail::canonical(small_layer(cg::direction::forward, cg::dtype::f32))}};

/// The f32 kernel, with `right` replaced by `wrong` wherever it stands.
own::loaded_kernel spoilt_kernel(const std::string& right, const std::string& wrong) {
  constexpr auto which = static_cast<std::size_t>(own::kernel::tiled_f32);
  std::string ptx = own::text_of(which);
  std::replace(ptx.begin() + static_cast<std::ptrdiff_t>(ptx.find(".entry")), ptx.end(), '\n', ' ');
  REQUIRE(ptx.find(right) != std::string::npos);
  for (std::size_t at = 0; (at = ptx.find(right, at)) != std::string::npos; at += wrong.size())
    ptx.replace(at, right.size(), wrong);
  return own::loaded_kernel(own::kernel_in(own::library_of(ptx), own::module_texts[which].entry));
}

}  // namespace

TEST_CASE("the tiled kernels match the definition in each type, layout and direction", "[kernels]") {
  const std::string name = GENERATE("h100", "gtx1660ti");
  const any_gpu machine(card(name.c_str()));
  cg::options o;
  o.policy.allow_tf32 = name == "h100";
  cg::context gpu(o);
  problem_source source(static_cast<unsigned>(name.size()));
  std::set<std::string> used;
  int with_workspace = 0;
  for (unsigned i = 0; i < (sim::present() ? 54U : 540U); ++i) {
    const std::array types{cg::dtype::f32, cg::dtype::f16, cg::dtype::bf16};
    trial t(beyond_one_tile(source, directions[i % 3], types[i / 3 % 3]), i + 1);
    INFO(cg::to_string(t.p));
    REQUIRE(run_recipe(gpu, t, builtin_recipe()));
    CHECK(t.fault_by_definition() == no_fault);
    CHECK(t.fault(o.policy.allow_tf32) == no_fault);
    used.insert(t.info.kernel);
    with_workspace += t.info.workspace_bytes > 0 ? 1 : 0;
  }
  CHECK(used.count("plain") == 0);
  CHECK(used.size() >= 2);
  CHECK(with_workspace > 3);
}

TEST_CASE("with little or no workspace, a long filter gradient takes several launches", "[kernels]") {
  const any_gpu machine;
  const cg::context gpu;
  const std::int64_t groups = GENERATE(1, 2);
  const std::size_t limit = GENERATE(0U, 64U);
  trial t(with_beta(layer({1, groups, 270000}, {2, 1, 1}, cg::geometry{}.groups(groups), cg::dtype::f32,
                          cg::direction::backward_filter),
                    0.5));
  fill(t, role::x, 1);
  fill(t, role::y, 2);
  fill(t, role::w, 8);
  std::vector<cg::attempt> log;
  const auto plan = cg::detail::ladder(t.p, rules_of(gpu), log).builtin(limit);
  const cg::device_buffer memory(plan->workspace_bytes());
  CHECK((memory.bytes() > 0) == (limit > 0));
  REQUIRE_FALSE(plan->load_kernels().has_value());
  REQUIRE_FALSE(cg::detail::launcher(plan).launch(nullptr, gpu.stream(), t.at, memory.data()).has_value());
  CHECK(plan->info().kernel != "plain");
  CHECK(oracle::element(t.output(), cg::dtype::f32, 1) == 540004);
}

TEST_CASE("the last rung takes whatever an epilogue and a view can have", "[kernels]") {
  const any_gpu machine;
  cg::context gpu;
  problem_source source(23);
  for (unsigned i = 0; i < 150; ++i) {
    trial t(source.mixed(), i + 1);
    INFO(cg::to_string(t.p));
    REQUIRE(run_recipe(gpu, t, builtin_recipe()));
    CHECK(t.fault_by_definition() == no_fault);
    CHECK(t.fault() == no_fault);
  }
}

TEST_CASE("a missing barrier and an unguarded load are caught in a tiled kernel") {
  simulated machine;
  machine.context_is_lost = true;
  const auto [right, wrong, kind] = GENERATE(table<std::string, std::string, std::string>(
      {{"bar.sync 0;", "", "race"}, {"@p ld.global", "ld.global", "out-of-bounds"}}));
  REQUIRE(cudaFree(nullptr) == cudaSuccess);
  const own::loaded_kernel code = spoilt_kernel(right, wrong);
  CHECK_THROWS(own::passes_check(own::kernel::tiled_f32, code, f32_step));
  CHECK(machine->take_faults().at(0).kind == kind);
}

TEST_CASE("a tiled kernel that fails its check gives way to the plain one") {
  const simulated machine(card("gtx1660ti"));
  watched_options o;
  cg::context gpu(o);
  CHECK_FALSE(
      own::passes_check(own::kernel::tiled_f32, spoilt_kernel("setp.eq.u64 p", "setp.gt.u64 p"), f32_step));
  machine->remove_engines({});
  trial t(small_layer(cg::direction::forward, cg::dtype::f32));
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.kernel == "plain");
  CHECK_THAT(o.notices.at(0).message, ContainsSubstring("check of itself"));
}

TEST_CASE("only the tuner puts our kernel in place of the generic engine") {
  const simulated machine;
  cg::geometry causal = cg::geometry{}.groups(64);
  causal.pad_begin = {3};
  causal.pad_end = {0};
  trial t(with_bias_and_relu(layer({4, 64, 300}, {64, 1, 4}, causal, cg::dtype::bf16)));
  cg::options o;
  cg::context untimed(o);
  CHECK(t.run(untimed) == no_fault);
  CHECK(t.info.generic);
  const std::string file =
      std::filesystem::temp_directory_path() / cg::detail::concat({"convguard-tiled-", getpid()});
  o.cache = cg::cache_file(file);
  o.policy.verify = GENERATE(false, true);
  o.tuning = cg::autotune();
  cg::context timed(o);
  for (int i = 0; i < 20; ++i) CHECK(t.run(timed) == no_fault);
  CHECK(t.info.kernel == "depthwise");
  CHECK(t.info.workspace_bytes == 0);
  o.tuning = {};
  CHECK(cg::context(o).plan(t.p).kernel == "depthwise");
  std::filesystem::remove(file);
}

TEST_CASE("a rewrite for speed gives way to an engine when our kernels do not load") {
  const simulated machine(card("h100", false));
  const cg::problem patches =
      layer({32, 3, 16, 224, 224}, {768, 3, 2, 16, 16}, cg::geometry{}.stride({2, 16, 16}), cg::dtype::bf16);
  const bool loads = GENERATE(true, false);
  if (!loads) machine->fail("cuKernelGetFunction", cudaErrorJitCompilerNotFound);
  cg::context gpu;
  const cg::plan_info ran = blank_tensors(patches).run(gpu);
  CHECK(ran.rung == (loads ? "flattened" : "whole"));
  CHECK_FALSE(ran.uses_host);
}

TEST_CASE("the last rung keeps off TF32 where NVIDIA's variable forbids it") {
  const simulated machine;
  const environment_variable no_tf32("NVIDIA_TF32_OVERRIDE", "0");
  cg::options o;
  o.policy.finish_without_cudnn = true;
  machine->fail("cudnnCreate", CUDNN_STATUS_INTERNAL_ERROR);
  o.retry.retries = 0;
  cg::context gpu(o);
  CHECK(gpu.plan(small_layer(cg::direction::forward, cg::dtype::f32)).kernel == "tiled");
}

TEST_CASE("without cuDNN, the last rung gets its workspace when memory returns") {
  const simulated machine(card("h100", false));
  watched_options o;
  o.policy.finish_without_cudnn = true;
  machine->fail("cudnnCreate", CUDNN_STATUS_INTERNAL_ERROR);
  cg::context gpu(o);
  blank_tensors gradient(
      layer({32, 64, 56, 56}, {64, 64, 3, 3}, {}, cg::dtype::f32, cg::direction::backward_filter));
  machine->set_free(mib);
  CHECK(gradient.run(gpu).workspace_bytes == 0);
  machine->set_holders({});
  for (int i = 0; i < 8; ++i) gradient.run(gpu);
  CHECK(gradient.run(gpu).workspace_bytes > 0);
}

TEST_CASE("patches that do not overlap give the same result as a 1x1 layer") {
  const any_gpu machine;
  cg::context gpu;
  cg::detail::recipe flattened;
  flattened.flattened = true;
  const cg::dims x = GENERATE(cg::dims{5, 3, 4, 2}, cg::dims{2, 3, 12, 8}, cg::dims{2, 3, 13, 9});
  trial t(with_beta(layer(x, {8, 3, 4, 2}, cg::geometry{}.stride({4, 2}), cg::dtype::f32,
                          GENERATE(from_range(directions)), GENERATE(cg::layout::nchw, cg::layout::nhwc)),
                    GENERATE(0.0, 0.5)));
  INFO(cg::to_string(t.p));
  const bool applies = run_recipe(gpu, t, flattened);
  CHECK((applies || x[2] == 13));
  if (applies) CHECK(t.fault_by_definition() == no_fault);
}

}  // namespace test
