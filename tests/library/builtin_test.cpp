// The last rung, going on without cuDNN, and our kernels' own failures.
#include <convguard/autotune.hpp>

#include "library/cards.hpp"
#include "library/harness.hpp"

namespace test {
namespace {

namespace kernels = cg::detail::kernels;
using among = kernels::launch_planner::among;

std::vector<std::string> shipped_cards() {
  if (!sim::present()) return {"the real one"};
  std::vector<std::string> names;
  for (const auto& [name, description] : shipped_descriptions()) names.push_back(name);
  return names;
}

}  // namespace

TEST_CASE("with no workspace every problem finishes on the device, on every card", "[kernels]") {
  unsigned seed = 0;
  int builtin = 0;
  for (const std::string& name : shipped_cards()) {
    const any_gpu machine(card(name.c_str()));
    cg::options o;
    o.policy.workspace_limit = 0;
    o.policy.finish_without_cudnn = name == "gtx1080";  // which cuDNN has dropped
    cg::context gpu(o);
    problem_source source(static_cast<unsigned>(name.size()) + 30);
    for (int i = 0; i < (sim::present() ? 40 : 400); ++i) {
      trial t(i % 2 == 0 ? source.mixed() : source.any(), ++seed);
      INFO(name << ": " << cg::to_string(t.p));
      REQUIRE(t.run(gpu) == no_fault);
      REQUIRE(t.fault_by_definition() == no_fault);
      CHECK_FALSE(t.info.uses_host);
      builtin += t.info.rung == "builtin" ? 1 : 0;
    }
    CHECK(gpu.memory().peak_bytes == 0);
  }
  CHECK(builtin > 10);
}

TEST_CASE("our convolution is right beyond one tile, and repeats its bits", "[kernels]") {
  const any_gpu machine;
  cg::options o;
  o.policy.allow_tf32 = false;
  cg::context gpu(o);
  const cg::direction way = GENERATE(from_range(directions));
  trial t(with_beta(layer({3, 22, 13, 19}, {38, 11, 3, 2}, cg::geometry{}.padding(1).stride({1, 2}).groups(2),
                          cg::dtype::f32, way, GENERATE(cg::layout::nchw, cg::layout::nhwc)),
                    0.5));
  REQUIRE(run_recipe(gpu, t, builtin_recipe()));
  CHECK(t.fault(false) == no_fault);
  const std::vector<char> first = t.output();
  t.upload();
  REQUIRE(run_recipe(gpu, t, builtin_recipe()));
  CHECK(t.output() == first);
}

TEST_CASE("a sum of millions of terms takes several launches", "[kernels]") {
  const any_gpu machine;
  cg::context gpu;
  trial t(
      with_beta(layer({1, 1, 2100000}, {1, 1, 1}, {}, cg::dtype::f64, cg::direction::backward_filter), 0.5));
  fill(t, role::x, 1);
  fill(t, role::y, 2);
  fill(t, role::w, 8);
  REQUIRE(run_recipe(gpu, t, builtin_recipe()));
  CHECK(oracle::element(t.output(), cg::dtype::f64, 0) == 4200004);
  if (sim::present()) CHECK(sim::control().calls_to("cuLaunchKernel") == 2);
}

TEST_CASE("no launch of a large convolution does more than a fraction of a second's work") {
  const cg::problem p =
      cg::detail::canonical(layer({64, 256, 128, 128}, {256, 256, 3, 3}, cg::geometry{}.padding(1),
                                  cg::dtype::f32, GENERATE(from_range(directions))));
  constexpr int multiprocessors = 4;
  const auto launches = kernels::launch_planner::plan({cg::detail::kernel_work::convolution, {p}},
                                                      multiprocessors, GENERATE(among::plain, among::all));
  const double products = 64.0 * 256 * 128 * 128 * 256 * 9;
  // A multiprocessor does some 10^11 a second at best, and we allow for a twentieth of that.
  CHECK(products / static_cast<double>(launches.size()) / multiprocessors < 0.25 * 5e9);
}

TEST_CASE("the last rung serves what no engine may, and says what would make it fast") {
  const simulated machine;
  watched_options o;
  o.tuning = cg::autotune();
  cg::cause cause = cg::cause::unsupported_problem;
  std::string remedy = "relax the policy";
  SECTION("for the policy") {
    machine->remove_engines(sim::match{}.tensor_core(false));
    o.policy.allow_tf32 = false;
  }
  SECTION("for memory") {
    machine->inflate_workspace({}, 2 * mib);
    o.policy.workspace_limit = mib;
    cause = cg::cause::out_of_memory;
    remedy = "workspace_limit";
  }
  int asked = 0;
  o.last_resort = [&asked](const cg::problem&, const cg::buffers&, cudaStream_t) { return ++asked < 0; };
  cg::context gpu(o);
  trial t(small_layer(cg::direction::forward, cg::dtype::f32));
  for (int i = 0; i < 3; ++i) CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.rung == "builtin");
  CHECK(asked >= 1);
  CHECK_FALSE(t.info.tuned);
  CHECK(machine->calls_to("cudaEventRecord") == 0);  // so it was not timed
  REQUIRE(o.notices.size() == 1);
  CHECK(o.notices[0].kind == cg::notice_kind::warning);
  CHECK_THAT(o.notices[0].message, ContainsSubstring("slow") && ContainsSubstring(remedy));
  CHECK(o.notices[0].report.value_or(cg::report{}).cause == cause);
}

