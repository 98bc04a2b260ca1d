// Failures and rules that a test asks for.
#include <catch2/generators/catch_generators.hpp>

#include <functional>
#include <numeric>

#include "backend.hpp"

namespace sim_test {

namespace {

std::string outcomes_of_allocations(int tries) {
  std::string outcomes;
  void* memory = nullptr;
  while (tries-- > 0) outcomes += cudaMalloc(&memory, 8) == cudaSuccess ? '.' : 'x';
  return outcomes;
}

std::size_t differences(const floats& a, const floats& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), std::size_t{0}, std::plus<>{},
                            std::not_equal_to<>{});
}

}  // namespace

TEST_CASE_METHOD(fresh, "a named call fails on the chosen occasions") {
  const auto [when, expected] = GENERATE(table<sim::occasions, std::string>(
      {{sim::always, "xxxx"}, {sim::nth(2), ".x.."}, {sim::from(3), "..xx"}, {sim::first(2), "xx.."}}));
  gpu.fail("cudaMalloc", cudaErrorMemoryAllocation, when);
  CHECK(outcomes_of_allocations(4) == expected);
  CHECK(gpu.calls_to("cudaMalloc") == 4);
  gpu.clear_rules();
  CHECK(outcomes_of_allocations(1) == ".");
  CHECK_THROWS_AS(gpu.fail("cudaMallok", 2), std::invalid_argument);
}

TEST_CASE_METHOD(fresh, "a sweep strikes the nth call of any kind, once or for good") {
  const bool for_good = GENERATE(false, true);
  gpu.fail_nth_call(3, for_good);
  free_memory();
  CHECK(outcomes_of_allocations(4) == (for_good ? ".xxx" : ".x.."));
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  CHECK(gpu.last_injected() == "cudaMalloc");
  free_memory();
  CHECK(gpu.counts().calls == 6);
}

TEST_CASE_METHOD(fresh, "a random schedule depends on its seed alone") {
  const auto drawn = [&](std::uint64_t seed) {
    gpu.fail_at_random({seed, 0, 0, 0.5});
    return outcomes_of_allocations(64);
  };
  const auto first = drawn(1);
  CHECK(first == drawn(1));
  CHECK(first != drawn(2));
}

TEST_CASE_METHOD(fresh, "a release that is made to fail still releases") {
  gpu.fail("cudaFree", cudaErrorUnknown);
  gpu.fail("cudnnBackendDestroyDescriptor", CUDNN_STATUS_INTERNAL_ERROR);
  cudnnBackendDescriptor_t tensor = nullptr;
  CUDNN_OK(cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &tensor));
  CHECK(gpu.live().descriptors == 1);
  CHECK(cudnnBackendDestroyDescriptor(tensor) == CUDNN_STATUS_INTERNAL_ERROR);
  CHECK(cudaFree(allocate(8)) == cudaErrorUnknown);
  CHECK(gpu.live().total() == 0);
}

TEST_CASE_METHOD(fresh, "each effect spoils just the outputs that it says") {
  const auto data = patterns({});
  const auto right = naive({}, data);
  const prepared conv{layer{}, data};
  const auto spoiled_by = [&](sim::effect what) {
    gpu.on_launch({{}, what, CUDNN_STATUS_INTERNAL_ERROR, 1});
    const bool fails = what == sim::effect::fail || what == sim::effect::fail_after_partial_write;
    CHECK(conv.execute() == (fails ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS));
    const auto result = conv.result();
    CHECK(all_nan(result) == (what == sim::effect::nan));
    CHECK(conv.run() == right);
    return differences(result, right);
  };
  CHECK(spoiled_by(sim::effect::nan) == right.size());
  CHECK(spoiled_by(sim::effect::wrong) == right.size());
  CHECK(spoiled_by(sim::effect::wrong_in_last_tenth) == right.size() / 10);
  CHECK(spoiled_by(sim::effect::fail) == 0);
  CHECK(spoiled_by(sim::effect::fail_after_partial_write) == right.size() / 2);

  gpu.fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::nth(1),
           sim::moment::after_partial_write);
  CHECK(conv.execute() == CUDNN_STATUS_EXECUTION_FAILED);
  CHECK(differences(conv.result(), right) == right.size() / 2);

  gpu.on_launch({{}, sim::effect::sticky_fault});
  CUDNN_OK(conv.execute());
  CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
}

