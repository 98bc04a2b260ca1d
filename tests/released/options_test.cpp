// What options, callbacks and environment variables do.
// CMakeLists.txt says what may change here.
#include <convguard/autotune.hpp>
#include <convguard/cache_file.hpp>

#include "support.hpp"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>

namespace {

struct scoped_variable {
  scoped_variable(const char* variable, const string& value) : name(variable) {
    setenv(name, value.c_str(), 1);
  }
  ~scoped_variable() { unsetenv(name); }
  const char* name;
};

struct scratch_file {
  explicit scratch_file(const string& text) { std::ofstream(path) << text; }
  ~scratch_file() { std::remove(path.c_str()); }
  string path = "released-" + std::to_string(getpid()) + ".tmp";
};

struct counting_allocator : cg::allocator {
  void* allocate(size_t bytes, cudaStream_t /*stream*/) override {
    void* data = nullptr;
    if (refuses || cudaMalloc(&data, bytes) != cudaSuccess) return nullptr;
    held += bytes;
    return data;
  }
  void deallocate(void* data, size_t bytes, cudaStream_t /*stream*/) noexcept override {
    held -= bytes;
    cudaFree(data);
  }
  bool refuses = false;
  size_t held = 0;
};

/// Half precision with the channels first, which tensor cores need a workspace to rearrange.
cg::problem hungry_problem() {
  const cg::dtype f16 = cg::dtype::f16;
  return cg::problem::forward({f16, {32, 64, 58, 58}}, {f16, {128, 64, 3, 3}}, {f16, {32, 128, 56, 56}});
}

string rule_against(int64_t engine) { return "direction=forward engine=" + std::to_string(engine) + "\n"; }

}  // namespace

TEST_CASE("options that are wrong, and resources that are lent") {
  cg::options o;
  o.cache_capacity = 0;
  CHECK(thrown<cg::usage_error>([&] { return cg::context(o); }).cause == cg::cause::invalid_usage);

  const cg::stream side;
  const cg::handle lent;
  const cg::device_buffer workspace(4096);
  o = {0, {side.get(), lent.get(), cg::memory_span{workspace.data(), workspace.bytes()}}};
  cg::context gpu(o);
  CHECK((gpu.stream() == side.get() && gpu.handle() == lent.get()));
  CHECK(cg::convolution(gpu, hungry_problem()).plan().workspace_bytes <= 4096);
}

TEST_CASE("the host's allocator, hooks and observer") {
  static_assert(std::has_virtual_destructor_v<cg::allocator> && std::is_abstract_v<cg::allocator>);
  if (cg::context().plan(hungry_problem()).workspace_bytes == 0) SKIP("this card needs no workspace");
  const auto allocator = std::make_shared<counting_allocator>();
  size_t wanted = 0;
  std::vector<cg::notice> heard;
  cg::options o;
  o.allocator = allocator;
  o.reclaim_hooks.emplace_back([&](size_t bytes) { wanted = std::max(wanted, bytes); });
  o.observer = [&](const cg::notice& n) {
    if (n.kind == cg::notice_kind::recovery) heard.push_back(n);
  };
  SECTION("it gives") {
    cg::context gpu(o);
    const cg::convolution conv(gpu, hungry_problem());
    CHECK(allocator->held >= conv.plan().workspace_bytes);
    CHECK((gpu.memory().held_bytes > 0 && gpu.memory().peak_bytes >= gpu.memory().held_bytes));
  }
  SECTION("it refuses") {
    allocator->refuses = true;
    cg::context gpu(o);
    CHECK(cg::convolution(gpu, hungry_problem(), "conv1").plan().workspace_bytes == 0);
    CHECK((wanted > 0 && gpu.counters().recoveries == 1));
    REQUIRE(heard.size() == 1);
    CHECK((heard[0].label == "conv1" && heard[0].problem == hungry_problem() && !heard[0].attempts.empty()));
  }
  CHECK(allocator->held == 0);
}

