// What the observer, the counters, the log and a profiler get to see.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include <nlohmann/json.hpp>

#include <convguard/core/report_text.hpp>
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <convguard/nvtx.hpp>
#endif

#include "library/harness.hpp"

using namespace test;

namespace {

class log_file {
 public:
  log_file() = default;
  log_file(const log_file&) = delete;
  log_file& operator=(const log_file&) = delete;
  ~log_file() { std::remove(path.c_str()); }

  [[nodiscard]] std::vector<nlohmann::json> events() const {
    std::vector<nlohmann::json> all;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) all.push_back(nlohmann::json::parse(line));
    return all;
  }

  const std::string path =
      std::filesystem::temp_directory_path() / ("convguard-log-" + std::to_string(getpid()));

 private:
  environment_variable variable_{"CONVGUARD_LOG", path.c_str()};
};

}  // namespace

TEST_CASE("the observer hears of each plan once, with why it is slow") {
  const simulated machine;
  watched_options o;
  cg::context gpu(o);
  trial t(small_layer());
  for (int i = 0; i < 3; ++i) cg::run(gpu, t.p, t.buffers(), "first");
  REQUIRE(o.plans.size() == 1);
  const cg::plan_info best = o.plans[0].plan.value();
  CHECK((o.plans[0].label == "first" && o.plans[0].problem == t.p && best.why_slow.empty()));
  CHECK(best.engine == gpu.plan(t.p).engine);

  machine->on_launch({sim::match{}.engine(best.engine)});
  CHECK(t.run(gpu) == no_fault);
  CHECK(o.plans.size() == 1);
  REQUIRE(o.notices.size() == 1);
  CHECK_THAT(o.notices[0].plan.value().why_slow, ContainsSubstring("failed to launch"));
  CHECK_THAT(o.notices[0].message, ContainsSubstring(t.info.why_slow));

  cg::context twin = gpu.sibling(nullptr);
  CHECK(cg::convolution(twin, t.p).plan().why_slow == t.info.why_slow);
  CHECK(o.plans.size() == 2);
  const auto json = nlohmann::json::parse(to_json(o.notices[0]));
  CHECK((json["kind"] == "recovery" && json["plan"]["engine"] == t.info.engine && json["report"].is_null()));
  CHECK(nlohmann::json::parse(to_json(t.info))["why_slow"] == t.info.why_slow);
}

TEST_CASE("errata and the last rung are named as reasons for a slow plan") {
  const simulated machine(card("h100", false));
  cg::options o;
  o.errata.add("direction=forward engine=" + std::to_string(cg::context().plan(resnet_layer()).engine));
  CHECK_THAT(cg::context(o).plan(resnet_layer()).why_slow, ContainsSubstring("errata"));
  machine->inflate_workspace(sim::match{}, gib);
  o.policy.workspace_limit = 0;
  CHECK_THAT(cg::context(o).plan(small_layer()).why_slow, ContainsSubstring("convguard's own"));
}

TEST_CASE("counters sum over siblings, those that are gone too") {
  const any_gpu machine;
  cg::context gpu;
  trial t(small_layer());
  cg::run(gpu, t.p, t.buffers());
  gpu.synchronize();
  std::thread([&] {
    cg::context twin = gpu.sibling(nullptr);
    for (int i = 0; i < 2; ++i) cg::run(twin, t.p, t.buffers());
    twin.synchronize();
  }).join();
  CHECK(gpu.counters().convolutions == 1);
  const auto sums = nlohmann::json::parse(to_json(gpu.total_counters()));
  CHECK((sums["convolutions"] == 3 && sums["plans_built"] == 2 && sums["slow_plans"] == 0));
}

