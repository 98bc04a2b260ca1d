// What the drop-ins keep between calls, against all that a host may do behind their back.
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/generators/catch_generators.hpp>

#include <atomic>
#include <thread>

#include <convguard/detail/compat/drop_in_contexts.hpp>

#include "layer.hpp"

namespace {

constexpr std::size_t most_contexts = cg::detail::drop_in_contexts::most_per_device;

/// On more streams than there are contexts, each destroyed while its work is queued.
void run_on_passing_streams(const layer& l) {
  cg::event written(cudaEventDisableTiming);
  for (std::size_t i = 0; i < most_contexts + 3; ++i) {
    const cg::stream passing;
    if (i > 0) CONVGUARD_CHECK(cudaStreamWaitEvent(passing.get(), written.get(), 0));
    CONVGUARD_CHECK(cudnnSetStream(l.handle, passing.get()));
    CONVGUARD_CHECK(l.forward());
    written.record(passing.get());
    CONVGUARD_CHECK(cudnnSetStream(l.handle, nullptr));
  }
}

}  // namespace

TEST_CASE("convguardCreate retries, and names the cause when that does not help") {
  sim::machine setup;
  setup.gpu = "gtx1660ti";
  const simulated gpu(setup);
  gpu->fail("cudnnCreate", CUDNN_STATUS_INTERNAL_ERROR, sim::nth(1));
  cudnnHandle_t handle = nullptr;
  REQUIRE(convguardCreate(&handle) == CUDNN_STATUS_SUCCESS);
  CHECK(gpu->live().handles == 1);
  CHECK(cudnnDestroy(handle) == CUDNN_STATUS_SUCCESS);

  gpu->set_holders({{2211, "python3", gpu->status().devices[0].free_bytes - sim::mib}});
  CHECK(convguardCreate(&handle) == CUDNN_STATUS_INTERNAL_ERROR);
  CHECK(handle == nullptr);
  CHECK(the_report().cause == cg::cause::memory_held_by_others);
  CHECK_THROWS_AS(cg::checked::create(&handle), cg::handle_error);
  CHECK(convguardCreate(nullptr) == CUDNN_STATUS_BAD_PARAM);
}

TEST_CASE("convguardCreate takes back the memory of earlier recoveries") {
  const simulated gpu;
  const own_handle first;
  gpu->inflate_workspace(sim::match{}.legacy(false), 60 * sim::mib);
  const layer l(first);
  CONVGUARD_CHECK(l.forward());
  gpu->set_free(10 * sim::mib);
  CHECK_NOTHROW(own_handle{});
}

TEST_CASE("contexts are bounded, follow the handle's stream, and go with convguardDestroy") {
  const simulated gpu;
  need_workspace(gpu);
  {
    const own_handle handle;
    const layer l(handle);
    const std::size_t before = gpu->live().allocations;
    run_on_passing_streams(l);
    CHECK(gpu->live().allocations - before == most_contexts);
    const std::vector<sim::convolution> launches = gpu->take_launches();
    CHECK(launches.at(0).stream != launches.at(1).stream);
    CHECK(launches.at(0).workspace != launches.at(1).workspace);
    CHECK(agree(l.output(), l.expected()));
  }
  CHECK(gpu->live().total() == 0);
}

TEST_CASE("plain cudnnDestroy leaves nothing that is used again") {
  const simulated gpu;
  need_workspace(gpu);
  for (std::size_t i = 0; i < most_contexts + 3; ++i) {
    const cg::handle plain;
    const layer l(plain.get());
    CONVGUARD_CHECK(l.forward());
    CHECK(agree(l.output(), l.expected()));
  }
  CHECK(gpu->live().allocations == most_contexts);
}

TEST_CASE("a device reset is survived") {
  const simulated gpu;
  need_workspace(gpu);
  for (int round = 0; round < 2; ++round) {
    {
      const cg::handle plain;
      const layer l(plain.get());
      CONVGUARD_CHECK(l.forward());
      CHECK(agree(l.output(), l.expected()));
    }
    CONVGUARD_CHECK(cudaDeviceReset());
  }
}

TEST_CASE("a recovery can be captured, whether or not it has run") {
  const own_handle handle, other_handle;
  const cg::stream stream(cudaStreamNonBlocking);
  layer l(handle, unseen_shape());
  const layer other(other_handle);
  const values original = l.output(), expected = l.expected();
  CONVGUARD_CHECK(cudnnSetStream(handle, stream.get()));
  cudaGraph_t graph = nullptr;

  if (GENERATE(false, true)) CONVGUARD_CHECK(l.forward());
  stream.synchronize();
  l.y.upload(original);
  CONVGUARD_CHECK(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  CHECK(l.forward() == CUDNN_STATUS_SUCCESS);
  run_on_passing_streams(other);  // evictions must harm neither the capture nor the graph
  CONVGUARD_CHECK(cudaStreamEndCapture(stream.get(), &graph));
  CHECK(l.output() == original);

  cudaGraphExec_t runnable = nullptr;
  CONVGUARD_CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
  CONVGUARD_CHECK(cudaGraphLaunch(runnable, stream.get()));
  CHECK(agree(l.output(), expected));
  CONVGUARD_CHECK(cudaGraphExecDestroy(runnable));
  CONVGUARD_CHECK(cudaGraphDestroy(graph));
}

TEST_CASE("threads on two devices recover side by side, each with its own report", "[threads]") {
  sim::machine setup;
  setup.devices = 2;
  const simulated gpu(setup);
  std::atomic<int> right{0};
  std::vector<std::thread> threads(8);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([&right, i] {
      static_cast<void>(cg::try_call([&] {
        CONVGUARD_CHECK(cudaSetDevice(static_cast<int>(i % 2)));
        const own_handle handle;
        const layer l(handle, {1, 4, 6});
        run_on_passing_streams(l);
        const bool fresh = cg::last_report() == nullptr && *convguardGetLastReport() == '\0';
        const bool refused = convguardCreate(nullptr) != CUDNN_STATUS_SUCCESS && cg::last_report() != nullptr;
        right += fresh && refused && agree(l.output(), l.expected()) ? 1 : 0;
      }));
    });
  }
  for (std::thread& t : threads) t.join();
  CHECK(right == 8);
}

TEST_CASE("a call from a thread's last destructor still gets its report") {
  struct late_caller {
    std::string* text;
    ~late_caller() {
      *text = convguardGetLastReport();  // the earlier one has gone by now
      convguardCreate(nullptr);
      *text += convguardGetLastReport();
      convguardClearLastReport();
    }
  };
  std::string text;
  std::thread([&] {
    thread_local const late_caller late{&text};
    convguardCreate(nullptr);
  }).join();
  CHECK(text.rfind("convguard::invalid_problem") == 0);
}

TEST_CASE("a forked child is told that it is one") {
  const simulated gpu;
  const own_handle handle;
  const layer l(handle);
  CONVGUARD_CHECK(l.forward());
  const pid_t child = fork();
  if (child == 0)
    _exit(l.forward() != CUDNN_STATUS_SUCCESS && mentions(convguardGetLastReport(), "forked-process") ? 0
                                                                                                      : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}
