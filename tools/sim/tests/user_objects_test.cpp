// The graph of an open capture, and the user objects that graphs hold.
#include <catch2/generators/catch_generators.hpp>

#include <dlfcn.h>

#include <utility>

#include "programs.hpp"

namespace sim_test {

namespace {

/// An open capture of one memset, and a user object whose destructor counts its runs.
struct capturing : fresh {
  char* memory = allocate(64);
  cudaStream_t stream = make_stream();
  cudaGraph_t graph = nullptr;
  cudaUserObject_t object = nullptr;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  int destroyed = 0;

  capturing() {
    CUDA_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CUDA_OK(cudaMemsetAsync(memory, 1, 64, stream));
    CUDA_OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
    CUDA_OK(cudaUserObjectCreate(&object, &destroyed, count, 1, cudaUserObjectNoDestructorSync));
  }

  static void count(void* runs) { ++*static_cast<int*>(runs); }
  void move_to_graph() const {
    CUDA_OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  }
  void end() const {
    cudaGraph_t ended = nullptr;
    CUDA_OK(cudaStreamEndCapture(stream, &ended));
    REQUIRE(ended == graph);
  }
  [[nodiscard]] cudaGraphExec_t instantiate() const {
    cudaGraphExec_t executable = nullptr;
    CUDA_OK(cudaGraphInstantiate(&executable, graph, 0));
    return executable;
  }
  /// Leaves a pending launch as all that keeps the user object alive.
  void launch_and_destroy() const {
    move_to_graph();
    end();
    auto* const executable = instantiate();
    CUDA_OK(cudaGraphLaunch(executable, stream));
    CUDA_OK(cudaGraphExecDestroy(executable));
    CUDA_OK(cudaGraphDestroy(graph));
  }
};

template <class... Arguments>
int exported(const char* name, Arguments... arguments) {
  void* const function = dlsym(RTLD_DEFAULT, name);
  REQUIRE(function != nullptr);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

}  // namespace

TEST_CASE_METHOD(capturing, "an open capture's graph can be read but not destroyed") {
  CHECK(status == cudaStreamCaptureStatusActive);
  std::size_t nodes = 0;
  CUDA_OK(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes == 1);
  CHECK(cudaGraphDestroy(graph) == cudaErrorIllegalState);
  CHECK(faults() == kinds{"graph-in-capture"});
  end();
  CUDA_OK(cudaGraphDestroy(graph));
}

TEST_CASE_METHOD(fresh, "CUDA 12's per-thread entry point gives the graph of the thread's own stream") {
  CUDA_OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  auto status = cudaStreamCaptureStatusNone;
  cudaGraph_t open = nullptr, ended = nullptr;
  void* const none = nullptr;
  CHECK(exported("cudaStreamGetCaptureInfo_v2_ptsz", none, &status, none, &open, none, none) == 0);
  CUDA_OK(cudaStreamEndCapture(cudaStreamPerThread, &ended));
  CHECK(open == ended);
}

TEST_CASE_METHOD(capturing, "the program and a graph count their references apart") {
  end();
  CUDA_OK(cudaUserObjectRetain(object, 2));
  CUDA_OK(cudaGraphRetainUserObject(graph, object, 2));
  CUDA_OK(cudaUserObjectRelease(object, 3));
  CHECK(cudaUserObjectRelease(object) == cudaErrorInvalidValue);
  CHECK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove) == cudaErrorInvalidValue);
  CHECK(cudaGraphReleaseUserObject(graph, object, 3) == cudaErrorInvalidValue);
  CHECK(faults() == kinds(3, "unowned-reference"));
  CUDA_OK(cudaGraphReleaseUserObject(graph, object));
  CHECK(destroyed == 0);
  CUDA_OK(cudaGraphReleaseUserObject(graph, object));
  CHECK(destroyed == 1);
  CHECK(cudaUserObjectRetain(object) != cudaSuccess);
  CHECK(faults() == kinds{"dead-object"});
}

TEST_CASE_METHOD(capturing, "a user object needs a destructor, a reference and the one flag") {
  CHECK(cudaUserObjectCreate(&object, &destroyed, count, 1, 0) == cudaErrorInvalidValue);
  CHECK(cudaUserObjectCreate(&object, &destroyed, count, 0, 1) == cudaErrorInvalidValue);
  CHECK(cudaUserObjectCreate(&object, &destroyed, nullptr, 1, 1) == cudaErrorInvalidValue);
}

