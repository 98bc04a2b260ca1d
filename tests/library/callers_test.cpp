// What the calling program may do around a call, and what it may be short of.
#include <cuda_fp16.h>
#include <pthread.h>
#include <unistd.h>

#include <set>

#include "library/harness.hpp"

namespace test {
namespace {

constexpr const char* execute = "cudnnBackendExecute";
constexpr int no_device_memory = CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;

cg::problem vocoder(std::int64_t length) {
  return layer({1, 128, length}, {128, 128, 7}, cg::geometry{}.padding(9).dilation(3));
}

}  // namespace

TEST_CASE("a callback may destroy what called it") {
  const simulated machine;
  const bool from_observer = GENERATE(false, true);
  const bool one_line = GENERATE(false, true);
  trial t(small_layer());
  auto p = std::make_unique<cg::problem>(t.p);
  std::optional<cg::context> gpu;
  std::optional<cg::convolution> prepared;
  const auto destroy_all = [&](const auto& /*unused*/) {
    prepared.reset();
    gpu.reset();
    p.reset();
  };
  cg::options o;
  if (from_observer)
    o.observer = [&](const cg::notice& n) { n.kind == cg::notice_kind::recovery ? destroy_all(n) : void(); };
  if (!from_observer) o.reclaim_hooks.emplace_back(destroy_all);
  prepared.emplace(gpu.emplace(o), t.p, "a label too long to be kept inside its string");
  machine->fail(execute, no_device_memory, sim::nth(1));
  one_line ? void(cg::run(*gpu, *p, t.buffers())) : void((*prepared)(t.buffers()));
  CHECK_FALSE(gpu);
  CHECK(t.fault() == no_fault);
}

TEST_CASE("a thread that is cancelled in a callback ends") {
#if defined(__SANITIZE_ADDRESS__)
  SKIP("ASan does not see the unwinding of pthread_cancel, and then fails a check of its own on the stack");
#endif
  const simulated machine;
  struct cancelling_allocator final : cg::allocator {
    void* allocate(std::size_t /*unused*/, cudaStream_t /*unused*/) override { return cancel(), nullptr; }
    void deallocate(void* /*unused*/, std::size_t /*unused*/, cudaStream_t /*unused*/) noexcept override {}
    static bool cancel() { return pthread_cancel(pthread_self()) == 0 && usleep(1) == 0; }
  };
  const auto cancel = [](const auto&... /*unused*/) { return cancelling_allocator::cancel(); };
  const int callback = GENERATE(0, 1, 2, 3);
  cg::options o;
  if (callback == 0) o.observer = cancel;
  if (callback == 1) o.reclaim_hooks.emplace_back(cancel);
  if (callback == 2) o.last_resort = cancel;
  if (callback == 3) o.allocator = std::make_shared<cancelling_allocator>();
  machine->fail(execute, no_device_memory, callback == 2 ? sim::always : sim::nth(1));
  cg::context gpu(o);
  trial t(small_layer());
  std::function<void()> work = [&] { cg::run(gpu, t.p, t.buffers()); };
  pthread_t thread{};
  void* ending = nullptr;
  REQUIRE(pthread_create(
              &thread, nullptr,
              [](void* f) -> void* { return (*static_cast<std::function<void()>*>(f))(), nullptr; },
              &work) == 0);
  pthread_join(thread, &ending);
  CHECK(ending == PTHREAD_CANCELED);
  gpu.synchronize();  // it is no longer in a call
  CHECK(gpu.memory().held_bytes <= gpu.memory().peak_bytes);
}

TEST_CASE("prepared convolutions share one workspace, which a trim gives back") {
  const simulated machine(card("h100", false));
  const cg::stream queue;
  cg::context gpu = cg::context().sibling(queue.get());
  const cg::device_buffer x(32 * mib);
  const cg::device_buffer w(mib);
  const cg::device_buffer y(32 * mib);
  std::vector<cg::convolution> buckets;
  for (std::int64_t i = 1; i <= 8; ++i)
    buckets.emplace_back(gpu, vocoder(8192 * i))(x.data(), w.data(), y.data());
  CHECK(gpu.memory().held_bytes == buckets.back().plan().workspace_bytes);
  gpu.trim();
  CHECK(gpu.memory().held_bytes == 0);
  buckets.front()(x.data(), w.data(), y.data());
  CHECK(gpu.memory().held_bytes == buckets.front().plan().workspace_bytes);
}

TEST_CASE("plans that no graph holds are freed when they are replaced") {
  const simulated machine;
  const cg::stream queue;
  cg::context gpu = cg::context().sibling(queue.get());
  trial t(small_layer());
  cg::convolution prepared(gpu, t.p);
  std::set<std::size_t> descriptors;
  for (int cycle = 0; cycle < 10; ++cycle) {
    machine->fail(execute, no_device_memory, sim::first(2));
    for (int call = 0; call < 9; ++call) prepared(t.buffers());
    gpu.synchronize();
    if (cycle > 0) descriptors.insert(machine->live().descriptors);
  }
  CHECK(gpu.counters().restorations == 10);
  CHECK(descriptors.size() == 1);
}

TEST_CASE("idle workspace is named when an allocation fails") {
  const simulated machine(card("h100", false));
  cg::context gpu;
  blank_tensors(resnet_layer()).run(gpu);
  machine->set_free(mib);
  const cg::report r = failure_of<cg::memory_error>([] { const cg::device_buffer more(20 * mib); });
  CHECK(r.memory.held_bytes >= gpu.memory().held_bytes);
  CHECK_THAT(r.remedy, ContainsSubstring("trim()"));
  gpu.trim();
  CHECK_NOTHROW(cg::device_buffer(20 * mib));
}

TEST_CASE("a bias gradient makes room as any call does") {
  const simulated machine;
  int hooks = 0;
  watched_options o;
  o.reclaim_hooks.emplace_back([&](std::size_t /*unused*/) { ++hooks; });
  cg::context gpu(o);
  const cg::device_buffer dy(std::vector<float>(24, 1));
  const cg::device_buffer db(std::vector<float>(2, 0));
  machine->fail("cuLaunchKernel", cudaErrorMemoryAllocation, sim::first(2));
  cg::backward_bias(gpu, {dy.data<float>(), {3, 2, 2, 2}}, {db.data<float>(), {2}});
  CHECK(db.download<float>() == std::vector<float>{12, 12});
  CHECK(hooks == 1);
  CHECK(count_calls(o.notices.at(0).attempts, "trim") == 1);
}

TEST_CASE("a prepared call checks the type of every pointer") {
  const simulated machine;
  cg::context gpu;
  cg::problem p = with_bias_and_relu(small_layer());
  p.residual = p.y;
  trial t(p);
  cg::convolution prepared(gpu, p);
  const auto half = [&](std::size_t i) { return static_cast<__half*>(t.at[i]); };
  const auto single = [&](std::size_t i) { return static_cast<float*>(t.at[i]); };
  CHECK_THROWS_AS(prepared(half(0), half(1), half(2), single(3), half(4)), cg::invalid_problem);
  CHECK_THROWS_AS(prepared(t.at[0], t.at[1], t.at[2], t.at[3], single(4)), cg::invalid_problem);
  CHECK_THROWS_WITH(prepared(half(0), half(1), half(2), nullptr, single(4)),
                    ContainsSubstring("another type"));
  // NOLINTNEXTLINE(modernize-use-nullptr): as older code writes it.
  CHECK_THROWS_WITH(prepared(single(0), half(1), half(2), NULL, 0), ContainsSubstring("another type"));
  prepared(half(0), half(1), half(2), half(3), t.at[4]);
  CHECK(t.fault() == no_fault);
}

TEST_CASE("a prepared convolution describes the plan that ran") {
  const simulated machine;
  cg::context gpu;
  cg::problem p =
      layer({4, 32, 8, 8}, {32, 32, 3, 3}, {}, cg::dtype::f16, cg::direction::forward, cg::layout::nhwc);
  trial aligned(p);
  cg::convolution prepared(gpu, p);
  p.x.alignment = p.y.alignment = 2;
  trial odd(p);
  REQUIRE(gpu.plan(odd.p).workspace_bytes != gpu.plan(aligned.p).workspace_bytes);
  for (const trial* t : {&odd, &aligned}) {
    prepared(t->buffers());
    CHECK(prepared.plan().workspace_bytes == gpu.plan(t->p).workspace_bytes);
  }
  gpu.synchronize();
}

TEST_CASE("variables are read as people type them") {
  for (const char* yes : {"1", "true", "TRUE", " Yes", "on"}) {
    const environment_variable v("CONVGUARD_VERIFY", yes);
    CHECK(cg::detail::effective({}).policy.verify);
  }
  for (const char* no : {"0", "False", "no", "OFF"}) {
    const environment_variable v("CONVGUARD_VERIFY", no);
    CHECK_FALSE(cg::detail::effective({}).policy.verify);
  }
  CHECK(cg::detail::parse_limit(" NONE") == cg::unlimited);
  for (const char* name : {"CONVGUARD_MEMORY_CAP", "CONVGUARD_WORKSPACE_LIMIT"}) {
    for (const std::string value : {"50", "50B", "50MiB", "0", "67108864"}) {
      const environment_variable v(name, value.c_str());
      watched_options o;
      cg::detail::effective(o);
      CHECK(o.notices.size() == (value == "50" ? 1 : 0));
    }
  }
}

TEST_CASE("a one-line call never takes the plan of a call that differs in one argument") {
  const simulated machine(card("h100", false));
  cg::context gpu;
  const cg::device_buffer memory(std::vector<float>(8192));
  const auto at = [&](int offset, cg::layout order = cg::layout::nchw) {
    return cg::tensor(memory.data<float>() + offset, {2, 4, 4, 4}, order);
  };
  const cg::tensor w(memory.data<float>() + 4096, {4, 4, 3, 3});
  const cg::geometry same = cg::geometry{}.padding(1);
  const cg::epilogue plain;
  const std::vector<std::function<void()>> others{
      [&] { cg::forward(gpu, at(1), w, at(1024), same); },
      [&] { cg::forward(gpu, at(0, cg::layout::nhwc), w, at(1024), same); },
      [&] { cg::forward(gpu, at(0), w, at(1025), same); },
      [&] {
        cg::forward(gpu, at(0), {memory.data<float>() + 4097, {4, 4, 3, 3}}, at(1024), same);
      },
      [&] { cg::forward(gpu, at(0), w, at(1024), same.flip_filter()); },
      [&] { cg::forward(gpu, at(0), w, at(1024), same, plain.alpha(2)); },
      [&] { cg::forward(gpu, at(0), w, at(1024), same, plain.beta(2)); },
      [&] { cg::forward(gpu, at(0), w, at(1024), same, plain.relu()); },
      [&] {
        cg::forward(gpu, at(0), w, at(1024), same, plain.bias({memory.data<float>(), {4}}));
      },
      [&] { cg::forward(gpu, at(0), w, at(1024), same, plain.residual(at(2048))); },
      [&] { cg::forward(gpu, at(0), w, at(1024), same, plain.residual(at(2048), 2)); },
      [&] { cg::forward(gpu, at(0), w, at(1024), same, plain.residual(at(1024), 2)); },
      [&] { cg::backward_data(gpu, at(0), w, at(1024), same); },
      [&] { cg::transposed(gpu, at(0), w, at(1024), same); }};
  for (const bool after_plain_call : {true, false}) {
    gpu = cg::context();
    std::uint64_t plans = after_plain_call ? 1 : 0;
    for (const auto& other : others) {
      for (int i = 0; after_plain_call && i < 2; ++i) cg::forward(gpu, at(0), w, at(1024), same);
      for (int i = 0; i < 3; ++i) other();
      CHECK(gpu.counters().plans_built == ++plans);
    }
    gpu.synchronize();
  }
}

TEST_CASE("problems that differ in any one number have different hashes") {
  cg::problem base = small_layer();
  base.residual = base.y;
  const std::vector<void (*)(cg::problem&, int)> changes{
      [](cg::problem& p, int i) { p.alpha = 1.0 / i; },
      [](cg::problem& p, int i) { p.beta = i; },
      [](cg::problem& p, int i) { p.residual_scale = i; },
      [](cg::problem& p, int i) { p.x.strides[0] += i; },
      [](cg::problem& p, int i) { p.w.strides[0] += i; },
      [](cg::problem& p, int i) { p.residual->strides[0] += i; },
      [](cg::problem& p, int i) { p.geometry.dilations = {i}; },
      [](cg::problem& p, int i) {
        p.geometry.pad_end = {1, i};
      }};
  for (const auto change : changes) {
    std::set<std::size_t> hashes;
    for (int i = 1; i <= 500; ++i) {
      cg::problem p = base;
      change(p, i);
      hashes.insert(cg::detail::problem_hash{}(p));
    }
    CHECK(hashes.size() == 500);
  }
}

}  // namespace test
