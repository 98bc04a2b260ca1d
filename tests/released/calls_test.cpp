// Contexts, one-line calls, prepared convolutions and the planner.
// CMakeLists.txt says what may change here.
#include "support.hpp"

#include <string_view>

TEST_CASE("one-line calls with their default arguments") {
  cg::context gpu;
  const layer t;
  SECTION("forward") {
    cg::forward(gpu, t.x, t.w, t.y);
    CHECK(holds(t.output, {12, 23}));
  }
  SECTION("backward data") {
    cg::backward_data(gpu, t.y, t.w, t.x);
    CHECK(holds(t.input, {10, 21, 2}));
  }
  SECTION("transposed") {
    cg::transposed(gpu, t.y, t.w, t.x);
    CHECK(holds(t.input, {10, 21, 2}));
  }
  SECTION("backward filter") {
    cg::backward_filter(gpu, t.x, t.y, t.w);
    CHECK(holds(t.filter, {5, 8}));
  }
  SECTION("backward bias") {
    const cg::device_buffer db(floats{9});
    cg::backward_bias(gpu, t.y, {db.data<float>(), {1}});
    CHECK(holds(db, {3}));
    cg::backward_bias(gpu, t.y, {db.data<float>(), {1}}, cg::epilogue{}.alpha(2).beta(1), "label");
    CHECK(holds(db, {9}));
  }
  SECTION("run") {
    const cg::plan_info served = cg::run(gpu, t.p, t.at);
    CHECK(holds(t.output, {12, 23}));
    CHECK((served.rung == "whole" && served.engine >= 0 && served.slices == 1));
    CHECK(gpu.counters().convolutions == 1);
  }
}

TEST_CASE("one-line calls with every argument") {
  cg::context gpu;
  const layer t;
  const cg::device_buffer b(floats{-80}), z(floats{1, 2});
  const cg::epilogue e = cg::epilogue{}
                             .alpha(2)
                             .beta(3)
                             .bias({b.data<float>(), {1}})
                             .residual({z.data<float>(), {1, 1, 1, 2}}, 20)
                             .relu();
  cg::forward(gpu, t.x, t.w, t.y, cg::geometry{}.flip_filter(), e, "label");
  CHECK(holds(t.output, {0, 30}));

  const auto check_refused = [](auto call) {
    const cg::report r = thrown<cg::invalid_problem>(call);
    CHECK((r.cause == cg::cause::invalid_problem && r.label == "conv1" && r.problem && !r.output_touched));
    CHECK((!r.message.empty() && !r.remedy.empty()));
  };
  const cg::geometry wrong = cg::geometry{}.stride(0);
  const std::string_view label = "conv1";
  check_refused([&] { cg::forward(gpu, t.x, t.w, t.y, wrong, {}, label); });
  check_refused([&] { cg::backward_data(gpu, t.x, t.w, t.y, wrong, {}, label); });
  check_refused([&] { cg::backward_filter(gpu, t.x, t.w, t.y, wrong, {}, label); });
  check_refused([&] { cg::transposed(gpu, t.x, t.w, t.y, wrong, {}, label); });
  CHECK(thrown<cg::invalid_problem>([&] { cg::run(gpu, t.p, {}, "conv2"); }).label == "conv2");
  CHECK_THROWS_AS(cg::forward(gpu, t.x, t.w, {t.output.data<const float>(), {1, 1, 1, 2}}),
                  cg::invalid_problem);
  CHECK(holds(t.output, {0, 30}));
}