TEST_CASE("the last rung gives way when memory returns") {
  const simulated machine;
  watched_options o;
  cg::context gpu(o);
  trial t(small_layer());
  machine->inflate_workspace({}, 200 * mib);
  machine->set_free(100 * mib);
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.rung == "builtin");
  machine->set_holders({});
  for (int i = 0; i < 8; ++i) CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.rung == "whole");
  CHECK(o.notices.back().kind == cg::notice_kind::restoration);
}

TEST_CASE("a fault in cuDNN throws and offers the way on, which then leaves cuDNN alone") {
  const std::string fault = GENERATE("no handle", "dropped card", "launches");
  const simulated machine(card(fault == "dropped card" ? "gtx1080" : "h100"));
  if (fault == "no handle") machine->fail("cudnnCreate", CUDNN_STATUS_INTERNAL_ERROR);
  if (fault == "launches") machine->on_launch({sim::match{}});
  if (fault == "dropped card" && cudnnGetVersion() < 91100 && CUDART_VERSION < 13000)
    SKIP("this cuDNN has that card");
  const cg::stream stream;
  watched_options o;
  o.host.stream = stream.get();
  trial t(with_bias_and_relu(small_layer()));
  const cg::report thrown = failure_of<cg::error>([&] {
    cg::context gpu(o);
    t.run(gpu);
  });
  CHECK_THAT(thrown.remedy, ContainsSubstring("finish_without_cudnn"));

  o.policy.finish_without_cudnn = true;
  o.notices.clear();
  cg::context gpu(o);
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.rung == "builtin");
  const cg::report told = o.notices.at(0).report.value_or(cg::report{});
  CHECK(told.cause == thrown.cause);
  CHECK_FALSE(told.facts.devices.empty());
  CHECK((gpu.handle() == nullptr) == (fault != "launches"));

  const std::uint64_t launches = machine->calls_to("cudnnBackendExecute");
  t.upload();
  captured_graph(stream.get(), [&] { cg::run(gpu, t.p, t.buffers()); }).replay();
  CHECK(t.fault() == no_fault);

  trial accumulating(with_beta(small_layer(cg::direction::backward_filter), 1));
  const std::uint64_t plans = machine->calls_to("cudnnBackendFinalize");
  CHECK(accumulating.run(gpu) == no_fault);
  CHECK(machine->calls_to("cudnnBackendFinalize") == plans);
  CHECK(machine->calls_to("cudnnBackendExecute") == launches);
}

TEST_CASE("a plan that works outlives the launches that fail for another problem") {
  const simulated machine;
  cg::options o;
  o.policy.finish_without_cudnn = true;
  cg::context gpu(o);
  machine->inflate_workspace({}, 40 * mib);
  trial sound(small_layer()), failing(small_layer(cg::direction::backward_data));
  CHECK(sound.run(gpu) == no_fault);
  machine->on_launch({sim::match{}.pass(sim::direction::backward_data)});
  CHECK(failing.run(gpu) == no_fault);
  CHECK(gpu.plan(sound.p).rung == "whole");
  gpu.trim();
  const bool has_room = GENERATE(true, false);
  if (!has_room) machine->set_free(10 * mib);
  CHECK(sound.run(gpu) == no_fault);
  CHECK(sound.info.rung == (has_room ? "whole" : "builtin"));
}

TEST_CASE("a refusal that blames the machine for every problem is a fault in cuDNN") {
  const simulated machine;
  const cudnnStatus_t status =
      GENERATE(CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH, CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE,
               CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER);
  machine->fail("cudnnBackendFinalize", status);
  cg::options o;
  trial t(small_layer());
  cg::context strict(o);
  const cg::report thrown = failure_of<cg::error>([&] { t.run(strict); });
  CHECK_THAT(to_string(thrown), ContainsSubstring(cudnnGetErrorString(status)));
  CHECK_THAT(thrown.remedy, ContainsSubstring("finish_without_cudnn"));
  o.policy.finish_without_cudnn = true;
  cg::context lenient(o);
  CHECK(t.run(lenient) == no_fault);
}

