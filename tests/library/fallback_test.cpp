// What happens after a plan or a launch fails.
#include <stdexcept>

#include "library/harness.hpp"

namespace test {

TEST_CASE("an engine that fails to launch is not tried again for that problem") {
  const simulated machine;
  watched_options o;
  o.cache_capacity = 1;
  cg::context gpu(o);
  trial t(small_layer());
  if (GENERATE(false, true)) CHECK(t.run(gpu) == no_fault);
  const std::int64_t first = gpu.plan(t.p).engine;
  machine->on_launch({sim::match{}.engine(first), sim::effect::fail_after_partial_write});
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.engine != first);
  REQUIRE(o.notices.size() == 1);
  CHECK(count_calls(o.notices[0].attempts, "cudnnBackendExecute") == 1);
  machine->clear_rules();
  CHECK(trial(cg::with_batch(t.p, 7)).run(gpu) == no_fault);  // evicts the plan
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.engine != first);
}

TEST_CASE("a retry never writes twice") {
  const simulated machine;
  cg::problem p = small_layer();
  if (GENERATE(false, true)) {
    p.beta = 1;
  } else {
    p.residual = p.y;
    p.residual_is_output = true;
  }
  trial t(p);
  cg::options o;
  SECTION("a refusal wrote nothing, so the next engine runs") {
    cg::context gpu(o);
    machine->on_launch({sim::match{}, sim::effect::fail, CUDNN_STATUS_NOT_SUPPORTED_SHAPE, 2});
    CHECK(t.run(gpu) == no_fault);
  }
  SECTION("any other failure leaves the output undefined") {
    cg::context gpu(o);
    machine->on_launch(
        {sim::match{}, sim::effect::fail_after_partial_write, CUDNN_STATUS_EXECUTION_FAILED, 1});
    CHECK(failure_of<cg::execution_error>([&] { t.run(gpu); }).output_touched);
    CHECK(machine->calls_to("cudnnBackendExecute") == 1);
    t.upload();
    CHECK(t.run(gpu) == no_fault);
  }
  SECTION("so does a refusal after the first slice") {
    leave_only_tensor_cores();
    o.policy.workspace_limit = cg::context().plan(p).workspace_bytes / 2;
    cg::context gpu(o);
    REQUIRE(gpu.plan(p).slices > 1);
    machine->fail("cudnnBackendExecute", CUDNN_STATUS_NOT_SUPPORTED, sim::nth(2));
    CHECK(failure_of<cg::execution_error>([&] { t.run(gpu); }).output_touched);
  }
  SECTION("a snapshot undoes it, from the device or from the host") {
    o.policy.snapshot = true;
    o.memory.cap_bytes = GENERATE(cg::unlimited, std::size_t{0});
    cg::context gpu(o);
    CHECK(t.run(gpu) == no_fault);
    t.upload();
    machine->on_launch(
        {sim::match{}, sim::effect::fail_after_partial_write, CUDNN_STATUS_EXECUTION_FAILED, 1});
    CHECK(t.run(gpu) == no_fault);
    CHECK(gpu.counters().recoveries == 1);
  }
}

TEST_CASE("a bias gradient whose launches are refused is summed on the CPU, and added once") {
  const simulated machine;
  watched_options o;
  cg::context gpu(o);
  const cg::device_buffer dy(std::vector<float>{1, 2, 3, 4});
  const cg::device_buffer db(std::vector<float>{10, 20});
  machine->fail("cuLaunchKernel", cudaErrorLaunchOutOfResources);
  cg::backward_bias(gpu, {dy.data<float>(), {1, 2, 2}}, {db.data<float>(), {2}}, cg::epilogue{}.beta(1));
  CHECK(db.download<float>() == std::vector<float>{13, 27});
  CHECK_THAT(o.notices.at(0).message, ContainsSubstring("CPU"));
}

TEST_CASE("a bias gradient that cannot be summed lists each failure once") {
  const simulated machine;
  cg::context gpu;
  const cg::device_buffer dy(std::vector<float>{1, 2, 3, 4});
  const cg::device_buffer db(std::vector<float>{10, 20});
  for (const char* call : {"cuLaunchKernel", "cudaMemcpyAsync"}) machine->fail(call, cudaErrorInvalidValue);
  const cg::report r = failure_of<cg::error>([&] {
    cg::backward_bias(gpu, {dy.data<float>(), {1, 2, 2}}, {db.data<float>(), {2}});
  });
  CHECK(count_calls(r.attempts, "cudaMemcpyAsync") > 0);
  for (const cg::attempt& each : r.attempts) CHECK(each.rung == "whole");
}

