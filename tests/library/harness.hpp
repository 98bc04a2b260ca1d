// What the library's tests share: a clean machine for each, and ways to look at what went on.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <convguard/detail/execution/context_state.hpp>
#include <convguard/detail/execution/settings.hpp>
#include <convguard/detail/planning/ladder.hpp>

#include "library/random_problem.hpp"

namespace test {

using Catch::Matchers::ContainsSubstring;
using sim::gib;
using sim::mib;

/// Declare it first. On the simulator it starts afresh, and at the end finds leaks, misuse and leftover
/// errors.
class any_gpu {
 public:
  explicit any_gpu(const sim::machine& setup = {}) {
    if (sim::present()) sim::control().reset(setup);
  }
  any_gpu(const any_gpu&) = delete;
  any_gpu& operator=(const any_gpu&) = delete;
  ~any_gpu() {
    if (!sim::present()) return;
    sim::control().clear_rules();
    if (!context_is_lost) CHECK(cudaGetLastError() == cudaSuccess);
    if (!context_is_lost) CHECK(cudaDeviceSynchronize() == cudaSuccess);
    cg::detail::graph_registry::all().collect();  // as the next call on any context would
    for (const sim::fault& fault : sim::control().take_faults())
      FAIL_CHECK(fault.kind << ": " << fault.message);
    if (!context_is_lost) CHECK(sim::control().live().total() == 0);
  }

  bool context_is_lost = false;
};

/// The same for a test that steers the simulator, which is skipped on a card.
class simulated : public any_gpu {
 public:
  explicit simulated(const sim::machine& setup = {}) : any_gpu(setup) {
    if (!sim::present()) SKIP("needs the simulator");
  }
  sim::simulator* operator->() const { return &sim::control(); }
};

inline sim::machine card(const char* name, bool compute = true) {
  sim::machine setup;
  setup.gpu = name;
  setup.compute = compute;
  return setup;
}

/// The report of a call that must throw exactly `Error`.
template <class Error, class Call>
cg::report failure_of(Call call) {
  try {
    call();
  } catch (const Error& e) {
    return e.report();
  }
  FAIL("the call did not throw");
  return {};
}

inline std::ptrdiff_t count_calls(const std::vector<cg::attempt>& attempts, const std::string& call) {
  return std::count_if(attempts.begin(), attempts.end(),
                       [&](const cg::attempt& a) { return a.call == call; });
}

/// Options that keep the notices, and never sleep long.
struct watched_options : cg::options {
  watched_options() {
    retry.first_delay = std::chrono::milliseconds(1);
    observer = [this](const cg::notice& n) {
      (n.kind == cg::notice_kind::plan ? plans : notices).push_back(n);
    };
  }
  watched_options(const watched_options&) = delete;
  watched_options& operator=(const watched_options&) = delete;
  ~watched_options() = default;

  std::vector<cg::notice> notices;
  std::vector<cg::notice> plans;  ///< Those that tell of a plan and of nothing else.
};

class environment_variable {
 public:
  environment_variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  environment_variable(const environment_variable&) = delete;
  environment_variable& operator=(const environment_variable&) = delete;
  ~environment_variable() { unsetenv(name_); }

 private:
  const char* name_;
};

class captured_graph {
 public:
  template <class Work>
  captured_graph(cudaStream_t stream, Work work) : stream_(stream) {
    REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
    work();
    REQUIRE(cudaStreamEndCapture(stream, &graph_) == cudaSuccess);
    REQUIRE(cudaGraphInstantiate(&executable_, graph_, 0) == cudaSuccess);
  }
  captured_graph(const captured_graph&) = delete;
  captured_graph& operator=(const captured_graph&) = delete;
  ~captured_graph() {
    cudaGraphExecDestroy(executable_);
    cudaGraphDestroy(graph_);
  }

  void replay() const { replay_on(stream_); }
  void replay_on(cudaStream_t stream) const { REQUIRE(cudaGraphLaunch(executable_, stream) == cudaSuccess); }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
};

inline cg::options on_stream(const cg::stream& stream) {
  cg::options o;
  o.host.stream = stream.get();
  return o;
}

/// Uninitialised device memory for a problem, for the simulator without arithmetic.
class blank_tensors {
 public:
  explicit blank_tensors(const cg::problem& p) : p_(p) {
    for (const role r : {role::x, role::w, role::y}) {
      cg::device_buffer& b = held_[index(r)] = cg::device_buffer(cg::detail::find_tensor(p, r)->span_bytes());
      if (r != cg::detail::output_role(p.direction)) cudaMemset(b.data(), 0, b.bytes());
    }
  }

  /// Also checks that every byte of the output was written.
  cg::plan_info run(cg::context& gpu) {
    cg::plan_info info = cg::run(gpu, p_, {held_[0].data(), held_[1].data(), held_[2].data()});
    gpu.synchronize();
    const cg::device_buffer& output = held_[index(cg::detail::output_role(p_.direction))];
    CHECK(sim::control().unwritten_bytes(output.data(), output.bytes()) == 0);
    return info;
  }

 private:
  cg::problem p_;
  std::array<cg::device_buffer, 3> held_;
};

/// Small, yet on an H100 its first engine uses tensor cores and a workspace that grows with the batch.
inline cg::problem small_layer(cg::direction way = cg::direction::forward, cg::dtype type = cg::dtype::f16) {
  return layer({8, 16, 8, 8}, {16, 16, 3, 3}, cg::geometry{}.padding(1), type, way);
}

/// A small problem is then split where its workspace does not fit, since no other engine can take it whole.
inline void leave_only_tensor_cores() { sim::control().remove_engines(sim::match{}.tensor_core(false)); }

/// A layer of ResNet-50, whose first engine wants about 25 MiB on an H100.
inline cg::problem resnet_layer(std::int64_t batch = 32) {
  return layer({batch, 64, 56, 56}, {64, 64, 3, 3}, cg::geometry{}.padding(1));
}

/// For a packed tensor.
inline void fill(trial& t, role r, double value) {
  const cg::tensor_desc& desc = *cg::detail::find_tensor(t.p, r);
  for (std::int64_t i = 0; i < desc.shape.product(); ++i)
    cg::detail::store(desc.type, t.host(r).data(), i, value);
  t.upload();
}

inline cg::detail::recipe builtin_recipe() {
  cg::detail::recipe how;
  how.builtin = true;
  return how;
}

inline cg::detail::planning_rules rules_of(const cg::context& gpu) {
  const auto state = cg::detail::state_of(gpu);
  return state->rules(state->settings().policy);
}

/// False if the recipe does not apply to the problem.
inline bool run_recipe(cg::context& gpu, trial& t, const cg::detail::recipe& how, bool on_cpu = false) {
  std::vector<cg::attempt> log;
  const auto plan = cg::detail::ladder(t.p, rules_of(gpu), log).plan_for(how, {}, cg::unlimited);
  if (!plan) return false;
  if (on_cpu) plan->move_kernels_to_cpu();
  REQUIRE_FALSE(plan->load_kernels().has_value());
  const cg::device_buffer memory(plan->workspace_bytes());
  REQUIRE_FALSE(
      cg::detail::launcher(plan).launch(gpu.handle(), gpu.stream(), t.at, memory.data()).has_value());
  gpu.synchronize();
  t.info = plan->info();
  return true;
}

}  // namespace test