TEST_CASE("a lent handle is only asked for its stream once cuDNN is known to be at fault") {
  const simulated machine(card("gtx1080"));
  if (cudnnGetVersion() < 91100 && CUDART_VERSION < 13000) SKIP("this cuDNN has that card");
  cudnnHandle_t raw = nullptr;
  REQUIRE(cudnnCreate(&raw) == CUDNN_STATUS_SUCCESS);
  const cg::detail::handle_owner lent(raw);
  cg::options o;
  o.host.handle = raw;
  o.policy.finish_without_cudnn = true;
  cg::context gpu(o);
  const cg::stream moved_to;
  REQUIRE(cudnnSetStream(raw, moved_to.get()) == CUDNN_STATUS_SUCCESS);
  const std::uint64_t moves = machine->calls_to("cudnnSetStream");
  CHECK(trial(small_layer()).run(gpu) == no_fault);
  CHECK(gpu.handle() == nullptr);
  CHECK(gpu.stream() == moved_to.get());
  CHECK(machine->calls_to("cudnnSetStream") == moves);
}

TEST_CASE("the last rung names the workspace of the fastest plan too") {
  const simulated machine;
  watched_options o;
  cg::problem p = layer({8, 16, 12, 12}, {16, 16, 3, 3}, {}, cg::dtype::f16);
  p.y.type = cg::dtype::f32;
  const std::size_t fastest = cg::context().plan(p).workspace_bytes;
  o.policy.workspace_limit = 0;
  cg::context gpu(o);
  CHECK(trial(p).run(gpu) == no_fault);
  CHECK_THAT(o.notices.at(0).message,
             ContainsSubstring("the fastest plan needs " + cg::detail::format_bytes(fastest)));
}

TEST_CASE("the CPU does the steps whose kernels do not load or launch, and says so once") {
  const simulated machine;
  const char* const call = GENERATE("cuKernelGetFunction", "cuLaunchKernel");
  machine->fail(call, GENERATE(cudaErrorJitCompilerNotFound, cudaErrorMemoryAllocation));
  if (GENERATE(false, true)) machine->inflate_workspace({}, 500 * gib);
  watched_options o;
  o.policy.snapshot = true;
  cg::context gpu(o);
  trial t(with_bias_and_relu(with_beta(small_layer(cg::direction::backward_data), GENERATE(0.0, 1.0))));
  CHECK(t.run(gpu) == no_fault);
  t.upload();
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.uses_host);
  CHECK(std::count_if(o.notices.begin(), o.notices.end(), [](const cg::notice& n) {
          return cg::detail::contains(n.message, "the CPU does");
        }) == 1);
}

TEST_CASE("a bias gradient is right in each type", "[kernels]") {
  const any_gpu machine;
  cg::context gpu;
  const auto sum_of_ones = [&gpu](auto one, cg::layout order) {
    using real = decltype(one);
    const cg::device_buffer dy(std::vector<real>(3 * 5 * 4000, one)), db(5 * sizeof one);
    cg::backward_bias(gpu, {dy.data<real>(), {3, 5, 4000}, order}, {db.data<real>(), {5}});
    CHECK(db.download<real>() == std::vector<real>(5, 12000));
  };
  const cg::layout order = GENERATE(cg::layout::nchw, cg::layout::nhwc);
  sum_of_ones(1.0, order);
  sum_of_ones(1.0F, order);
}

TEST_CASE("making room for a kernel does not lose the scratch memory of a bias gradient") {
  const simulated machine;
  machine->fail("cuKernelGetFunction", cudaErrorMemoryAllocation, sim::nth(1));
  cg::context gpu;
  const cg::device_buffer dy(std::vector<float>(10000, 1)), db(sizeof(float));
  cg::backward_bias(gpu, {dy.data<float>(), {1, 1, 10000}}, {db.data<float>(), {1}});
  CHECK(db.download<float>() == std::vector<float>{10000});
}

TEST_CASE("the simulator finds an access of our kernels that is out of bounds, misaligned or in a race") {
  simulated machine;
  machine.context_is_lost = true;
  const cg::device_buffer memory(std::vector<float>(1024));
  const cg::detail::view all{cg::tensor(cg::dtype::f32, {1, 4, 8, 8}).desc(), {}};
  kernels::launch planned =
      kernels::launch_planner::plan(
          {cg::detail::kernel_work::epilogue, cg::detail::blend_task(&all, all, 2, 0)}, 1, among::all)
          .at(0);
  auto* const x = memory.data<float>();
  cg::buffers at{x, nullptr, x + 512};
  std::string expected;
  SECTION("one item too many") { ++planned.given.items.last, expected = "out-of-bounds"; }
  SECTION("a wide access to a narrow address") { at.x = x + 1, expected = "misaligned"; }
  SECTION("a load of what another thread stores") { at.y = x + 4, expected = "race"; }
  planned.set_addresses(cg::detail::addresses_of(at, {}));
  kernels::loaded_kernel(planned.which).start(planned, nullptr);
  CHECK(cudaDeviceSynchronize() != cudaSuccess);
  CHECK(machine->take_faults().at(0).kind == expected);
}

}  // namespace test
