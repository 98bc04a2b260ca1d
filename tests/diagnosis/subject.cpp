// A program on the library that gets itself into the trouble named by its argument, on the simulator.
// It prints the report as `convguard run --json` would, after the text of the exception.
#include <sys/wait.h>
#include <unistd.h>

#include <convguard_sim/control.hpp>

#include <cstdio>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

#include <convguard/convguard.hpp>
#include <convguard/detail/report/explain.hpp>

namespace {

namespace cg = convguard;

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

float* device_floats(std::size_t count) {
  void* address = nullptr;
  require(cudaMalloc(&address, count * sizeof(float)) == cudaSuccess, "cudaMalloc");
  require(cudaMemset(address, 0, count * sizeof(float)) == cudaSuccess, "cudaMemset");
  return static_cast<float*>(address);
}

struct layer {
  cg::tensor x{device_floats(1024), {2, 8, 8, 8}};
  cg::tensor w{device_floats(576), {8, 8, 3, 3}};
  cg::tensor y{device_floats(1024), {2, 8, 8, 8}};

  void run(cg::context& gpu) const { cg::forward(gpu, x, w, y, cg::geometry{}.padding(1)); }
};

cg::options watched() {
  cg::options options;
  options.retry.first_delay = std::chrono::milliseconds(1);
  options.observer = [](const cg::notice& news) {
    if (news.kind != cg::notice_kind::plan) std::printf("notice: %s\n", news.message.c_str());
  };
  return options;
}

void convolve(const cg::options& options = watched()) {
  cg::context gpu(options);
  layer().run(gpu);
  gpu.synchronize();
}

/// Does what a framework's pool does: takes all but a little.
void* hoard() {
  std::size_t free_bytes = 0, total_bytes = 0;
  void* pool = nullptr;
  require(cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess, "cudaMemGetInfo");
  require(cudaMalloc(&pool, free_bytes - 20 * sim::mib) == cudaSuccess, "cudaMalloc");
  return pool;
}

int conclude(const std::function<void()>& scenario) {
  try {
    scenario();
    std::puts(R"({"ok":true})");
    return 0;
  } catch (const cg::error& failure) {
    std::printf("%s\n%s\n", failure.what(), to_json(failure.report()).c_str());
    return 1;
  }
}

[[noreturn]] void convolve_in_fork() {
  std::fflush(nullptr);
  if (fork() == 0) {
    const int status = conclude([] { convolve(); });
    std::fflush(nullptr);
    _exit(status);
  }
  int status = 0;
  wait(&status);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 99);
}

/// Runs a layer on a context that is already made, after `trouble`.
void convolve_after(const std::function<void()>& trouble, const cg::options& options = watched()) {
  cg::context gpu(options);
  const layer work;
  trouble();
  work.run(gpu);
  gpu.synchronize();
}

/// Ends with the report that the observer gets when convguard's own convolution takes over.
void convolve_slowly_after(const std::function<void()>& trouble) {
  cg::options options = watched();
  std::optional<cg::report> spared;
  options.observer = [&spared](const cg::notice& news) { spared = news.report ? news.report : spared; };
  convolve_after(trouble, options);
  if (spared) throw cg::error(*spared);
}

void trim_in_capture() {
  cudaStream_t stream = nullptr;
  require(cudaStreamCreate(&stream) == cudaSuccess, "cudaStreamCreate");
  cg::options options = watched();
  options.host.stream = stream;
  cg::context gpu(options);
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess,
          "cudaStreamBeginCapture");
  cg::outcome done = cg::try_call([&] { gpu.trim(); });

  // The fullest gathering of facts must leave the capture and a pending error as they are.
  sim::control().raise_pending(cudaErrorInvalidValue);
  cg::report other;
  cg::detail::explain(other, {});
  require(other.facts.devices.size() == 1, "no facts were gathered");
  require(cudaGetLastError() == cudaErrorInvalidValue, "the pending error was disturbed");
  cudaGraph_t graph = nullptr;
  require(cudaStreamEndCapture(stream, &graph) == cudaSuccess, "the capture was disturbed");
  if (!done) throw cg::error(done.report());
}

std::map<std::string, std::function<void()>> scenarios() {
  return {
      {"convolve", [] { convolve(); }},
      {"start-twice",
       [] {
         require(!cg::try_call([] { convolve(); }), "the first start should have failed");
         convolve();
       }},
      {"hoard",
       [] {
         hoard();
         convolve();
       }},
      {"hoard-and-yield",
       [] {
         cg::options options = watched();
         options.reclaim_hooks.emplace_back([pool = hoard()](std::size_t) mutable {
           return cudaFree(std::exchange(pool, nullptr)) == cudaSuccess ? sim::gib : 0;
         });
         convolve(options);
       }},
      {"huge-workspace",
       [] { convolve_slowly_after([] { sim::control().inflate_workspace({}, 500 * sim::gib); }); }},
      {"large-workspace",
       [] { convolve_slowly_after([] { sim::control().inflate_workspace({}, 2 * sim::gib); }); }},
      {"no-engines", [] { convolve_slowly_after([] { sim::control().remove_engines({}); }); }},
      {"earlier-fault", [] { convolve_after([] { sim::control().raise_sticky(cudaErrorAssert); }); }},
      {"own-fault",
       [] { convolve_after([] {
              sim::control().on_launch({{}, sim::effect::sticky_fault});
            }); }},
      {"pending-error",
       [] {
         require(cudaFree(nullptr) == cudaSuccess, "cudaFree");
         sim::control().raise_pending(cudaErrorInvalidValue);
         convolve();
       }},
      {"wrong-results",
       [] {
         cg::options options = watched();
         options.policy.verify = true;
         convolve_after([] { sim::control().on_launch({{}, sim::effect::wrong}); }, options);
       }},
      {"bad-shape",
       [] {
         cg::context gpu(watched());
         const layer work;
         cg::forward(gpu, work.x, work.w, work.y);
       }},
      {"bad-option",
       [] {
         cg::options options = watched();
         options.retry.retries = -1;
         convolve(options);
       }},
      {"capture", trim_in_capture},
      {"fork-after-convguard",
       [] {
         convolve();
         convolve_in_fork();
       }},
      {"fork-after-cuda",
       [] {
         device_floats(1);
         convolve_in_fork();
       }},
      {"fork-first", convolve_in_fork},
  };
}

}  // namespace

int main(int argc, char** argv) { return argc == 2 ? conclude(scenarios().at(argv[1])) : 2; }