TEST_CASE_METHOD(fresh, "an engine can write past its workspace unnoticed") {
  gpu.inflate_workspace({}, 64);
  prepared conv{layer{}, patterns({})};
  const floats zeros(48);
  conv.workspace = reinterpret_cast<char*>(upload(zeros));
  gpu.on_launch({{}, sim::effect::overrun_workspace});
  CHECK(conv.run() == naive({}, patterns({})));
  CHECK(differences(download(conv.workspace + 64, 32), zeros) == 16);
}

TEST_CASE_METHOD(fresh, "a rule strikes only the launches that it matches") {
  const prepared conv{layer{}, patterns({})};
  CUDNN_OK(conv.execute());
  const auto logged = gpu.take_launches().at(0);
  CHECK(logged.x.dims == conv.shape.x);
  CHECK(logged.workspace_bytes == conv.workspace_bytes);
  const auto strikes = [&](const sim::match& where) {
    gpu.clear_rules();
    gpu.on_launch({where});
    return conv.execute() != CUDNN_STATUS_SUCCESS;
  };
  const sim::match any;
  CHECK(strikes(any.engine(logged.engine).tensor_core(logged.tensor_core).fused(false).over_elements(575)));
  CHECK_FALSE(strikes(any.engine(logged.engine + 1)));
  CHECK_FALSE(strikes(any.over_elements(576)));
  CHECK(strikes(any.over_bytes(576)));
  CHECK_FALSE(strikes(any.pass(sim::direction::backward_data)));
  CHECK_FALSE(strikes(any.ambiguous_strides()));
}

TEST_CASE("strides are ambiguous when a filter of size 1 is in the other layout") {
  sim::convolution c;
  c.x = c.y = {CUDNN_DATA_FLOAT, {2, 3, 4, 4}, {48, 1, 12, 3}};
  c.w = {CUDNN_DATA_FLOAT, {3, 3, 1, 1}, {3, 1, 1, 1}};
  CHECK(sim::match{}.ambiguous_strides()(c));
  c.w.strides = {3, 1, 3, 3};
  CHECK_FALSE(sim::match{}.ambiguous_strides()(c));
}

TEST_CASE_METHOD(fresh, "removed engines leave the ranking, and their plans do not build") {
  layer uneven;
  uneven.pad_begin = {0, 0};
  auto* const handle = make_handle();
  const auto ranked = rank_engines(make_graph(handle, uneven), 1);
  gpu.remove_engines(sim::match{}.asymmetric_padding());
  CHECK(rank_engines(make_graph(handle, uneven), 8).empty());
  CHECK_FALSE(make_plan(handle, ranked.at(0)));

  const auto first_engine = [&] {
    CHECK(prepared{layer{}, patterns({})}.run() == naive({}, patterns({})));
    return gpu.take_launches().at(0).engine;
  };
  const auto usual = first_engine();
  gpu.remove_engines(sim::match{}.engine(usual));
  CHECK(first_engine() != usual);
}

TEST_CASE_METHOD(fresh, "an inflated workspace shows in the configuration and in the plan") {
  gpu.inflate_workspace(sim::match{}.pass(sim::direction::backward_filter), 8 * gib);
  layer l;
  CHECK(prepared{l}.workspace_bytes < gib);
  l.pass = sim::direction::backward_filter;
  const prepared conv{l};
  CHECK(conv.workspace_bytes == 8 * gib);
#if CUDNN_VERSION >= 90800
  CHECK(number(rank_engines(conv.graph, 1).at(0), CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE) == std::int64_t{8}
                                                                                              << 30);
#endif
}

}  // namespace sim_test
