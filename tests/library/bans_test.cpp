// An engine that gave wrong numbers never comes back. One that failed to launch does.
#include <filesystem>
#include <set>

#include <unistd.h>

#include "library/harness.hpp"

namespace test {
namespace {

cg::problem f32_layer(std::int64_t batch = 8) { return layer({batch, 16, 8, 8}, {16, 16, 3, 3}); }

cg::call_options deterministic() {
  cg::call_options how;
  how.deterministic = true;
  return how;
}

class temporary_cache {
 public:
  temporary_cache() = default;
  temporary_cache(const temporary_cache&) = delete;
  temporary_cache& operator=(const temporary_cache&) = delete;
  ~temporary_cache() { std::filesystem::remove(path_); }

  /// As another process would.
  [[nodiscard]] std::shared_ptr<cg::choice_store> open() const { return cg::cache_file(path_); }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / ("convguard-bans-" + std::to_string(getpid()));
};

/// Makes the deterministic first choice wrong and fast, so that the tuner finds it out.
std::int64_t spoil_first_choice(const cg::problem& p) {
  cg::options o;
  o.policy.deterministic = true;
  const std::int64_t engine = cg::context(o).plan(p).engine;
  sim::control().on_launch({sim::match{}.engine(engine), sim::effect::wrong});
  sim::control().scale_time(sim::match{}.engine(engine), 0.01);
  return engine;
}

/// One program after another, each with a context, siblings, prepared convolutions and graphs.
class random_history {
 public:
  explicit random_history(unsigned seed) : random_(seed) {
    for (const std::int64_t batch : {8, 7}) trials_.emplace_back(f32_layer(batch));
    start_process(true);
  }

  /// An engine that is in use turns wrong, and a sibling or another process verifies it.
  void catch_an_engine() {
    sim::control().clear_rules();
    // A size that has not been verified, in the class of the others.
    trial t(layer({8, 16, 8, 7 - caught_++}, {16, 16, 3, 3}));
    const bool elsewhere = !verifies_ || random_.one_in(3);
    if (elsewhere) start_process(true);
    cg::context watcher = contexts_[0].sibling(stream_.get());
    const std::int64_t engine = cg::convolution(watcher, t.p).plan().engine;
    if (engine >= 0) known_wrong_.insert(engine);
    for (const std::int64_t each : known_wrong_)
      sim::control().on_launch({sim::match{}.engine(each), sim::effect::wrong});
    REQUIRE(t.run(watcher) == no_fault);
    sim::control().take_launches();
    if (elsewhere) start_process(false);
  }

  void step() {
    trial& t = trials_[random_.one_in(2) ? 0 : 1];
    cg::context& gpu = contexts_[random_.one_in(2) ? 0 : 1];
    cg::call_options how;
    if (random_.one_in(2)) how.deterministic = random_.one_in(2);
    if (random_.one_in(2)) how.allow_tf32 = random_.one_in(2);
    if (random_.one_in(2))
      how.workspace = cg::memory_span{lent_.data(), lent_.bytes() >> random_.between(0, 24)};
    switch (random_.between(0, 9)) {
      case 0: return start_process(random_.one_in(2));
      case 1:
        return sim::control().on_launch({sim::match{}, sim::effect::fail, CUDNN_STATUS_NOT_SUPPORTED,
                                         static_cast<int>(random_.between(1, 6))});
      case 2: contexts_[1] = contexts_[0].sibling(stream_.get()); return;
      case 3:
        captured_graph(stream_.get(), [&] { cg::run_with(gpu, how, t.p, t.buffers()); }).replay();
        break;
      case 4: prepared_.emplace(gpu, how, t.p); [[fallthrough]];
      case 5:
      case 6:
        if (!prepared_) return;
        prepared_->resize(t.p.x.shape);
        (*prepared_)(how, t.buffers());
        break;
      default: cg::run_with(gpu, how, t.p, t.buffers());
    }
    REQUIRE(t.fault() == no_fault);
    t.upload();
    for (const sim::convolution& launch : sim::control().take_launches())
      REQUIRE(known_wrong_.count(launch.engine) == 0);
  }

 private:
  cg::options options() {
    cg::options o = on_stream(stream_);
    o.cache = file_.open();
    o.cache_capacity = random_.one_in(2) ? 1 : 16;
    o.policy.finish_without_cudnn = true;
    o.policy.verify = verifies_;
    if (random_.one_in(3)) o.policy.workspace_limit = std::size_t{1} << random_.between(0, 20);
    if (!verifies_ && random_.one_in(4)) o.tuning = cg::autotune(std::chrono::milliseconds(20));
    return o;
  }

  void start_process(bool verifies) {
    verifies_ = verifies;
    prepared_.reset();
    contexts_.clear();
    contexts_.emplace_back(options());
    contexts_.push_back(contexts_[0].sibling(stream_.get()));
  }

