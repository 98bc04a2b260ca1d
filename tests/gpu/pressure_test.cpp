// A card that is really full, by our own hand or another process's.
#include <catch2/catch_test_macros.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <thread>

#include "gpu/ballast.hpp"
#include "gpu/trial.hpp"

namespace card {
namespace {

/// It starts no CUDA context.
void require_leave_to_fill() {
  if (!sim::present() && std::getenv("CONVGUARD_TEST_FILL_GPU") == nullptr)
    SKIP("this fills the GPU, so it runs only under ./run gpu or with CONVGUARD_TEST_FILL_GPU=1");
  if (cg::detail::is_integrated(0)) SKIP("this GPU's memory is the host's");
}

/// A second process that holds all but `left_mib`.
class neighbour {
 public:
  explicit neighbour(std::size_t left_mib) : output_(start(left_mib), pclose) {
    std::size_t bytes = 0;
    REQUIRE(output_ != nullptr);
    REQUIRE(std::fscanf(output_.get(), "%u %zu", &pid_, &bytes) == 2);
    REQUIRE(bytes > 0);
    if (!sim::present()) return;
    // Each simulated process has a card of its own, so ours has to be told.
    sim::control().set_holders(
        {{pid_, "hold_memory", sim::control().status().devices[0].free_bytes - left_mib * mib}});
  }

  void leave() {
    output_.reset();
    if (sim::present()) return sim::control().set_holders({});
    std::this_thread::sleep_for(std::chrono::milliseconds(500));  // the driver may lag behind the exit
  }

  /// In a container NVML gives no pids, or the host's. The report must then not blame anybody.
  void check_blame(const cg::outcome& result) const {
    REQUIRE_FALSE(result.ok());
    const cg::report& r = result.report();
    INFO(to_string(r));
    const auto& holders = r.facts.devices.at(0).holders;
    if (std::any_of(holders.begin(), holders.end(), [&](const auto& holder) { return holder.pid == pid_; })) {
      CHECK(r.cause == cg::cause::memory_held_by_others);
      CHECK(r.remedy.find(std::to_string(pid_)) != std::string::npos);
    } else {
      WARN("NVML does not show the other process by its pid");
      CHECK((r.cause == cg::cause::out_of_memory || r.cause == cg::cause::memory_held_by_others));
    }
  }

 private:
  /// hold_memory lies beside this program, wherever the two have been carried.
  static FILE* start(std::size_t left_mib) {
    setenv("HOLD_MEMORY",
           std::filesystem::read_symlink("/proc/self/exe").replace_filename("hold_memory").c_str(), 1);
    return popen(("exec \"$HOLD_MEMORY\" " + std::to_string(left_mib)).c_str(), "r");
  }

  std::unique_ptr<FILE, int (*)(FILE*)> output_;
  unsigned pid_ = 0;
};

/// Under the default headroom, so that no workspace is granted, yet enough for cuDNN to load kernels.
constexpr std::size_t little_mib = 128;

/// The smallest of some layers whose best plan on this card needs a workspace of several MiB.
cg::problem hungry_layer(const cg::context& gpu) {
  for (const std::int64_t channels : {8, 16, 32, 64}) {
    for (const cg::dtype type : {cg::dtype::f16, cg::dtype::f32}) {
      const cg::problem p = layer(type, cg::layout::nchw, {16, channels, 112, 112}, channels);
      if (gpu.plan(p).workspace_bytes > 5 * mib) return p;
    }
  }
  throw std::runtime_error("none of the layers needs a workspace on this card");
}

TEST_CASE("a full card costs the best plan, and only while it is full", "[own_pressure]") {
  require_leave_to_fill();
  cg::context gpu;
  const cg::problem p = hungry_layer(gpu);
  const std::size_t wanted = gpu.plan(p).workspace_bytes;
  trial data(p);
  {
    const ballast held(little_mib * mib);
    CHECK(cg::run(gpu, p, data.at()).workspace_bytes < wanted);
    data.check();
    CHECK(gpu.counters().recoveries == 1);
  }
  data.refill();
  CHECK(cg::run(gpu, p, data.at()).workspace_bytes == wanted);
  data.check();
  CHECK(gpu.counters().restorations == 1);
}

TEST_CASE("with nothing free, a convolution finishes or blames memory", "[own_pressure]") {
  require_leave_to_fill();
  cg::options settings;
  settings.memory.headroom_bytes = 0;
  cg::context gpu(settings);
  // Kernels that the case above has not loaded.
  cg::problem p = layer(cg::dtype::f32, cg::layout::nchw, {8, 32, 28, 28}, 32);
  p.direction = cg::direction::backward_data;
  trial data(p);
  std::optional<ballast> held(0);
  if (const cg::outcome done = cg::try_call([&] { cg::run(gpu, p, data.at()); }); !done) {
    const cg::cause why = done.report().cause;
    WARN(to_string(done.report()));
    CHECK((why == cg::cause::memory_held_by_self || why == cg::cause::out_of_memory));
    held.reset();
    cg::run(gpu, p, data.at());
  }
  CHECK(cudaPeekAtLastError() == cudaSuccess);
  data.check();
}

TEST_CASE("a convolution goes ahead beside a process that holds the card", "[other_process]") {
  require_leave_to_fill();
  cg::context gpu;
  const cg::problem p = hungry_layer(gpu);
  trial data(p);
  neighbour other(little_mib);
  cg::run(gpu, p, data.at());
  CHECK(gpu.counters().recoveries == 1);
  data.check();

  const auto take_much = [] { const cg::device_buffer much(4 * little_mib * mib); };
  other.check_blame(cg::try_call(take_much));
  other.leave();
  CHECK_NOTHROW(take_much());
}

TEST_CASE("a start on a full card names the holder, and succeeds once that has left", "[cold_start]") {
  require_leave_to_fill();
  neighbour other(8);
  other.check_blame(cg::try_call([] { const cg::context gpu; }));

  cg::options settings;
  settings.reclaim_hooks.emplace_back([&](std::size_t) { other.leave(); });
  cg::context gpu(settings);
  CHECK(gpu.counters().handle_retries > 0);
  const cg::problem p = layer(cg::dtype::f32, cg::layout::nchw, {2, 8, 8, 8}, 8);
  trial data(p);
  cg::run(gpu, p, data.at());
  data.check();
}

}  // namespace
}  // namespace card