TEST_CASE_METHOD(capturing, "clones and executable graphs hold their own references") {
  move_to_graph();
  end();
  cudaGraph_t clone = nullptr;
  CUDA_OK(cudaGraphClone(&clone, graph));
  CUDA_OK(cudaGraphDestroy(std::exchange(graph, clone)));
  auto* const executable = instantiate();
  CUDA_OK(cudaGraphDestroy(clone));
  CHECK(destroyed == 0);
  CUDA_OK(cudaGraphExecDestroy(executable));
  CHECK(destroyed == 1);
}

TEST_CASE_METHOD(capturing, "a capture that gives no graph drops its references when it ends") {
  move_to_graph();
  SECTION("invalidated") {
    CHECK(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported);
    CUDA_OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
    CHECK(status == cudaStreamCaptureStatusInvalidated);
    CHECK(graph == nullptr);
    CHECK(destroyed == 0);
    CHECK(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated);
  }
  SECTION("its stream is destroyed") { CUDA_OK(cudaStreamDestroy(stream)); }
  SECTION("its device is reset") { CUDA_OK(cudaDeviceReset()); }
  CHECK(destroyed == 1);
  CHECK(gpu.live().graphs == 0);
}

TEST_CASE_METHOD(capturing, "a destructor waits for pending launches") {
  launch_and_destroy();
  CUDA_OK(cudaStreamSynchronize(make_stream()));
  CHECK(destroyed == 0);
  SECTION("stream") { CUDA_OK(cudaStreamSynchronize(stream)); }
  SECTION("event") { CUDA_OK(cudaEventSynchronize(record(stream))); }
  SECTION("device") { CUDA_OK(cudaDeviceSynchronize()); }
  SECTION("reset") { CUDA_OK(cudaDeviceReset()); }
  CHECK(destroyed == 1);
}

TEST_CASE_METHOD(capturing, "a destructor tells the program that the launches have finished") {
  const bool ran = GENERATE(false, true);
  launch_and_destroy();
  // This runs the launch, but does not itself say that it is done.
  if (ran) CHECK(cudaStreamQuery(stream) == cudaErrorNotReady);
  CHECK(destroyed == (ran ? 1 : 0));
  CUDA_OK(cudaFreeAsync(memory, make_stream()));
  CHECK(faults() == (ran ? kinds{} : kinds{"race"}));
}

TEST_CASE_METHOD(fresh, "a user object's destructor may not call CUDA") {
  cudaUserObject_t object = nullptr;
  cudaError_t inside = cudaSuccess;
  const auto frees = [](void* status) { *static_cast<cudaError_t*>(status) = cudaFree(nullptr); };
  CUDA_OK(cudaUserObjectCreate(&object, &inside, frees, 1, cudaUserObjectNoDestructorSync));
  CUDA_OK(cudaUserObjectRelease(object));
  CHECK(inside == cudaErrorNotPermitted);
  CHECK(faults() == kinds{"call-in-host-function"});
}

TEST_CASE_METHOD(capturing, "a failed move leaves the reference with the program") {
  gpu.fail("cudaGraphRetainUserObject", cudaErrorMemoryAllocation);
  CHECK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove) == cudaErrorMemoryAllocation);
  CUDA_OK(cudaUserObjectRelease(object));
  CHECK(destroyed == 1);
}

TEST_CASE_METHOD(capturing, "the driver has the runtime's captures and user objects") {
  cudaGraph_t open = nullptr;
  void* const none = nullptr;
  REQUIRE(driver("cuStreamGetCaptureInfo_v2", stream, &status, none, &open, none, none) == 0);
  CHECK(open == graph);
  REQUIRE(driver("cuUserObjectCreate", &object, &destroyed, &count, 2U, 1U) == 0);
  REQUIRE(driver("cuGraphRetainUserObject", open, object, 1U, 1U) == 0);
  REQUIRE(driver("cuUserObjectRelease", object, 1U) == 0);
  end();
  CHECK(destroyed == 0);
  CUDA_OK(cudaGraphDestroy(graph));
  CHECK(destroyed == 1);
}

}  // namespace sim_test