  problem_source random_;
  const temporary_cache file_;
  const cg::stream stream_;
  const cg::device_buffer lent_{16 * mib};
  std::vector<trial> trials_;
  std::vector<cg::context> contexts_;
  std::optional<cg::convolution> prepared_;
  std::set<std::int64_t> known_wrong_;
  std::int64_t caught_ = 0;
  bool verifies_ = false;
};

}  // namespace

TEST_CASE("a ban retires the plans that use the engine, under every policy and in every sibling") {
  const simulated machine;
  trial t(f32_layer());
  const std::int64_t wrong = spoil_first_choice(t.p);
  cg::options o;
  o.tuning = cg::autotune();
  cg::context gpu(o);
  cg::context sibling = gpu.sibling(nullptr);
  cg::convolution prepared(sibling, deterministic(), t.p);
  REQUIRE(prepared(deterministic(), t.buffers()).engine == wrong);
  REQUIRE(cg::run_with(gpu, deterministic(), t.p, t.buffers()).engine == wrong);

  CHECK(t.run(gpu) == no_fault);
  if (GENERATE(false, true)) {
    // Not even a call that no other engine serves brings it back.
    machine->inflate_workspace({}, mib);
    CHECK(cg::run_with(gpu, {std::nullopt, cg::memory_span{}}, t.p, t.buffers()).rung == "builtin");
  }
  CHECK(prepared(deterministic(), t.buffers()).engine != wrong);
  CHECK(cg::run_with(gpu, deterministic(), t.p, t.buffers()).engine != wrong);
  CHECK(cg::run_with(sibling, deterministic(), t.p, t.buffers()).engine != wrong);
  CHECK(t.fault() == no_fault);
}

TEST_CASE("a later process knows of a wrong engine, whatever its policy, and even if the call failed") {
  const simulated machine;
  const temporary_cache file;
  trial t(f32_layer());
  const std::int64_t wrong = spoil_first_choice(t.p);
  cg::options o;
  o.cache = file.open();
  o.policy.verify = o.policy.deterministic = true;
  {
    cg::context gpu(o);
    const bool call_fails = GENERATE(false, true);
    if (call_fails) machine->fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::from(2));
    CHECK(static_cast<bool>(cg::try_call([&] { cg::run(gpu, t.p, t.buffers()); })) != call_fails);
    machine->clear_rules();
  }
  cg::options later;
  later.cache = file.open();
  later.policy.allow_reduced_precision_sums = true;
  later.policy.workspace_limit = gib;
  cg::context gpu(later);
  CHECK(cg::run_with(gpu, deterministic(), with_beta(t.p, 1), t.buffers()).engine != wrong);
}

TEST_CASE("an engine that failed to launch is tried again, ever more rarely") {
  const simulated machine(card("h100", false));
  cg::context gpu;
  const cg::problem p = f32_layer();
  const std::int64_t best = gpu.plan(p).engine;
  const bool keeps_failing = GENERATE(false, true);
  machine->on_launch({sim::match{}.engine(best), sim::effect::fail, CUDNN_STATUS_EXECUTION_FAILED,
                      keeps_failing ? std::nullopt : std::optional(1)});
  blank_tensors tensors(p);
  CHECK(tensors.run(gpu).engine != best);
  for (int call = 0; call < 1000; ++call) tensors.run(gpu);
  CHECK((tensors.run(gpu).engine == best) != keeps_failing);
  CHECK(gpu.counters().recoveries <= (keeps_failing ? 7 : 1));
  CHECK(gpu.counters().recoveries >= (keeps_failing ? 3 : 1));
}

TEST_CASE("in random histories, no engine that is known to be wrong is launched", "[faults]") {
  const simulated machine;
  const unsigned seed = GENERATE(range(1U, 9U));
  INFO("seed " << seed);
  random_history history(seed);
  for (int caught = 0; caught < 3; ++caught) {
    for (int i = 0; i < 30; ++i) history.step();
    history.catch_an_engine();
  }
  for (int i = 0; i < 30; ++i) history.step();
}

TEST_CASE("a cache file that is open already brings the bans that others add") {
  const simulated machine;
  const temporary_cache file;
  trial t(f32_layer());
  cg::options early, verifying;
  early.cache = file.open();
  cg::context first(early);
  REQUIRE(t.run(first) == no_fault);
  machine->on_launch({sim::match{}.engine(t.info.engine), sim::effect::wrong});
  verifying.cache = file.open();
  verifying.policy.verify = true;
  for (const cg::options& o : {verifying, early}) {
    cg::context gpu(o);
    CHECK(t.run(gpu) == no_fault);
  }
}

}  // namespace test