TEST_CASE("errata bar an engine") {
  const layer t;
  const int64_t usual = cg::context().plan(t.p).engine;
  const scratch_file rules(rule_against(usual));
  cg::options o;
  SECTION("as text") { CHECK(&o.errata.add(rule_against(usual)) == &o.errata); }
  SECTION("from a file") { CHECK(&o.errata.add_file(rules.path) == &o.errata); }
  o.errata.add(
      "direction=backward-filter engine=47 fused=no cudnn=9.8-9.14.1 sm=90 type=f16 spatial=2 "
      "input=8x16x8x8 filter=8x16x3x3 # a comment",
      "source");
  CHECK(cg::context(o).plan(t.p).engine != usual);
  CHECK_THROWS_AS(o.errata.add("nonsense"), cg::usage_error);
  CHECK_THROWS_AS(o.errata.add_file("no such file"), cg::usage_error);
  const scoped_variable variable("CONVGUARD_ERRATA", rules.path);
  CHECK(cg::context().plan(t.p).engine != usual);
}

TEST_CASE("the last resort serves when no engine may") {
  const layer t;
  cg::options o;
  for (const string way : {"forward", "backward-data", "backward-filter"}) {
    for (int engine = 0; engine < 200; ++engine)
      o.errata.add("direction=" + way + " engine=" + std::to_string(engine));
  }
  cg::context without(o);
  CHECK(cg::run(without, t.p, t.at).engine == -1);
  o.last_resort = [&](const cg::problem& p, const cg::buffers& /*at*/, cudaStream_t stream) {
    return p == t.p && stream == nullptr;
  };
  cg::context gpu(o);
  CHECK(cg::run(gpu, t.p, t.at).rung == "last-resort");
}

TEST_CASE("tuning and the cache file") {
  const layer t;
  const scratch_file file("");
  cg::options o;
  o.tuning = cg::autotune(std::chrono::milliseconds(500));
  o.cache = cg::cache_file(file.path);
  cg::context first(o);
  CHECK(cg::run(first, t.p, t.at).tuned);
  CHECK(holds(t.output, {12, 23}));
  o.tuning = cg::autotune();
  o.cache = cg::cache_file(file.path);
  cg::context second(o);
  CHECK(cg::run(second, t.p, t.at).cached);
  CHECK_THROWS_AS(cg::autotune(std::chrono::milliseconds(0)), cg::usage_error);
  CHECK_THROWS_AS(cg::cache_file(""), cg::usage_error);
}

TEST_CASE("environment variables override the options") {
  const auto memory_with = [](const char* name, const char* value) {
    const scoped_variable variable(name, value);
    cg::options o;
    o.memory.cap_bytes = 32 << 20;
    return cg::context(o).memory();
  };
  CHECK(memory_with("CONVGUARD_MEMORY_CAP", "").cap_bytes == 32 << 20);
  CHECK(memory_with("CONVGUARD_MEMORY_CAP", "64MiB").cap_bytes == 64 << 20);
  const size_t half = memory_with("CONVGUARD_MEMORY_CAP", "0.5").cap_bytes;
  CHECK(memory_with("CONVGUARD_MEMORY_CAP", "50%").cap_bytes == half);
  CHECK(memory_with("CONVGUARD_MEMORY_CAP", "none").cap_bytes > half);
  CHECK(memory_with("CONVGUARD_GROWTH", "on-demand").reserved_bytes == 0);
  CHECK(memory_with("CONVGUARD_GROWTH", "reserve").reserved_bytes > 0);
  CHECK_NOTHROW(memory_with("CONVGUARD_WORKSPACE_LIMIT", "none"));
  CHECK_NOTHROW(memory_with("CONVGUARD_VERIFY", "0"));
  for (const char* name : {"CONVGUARD_GROWTH", "CONVGUARD_MEMORY_CAP", "CONVGUARD_WORKSPACE_LIMIT",
                           "CONVGUARD_VERIFY", "CONVGUARD_ERRATA"}) {
    INFO(name);
    CHECK(thrown<cg::usage_error>([&] { memory_with(name, "nonsense"); }).cause == cg::cause::invalid_usage);
  }

  const scoped_variable limit("CONVGUARD_WORKSPACE_LIMIT", "1KiB"), verify("CONVGUARD_VERIFY", "1");
  const layer t;
  cg::context gpu;
  CHECK(gpu.plan(hungry_problem()).workspace_bytes <= 1024);
  cg::run(gpu, t.p, t.at);
  CHECK(holds(t.output, {12, 23}));
}
