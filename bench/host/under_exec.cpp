// What convguard-exec adds to a launch that succeeds. This is a program of its own, which runs under it.
#include <dlfcn.h>

#include <iostream>

#include "host/legacy_call.hpp"
#include "host/rig.hpp"
#include "peers/backend.hpp"

namespace bench {
namespace {

/// The function that the program is bound to, or the simulator's, which it would be bound to without the
/// guard.
template <class Function>
Function* pick(bool guarded, Function* bound, const char* name) {
  void* const simulator = dlopen("libconvguard_sim.so", RTLD_NOW | RTLD_NOLOAD);
  auto* const bare = reinterpret_cast<Function*>(simulator != nullptr ? dlsym(simulator, name) : nullptr);
  if (bare == nullptr || bare == bound)
    throw std::runtime_error("start it with: convguard-sim -- convguard-exec --");
  return guarded ? bound : bare;
}
#define PICK(name) pick(guarded, &(name), #name)

struct launch_rig {
  cg::handle handle;
  operands memory;
  cg::device_buffer workspace{operands::bytes};
  backend::first_that_fits by_hand{handle.get(), usual_layer.problem(), operands::bytes};

  static launch_rig& get() {
    static launch_rig rig;
    return rig;
  }
};

/// As the frameworks launch: with a new variant pack each time.
void graph(benchmark::State& state, bool guarded) {
  const launch_rig& rig = launch_rig::get();
  const auto set = PICK(cudnnBackendSetAttribute);
  const auto finalize = PICK(cudnnBackendFinalize);
  const auto execute = PICK(cudnnBackendExecute);
  const auto destroy = PICK(cudnnBackendDestroyDescriptor);
  const std::array<void*, 3> pointers{rig.memory.x.data(), rig.memory.w.data(), rig.memory.y.data()};
  void* const workspace = rig.workspace.data();
  measure(state, 1, [&](std::size_t) {
    cudnnBackendDescriptor_t pack = nullptr;
    backend::check(cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack));
    backend::check(set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3, pointers.data()));
    backend::check(set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 3, backend::uids.data()));
    backend::check(set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace));
    backend::check(finalize(pack));
    backend::check(execute(rig.handle.get(), rig.by_hand.chosen().built.get(), pack));
    backend::check(destroy(pack));
  });
}
BENCHMARK_CAPTURE(graph, bare, false);
BENCHMARK_CAPTURE(graph, under_exec, true);

void legacy(benchmark::State& state, bool guarded) {
  measure_legacy_call(state, PICK(cudnnConvolutionForward));
}
BENCHMARK_CAPTURE(legacy, alone, false);
BENCHMARK_CAPTURE(legacy, under_exec, true);

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  sim::control().set_empty_launches(true);
  benchmark::RunSpecifiedBenchmarks();
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "convguard-bench-exec: " << failure.what() << '\n';
  return 1;
}