TEST_CASE("the log has plans, errors and at the end the counters, beside the observer") {
  const any_gpu machine;
  const log_file log;
  watched_options o;
  o.policy.workspace_limit = 64 * mib;
  o.policy.allow_tf32 = false;
  {
    cg::context gpu(o);
    trial t(small_layer());
    for (int i = 0; i < 2; ++i) cg::run(gpu, t.p, t.buffers(), "a \"quoted\"\nlabel");
    t.p.y.shape[2] += 1;
    failure_of<cg::invalid_problem>([&] { cg::run(gpu, t.p, t.buffers()); });
  }
  const auto events = log.events();
  REQUIRE(events.size() == 3);
  CHECK((events[0]["kind"] == "plan" && events[0]["pid"] == getpid() && o.plans.size() == 1));
  CHECK((events[0]["policy"]["workspace_limit"] == 64 * mib && events[0]["policy"]["allow_tf32"] == false));
  CHECK((events[1]["kind"] == "error" && events[1]["cause"] == "invalid-problem"));
  CHECK((events[2]["kind"] == "counters" && events[2]["counters"]["convolutions"] == 2));
}

TEST_CASE("an error is logged with the policy and the limit that its call brought") {
  const any_gpu machine;
  const log_file log;
  cg::context gpu;
  trial t(small_layer());
  t.p.y.shape[2] += 1;
  const cg::device_buffer scratch(mib);
  cg::call_options how;
  how.workspace = cg::memory_span{scratch.data(), scratch.bytes()};
  how.deterministic = true;
  failure_of<cg::invalid_problem>([&] { cg::run_with(gpu, how, t.p, t.buffers()); });
  failure_of<cg::invalid_problem>([&] { cg::run(gpu, t.p, t.buffers()); });
  const auto events = log.events();
  REQUIRE(events.size() == 2);
  CHECK((events[0]["policy"]["workspace_limit"] == mib && events[0]["policy"]["deterministic"] == true));
  CHECK((events[1]["policy"]["workspace_limit"] != mib && events[1]["policy"]["deterministic"] == false));
}

TEST_CASE("an error is logged with the options that its call began with, whatever a callback does to them") {
  simulated machine;
  machine.context_is_lost = true;
  const log_file log;
  cg::call_options how;
  how.deterministic = true;
  cg::options o;
  o.reclaim_hooks.emplace_back([&](const auto& /*unused*/) {
    how = {};
    machine->raise_sticky(cudaErrorIllegalAddress);
  });
  cg::context gpu(o);
  trial t(small_layer());
  machine->fail("cudnnBackendExecute", CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, sim::nth(1));
  failure_of<cg::error>([&] { cg::run_with(gpu, how, t.p, t.buffers()); });
  REQUIRE_FALSE(how.deterministic);
  const nlohmann::json last = log.events().back();
  CHECK((last["kind"] == "error" && last["policy"]["deterministic"] == true));
}

TEST_CASE("a failure to start is logged, after a line that a killed writer left unfinished") {
  const simulated machine;
  const log_file log;
  std::ofstream(log.path) << R"({"kind":"unfinished"})";
  machine->fail("cudnnCreate", CUDNN_STATUS_INTERNAL_ERROR);
  const watched_options o;
  failure_of<cg::error>([&] { const cg::context gpu(o); });
  REQUIRE(log.events().size() == 2);
  CHECK(log.events()[1]["kind"] == "error");
}

#if __has_include(<nvtx3/nvToolsExt.h>)
TEST_CASE("each convolution is one NVTX range, one that throws too") {
  const any_gpu machine;
  static std::string marks;
  // As a profiler does when it attaches.
  NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxRangePushA_impl_fnptr = [](const char* name) {
    return (marks += '<') += name, 0;
  };
  NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxRangePop_impl_fnptr = [] { return marks += '>', 0; };
  cg::options o;
  o.tracer = cg::nvtx_ranges();
  cg::context gpu(o);
  const trial t(small_layer());
  cg::run(gpu, t.p, t.buffers(), std::string_view("stem and more", 4));
  cg::run(gpu, t.p, t.buffers());
  gpu.synchronize();
  failure_of<cg::invalid_problem>([&] { cg::run(gpu, t.p, {}, "head"); });
  CHECK(marks == "<stem><forward><head>");
}
#endif
