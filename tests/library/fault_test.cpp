// The promise: whatever fails, a call ends in the right numbers, or for a reason that docs/errors.md lists.
// The reason is judged from what the simulator injected, never from our own report.
#include <map>

#include "library/harness.hpp"

namespace test {
namespace {

/// How many calls finished, and how many did not for each reason.
using tally = std::map<std::string, unsigned>;

/// The manual's reason for which a call that met these failures may give up; empty if there is none.
std::string excuse(const cg::problem* p, const cg::options& o,
                   const std::vector<sim::injected_failure>& met) {
  const auto may_have_written = [&met](const sim::injected_failure& f) {
    return f.is_launch || (f.call == "cuLaunchKernel" && met.size() > 1);  // after the engine has written
  };
  if (met.size() >= 3) return "the failure persisted";
  const bool output_is_input = p != nullptr && (p->beta != 0 || p->residual_is_output);
  if (output_is_input && !o.policy.snapshot && std::any_of(met.begin(), met.end(), may_have_written))
    return "the output is also an input, with no snapshot";
  return {};
}

/// Makes one call under the faults that are set, and holds it to the promise. `t` is what it computes, if
/// anything.
template <class Call>
bool keeps_promise(trial* t, const cg::options& o, tally& seen, Call call) {
  sim::simulator& machine = sim::control();
  machine.take_injected();
  const cg::outcome done = cg::try_call(call);
  const std::vector<sim::injected_failure> met = machine.take_injected();
  std::string names;
  for (const sim::injected_failure& f : met) names += " " + f.call;
  INFO("injected:" << names << "\n" << (done ? "" : cg::to_string(done.report())));
  machine.suspend_failures(true);
  CHECK(cudaGetLastError() == cudaSuccess);
  const std::string reason = done ? "finished" : excuse(t != nullptr ? &t->p : nullptr, o, met);
  CHECK_FALSE(reason.empty());
  ++seen[reason];
  if (t != nullptr) {
    if (done) CHECK(t->fault_by_definition() == no_fault);
    if (!done && !done.report().output_touched) CHECK(t->untouched());
    t->upload();
  }
  machine.suspend_failures(false);
  return done.ok();
}

/// A whole life: a context, a one-line call, a prepared call, a trim.
template <class Inject>
void live(const cg::problem& p, cg::options o, tally& seen, Inject inject) {
  trial t(p, 1);
  o.retry.first_delay = {};
  {
    std::optional<cg::context> gpu;
    std::optional<cg::convolution> prepared;
    inject();
    if (keeps_promise(nullptr, o, seen, [&] { gpu.emplace(o); })) {
      keeps_promise(&t, o, seen, [&] { cg::run(*gpu, p, t.buffers()); });
      if (keeps_promise(nullptr, o, seen, [&] { prepared.emplace(*gpu, p); }))
        keeps_promise(&t, o, seen, [&] { (*prepared)(t.buffers()); });
      keeps_promise(nullptr, o, seen, [&] { gpu->trim(); });
    }
  }
  sim::control().clear_rules();
}

/// A limit that no plan meets is no fault of the schedule's, so it is lifted.
cg::options random_options(problem_source& source, const std::vector<cg::problem>& problems) {
  cg::options o;
  o.policy.snapshot = source.one_in(2);
  o.policy.verify = source.one_in(5);
  if (source.one_in(2)) return o;
  o.policy.workspace_limit = std::size_t{1} << source.between(10, 16);
  if (!cg::try_call([&] { static_cast<void>(cg::context(o).largest_workspace(problems)); }))
    o.policy.workspace_limit = cg::unlimited;
  return o;
}

unsigned schedules() {
  const char* asked = std::getenv("CONVGUARD_TEST_SCHEDULES");
  return asked != nullptr ? static_cast<unsigned>(std::stoul(asked)) : 200;
}

void show(const tally& seen) {
  if (std::getenv("CONVGUARD_TEST_SCHEDULES") == nullptr) return;
  for (const auto& [reason, calls] : seen) WARN(calls << " calls: " << reason);
}

}  // namespace

TEST_CASE("each call of a run fails in turn, once and then for good", "[faults]") {
  const bool for_good = GENERATE(false, true);
  cg::problem p = with_beta(layer({4, 8, 4, 4}, {8, 8, 3, 3}, {}, cg::dtype::f16), GENERATE(0.0, 1.0));
  // The second run has copies, a bias and a ReLU of its own around the engine.
  if (GENERATE(false, true)) {
    p = with_bias_and_relu(p);
    p.alpha = 2;
    p.w.strides = cg::detail::packed_strides({8, 9, 3, 3}, cg::layout::nchw);
  }
  tally seen;
  std::uint64_t n = 1;
  for (bool struck = true; struck; ++n) {
    const simulated machine;
    INFO("call " << n << " of " << cg::to_string(p));
    live(p, {}, seen, [&] { machine->fail_nth_call(n, for_good); });
    struck = machine->counts().injected > 0;
  }
  CHECK(n > 100);
  if (!for_good && p.beta == 0) CHECK(seen.size() == 1);
}

TEST_CASE("random fault schedules", "[faults]") {
  tally seen;
  unsigned struck = 0;
  for (unsigned seed = 1; seed <= schedules(); ++seed) {
    problem_source source(seed);
    sim::machine setup = card(source.one_in(3) ? "gtx1660ti" : "h100");
    setup.memory_pools = !source.one_in(5);
    const simulated machine(setup);
    const cg::problem p = source.any();
    INFO("seed " << seed << ": " << cg::to_string(p));
    live(p, random_options(source, {p}), seen, [&] { machine->fail_at_random({seed, 0.005, 0.2, 0.2}); });
    struck += machine->counts().injected > 0 ? 1U : 0U;
  }
  show(seen);
  CHECK(struck > schedules() / 2);
}

TEST_CASE("long histories on one context", "[faults]") {
  tally seen;
  for (unsigned seed = 1; seed <= std::max(schedules() / 100, 3U); ++seed) {
    problem_source source(1000 + seed);
    const simulated machine(card(source.one_in(3) ? "gtx1660ti" : "h100"));
    const std::vector<cg::problem> problems{source.any(), source.any(), source.any()};
    const cg::stream queue;
    cg::options o = random_options(source, problems);
    o.host.stream = queue.get();
    o.cache_capacity = 2;
    cg::context gpu(o);
    std::vector<trial> trials(problems.begin(), problems.end());
    std::vector<cg::convolution> prepared;
    prepared.reserve(problems.size());
    for (const cg::problem& p : problems) prepared.emplace_back(gpu, p);
    machine->fail_at_random({seed, 0.002, 0.1, 0.1});
    for (int call = 0; call < 150; ++call) {
      const auto i = static_cast<std::size_t>(source.between(0, 2));
      trial& t = trials[i];
      INFO("seed " << seed << ", call " << call << ": " << cg::to_string(t.p));
      if (source.one_in(20)) keeps_promise(nullptr, o, seen, [&] { gpu.trim(); });
      const bool one_line = source.one_in(2);
      keeps_promise(&t, o, seen, [&] {
        one_line ? void(cg::run(gpu, t.p, t.buffers())) : void(prepared[i](t.buffers()));
      });
    }
    machine->clear_rules();
    CHECK(gpu.counters().recoveries > 0);
  }
  show(seen);
}

TEST_CASE("isolated failures never add up to an error", "[faults]") {
  const simulated machine;
  cg::context gpu;
  trial t(layer({1, 8, 8, 8, 8}, {8, 8, 3, 3, 3}, {}, cg::dtype::f64));  // it has very few engines
  for (int round = 0; round < 6; ++round) {
    machine->fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::nth(1));
    CHECK(t.run(gpu) == no_fault);
    machine->clear_rules();
  }
}

}  // namespace test