TEST_CASE("a launch that fails for lack of memory is repeated once the host has made room") {
  const simulated machine;
  cg::options o;
  int asked = 0;
  o.reclaim_hooks = {[&](std::size_t) { ++asked; }};
  cg::context gpu(o);
  trial t(small_layer());
  machine->on_launch(
      {sim::match{}, sim::effect::fail, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 1});
  const std::int64_t first = gpu.plan(t.p).engine;
  CHECK(t.run(gpu) == no_fault);
  CHECK(asked == 1);
  CHECK(t.info.engine == first);
}

TEST_CASE("an engine that keeps failing on a full device is set aside, and gets another turn later") {
  const simulated machine;
  cg::context gpu;
  trial t(with_beta(small_layer(), 1));
  const std::int64_t first = gpu.plan(t.p).engine;
  machine->set_free(30 * mib);
  machine->on_launch({sim::match{}.engine(first)});
  CHECK_THROWS_AS(t.run(gpu), cg::execution_error);
  for (int i = 0; i < 8; ++i) {
    if (i == 3) machine->clear_rules(), machine->set_holders({});
    t.upload();
    CHECK(t.run(gpu) == no_fault);
  }
  CHECK(t.info.engine == first);
}

TEST_CASE("a plan that cannot be built for lack of memory is built once the host has made room") {
  const simulated machine;
  cg::options o;
  o.reclaim_hooks = {[&](std::size_t) { machine->clear_rules(); }};
  cg::context gpu(o);
  trial t(small_layer());
  const std::int64_t first = gpu.plan(t.p).engine;
  machine->fail("cudnnBackendFinalize", CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.engine == first);
  CHECK(gpu.counters().recoveries == 1);
}

TEST_CASE("a lost context is not retried, and says whether it was lost before") {
  simulated machine;
  machine.context_is_lost = true;
  cg::context gpu;
  trial t(small_layer());
  if (GENERATE(false, true)) CHECK(t.run(gpu) == no_fault);
  const std::uint64_t launches = machine->calls_to("cudnnBackendExecute");
  machine->raise_sticky(cudaErrorIllegalAddress);
  const cg::report r = failure_of<cg::error>([&] { cg::run(gpu, t.p, t.buffers()); });
  CHECK(r.cause == cg::cause::context_corrupted);
  CHECK_THAT(r.message, ContainsSubstring("before"));
  CHECK(machine->calls_to("cudnnBackendExecute") <= launches + 1);
  const cg::report again = failure_of<cg::error>([] { cg::context{}; });
  CHECK(again.cause == cg::cause::context_corrupted);
  CHECK(count_calls(again.attempts, "reclaim") == 0);
}

TEST_CASE("the last resort gets the problem when every rung has failed") {
  const simulated machine;
  trial t(small_layer());
  watched_options o;
  int calls = 0;
  bool accepts = true;
  o.last_resort = [&](const cg::problem& p, const cg::buffers& at, cudaStream_t /*stream*/) {
    CHECK(p == t.p);
    CHECK(at.y == t.buffers().y);
    ++calls;
    return accepts;
  };
  cg::context gpu(o);
  const bool has_no_engine = GENERATE(false, true);
  has_no_engine ? machine->remove_engines(sim::match{}) : machine->on_launch({sim::match{}});
  cg::convolution conv(gpu, t.p);
  for (int i = 0; i < 6; ++i) conv(t.buffers());
  CHECK(calls == 6);
  CHECK(gpu.counters().last_resorts == 6);
  CHECK(conv.plan().rung == "last-resort");
  CHECK(o.notices.back().kind == cg::notice_kind::last_resort);

  if (has_no_engine) return;  // convguard's own convolution would come next
  accepts = false;
  CHECK(count_calls(failure_of<cg::error>([&] { conv(t.buffers()); }).attempts, "last-resort") == 1);
  machine->clear_rules();
  conv(t.buffers());
  CHECK(t.fault() == no_fault);
  CHECK(conv.plan().rung == "whole");
}

}  // namespace test