TEST_CASE("prepared convolutions") {
  static_assert(move_only<cg::convolution>);
  cg::context gpu;
  const layer t;
  cg::convolution adding(gpu, cg::problem::forward(t.x, t.w, t.y, {}, cg::epilogue{}.beta(1)));
  adding(t.at);
  adding(t.input.data(), t.filter.data(), t.output.data());
  adding(t.input.data<float>(), t.filter.data<float>(), t.output.data<float>());
  CHECK(holds(t.output, {37, 71}));

  const cg::device_buffer b(floats{100}), z(floats{1, 2});
  const cg::problem p = cg::problem::forward(
      t.x, t.w, t.y, {},
      cg::epilogue{}.bias({b.data<float>(), {1}}).residual({z.data<float>(), {1, 1, 1, 2}}));
  cg::convolution full(gpu, p, "conv1");
  CHECK((full.problem() == p && full.plan().engine >= 0));
  full(t.input.data(), t.filter.data(), t.output.data(), b.data(), z.data());
  CHECK(holds(t.output, {113, 125}));
  const cg::report r = thrown<cg::invalid_problem>([&] {
    full(t.input.data<double>(), t.filter.data<double>(), t.output.data<double>(), b.data(), z.data());
  });
  CHECK(r.label == "conv1");
}

TEST_CASE("contexts and their siblings") {
  static_assert(move_only<cg::context> && only_explicitly<cg::context, cg::options>);
  const layer t;
  const cg::stream side;
  const cg::handle lent;
  cg::context gpu;
  const cg::context& view = gpu;
  CHECK((view.device() == 0 && view.stream() == nullptr && view.handle() != nullptr));
  const size_t needed = view.plan(t.p).workspace_bytes;
  CHECK(view.largest_workspace({t.p, t.p}) == needed);
  CHECK(view.largest_workspace(t.p, 1, 2) >= needed);
  CHECK_THROWS_AS(view.largest_workspace(t.p, 2, 1), cg::invalid_problem);
  CHECK((view.memory().held_bytes == 0 && view.counters().convolutions == 0));
  const size_t freed = gpu.trim();
  CHECK(freed == 0);

  cg::context other = view.sibling(side.get());
  CHECK((other.stream() == side.get() && other.handle() != view.handle()));
  cg::forward(other, t.x, t.w, t.y);
  other.synchronize();
  CHECK(holds(t.output, {12, 23}));
  CHECK(view.sibling(cg::host_resources{side.get(), lent.get()}).handle() == lent.get());
}

TEST_CASE("planning for a card that is not there") {
  static_assert(only_explicitly<cg::planner, std::string_view>);
  CHECK(thrown<cg::usage_error>([] { return cg::planner("{}"); }).cause == cg::cause::invalid_usage);
  if (CUDNN_VERSION < 90800) SKIP("this cuDNN reads no device descriptions");
  const char* const t4 = R"({
    "deviceVer": 750, "multiProcessorCount": 40, "warpSize": 32, "maxSharedMemoryPerBlock": 49152,
    "maxSharedMemoryPerBlockOptin": 65536, "oversizedSharedMemoryPerBlock": 0,
    "reservedSharedMemoryPerBlock": 0, "maxRegistersPerSM": 65536, "maxCtasPerSM": 16,
    "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 1024, "regsPerBlock": 65536,
    "totalGlobalMem": 15835660288, "smClockRateKHz": 1590000, "l2CacheSize": 4194304,
    "maxBlockSize": [1024, 1024, 64], "memClockRateKHz": 5001000, "memoryBusWidth": 256,
    "maxGridSize": [2147483647, 65535, 65535], "supportCoopLaunch": 1, "pciDeviceId": 0, "isTccDriver": 0,
    "cudaDeviceId": 0, "driverVer": 13000, "deviceName": "Tesla T4"})";
  const cg::dtype f32 = cg::dtype::f32;
  const cg::problem p =
      cg::problem::forward({f32, {8, 64, 30, 30}}, {f32, {64, 64, 3, 3}}, {f32, {8, 64, 28, 28}});
  const cg::planner card(t4);
  CHECK(card.plan(p).engine >= 0);
  CHECK_THROWS_AS(card.plan({}), cg::invalid_problem);
  cg::options o;
  o.policy.workspace_limit = 0;
  CHECK(cg::planner(t4, o).plan(p).workspace_bytes == 0);
}
