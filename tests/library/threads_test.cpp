// Many threads, streams and devices; and many shapes.
#include <malloc.h>

#include <atomic>
#include <thread>

#include "library/harness.hpp"

namespace test {

TEST_CASE("eight threads on two devices share what they learn") {
  sim::machine two;
  two.devices = 2;
  const any_gpu machine(two);
  int devices = 0;
  REQUIRE(cudaGetDeviceCount(&devices) == cudaSuccess);
  std::atomic<int> notices{0};
  std::vector<cg::context> roots;
  for (int device = 0; device < std::min(devices, 2); ++device) {
    cg::options o;
    o.device = device;
    o.cache_capacity = 2;
    o.memory.cap_bytes = 200 << 10;
    o.observer = [&](const cg::notice& /*unused*/) { ++notices; };
    roots.emplace_back(o);
  }
  if (sim::present())
    sim::control().on_launch({sim::match{}, sim::effect::fail, CUDNN_STATUS_EXECUTION_FAILED, 3});

  std::array<std::string, 8> faults;
  std::atomic<int> recalled{0};
  std::vector<std::thread> threads;
  threads.reserve(faults.size());
  for (std::size_t i = 0; i < faults.size(); ++i) {
    threads.emplace_back([&, i] {
      const cg::outcome done = cg::try_call([&] {
        const cg::context& root = roots[i % roots.size()];
        cudaSetDevice(root.device());
        const cg::stream stream;
        cg::context gpu = root.sibling(stream.get());
        for (std::size_t round = 0; round < 12; ++round) {
          trial t(cg::with_batch(small_layer(directions[(i + round) % 3]), 1), static_cast<unsigned>(i + 1));
          faults[i] += t.run(gpu);
          recalled += t.info.cached ? 1 : 0;
          if (round % 5 == 4) gpu.trim();
        }
      });
      if (!done) faults[i] += cg::to_string(done.report());
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::string& fault : faults) CHECK(fault == no_fault);
  CHECK(recalled > 48);
  CHECK(roots[0].memory().peak_bytes <= 200 << 10);
  if (sim::present()) CHECK(notices > 0);
}

TEST_CASE("a second thread in one context is refused") {
  const simulated machine;
  std::optional<cg::context> gpu;
  cg::outcome intrusion;
  cg::options o;
  o.observer = [&](const cg::notice& /*unused*/) {
    std::thread([&] { intrusion = cg::try_call([&] { gpu->trim(); }); }).join();
  };
  gpu.emplace(o);
  machine->on_launch({sim::match{}, sim::effect::fail, CUDNN_STATUS_EXECUTION_FAILED, 1});
  CHECK(trial(small_layer()).run(*gpu) == no_fault);
  REQUIRE_FALSE(intrusion);
  CHECK(intrusion.report().cause == cg::cause::invalid_usage);
}

#if !defined(__SANITIZE_THREAD__)  // which replaces the allocator that is measured
TEST_CASE("distinct shapes leave host memory bounded") {
  const char* asked = std::getenv("CONVGUARD_TEST_SHAPES");
  const std::int64_t count = asked != nullptr ? std::stoll(asked) : 4000;
  const simulated machine;
  machine->set_empty_launches(true);
  cg::options o;
  if (asked == nullptr) o.cache_capacity = 64;
  cg::context gpu(o);
  const std::array<cg::device_buffer, 3> memory{cg::device_buffer(16 * mib), cg::device_buffer(mib),
                                                cg::device_buffer(16 * mib)};
  std::size_t early = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i == count / 4) early = mallinfo2().uordblks;
    const std::int64_t taps = i % 2 == 0 ? 3 : 1;  // cuBLASLt takes part in planning the second kind
    cg::run(gpu, layer({1, 8, 3 + i % 400, 3 + i / 400}, {8, 8, taps, taps}),
            {memory[0].data(), memory[1].data(), memory[2].data()});
  }
  const std::size_t late = mallinfo2().uordblks;
  if (asked != nullptr)
    WARN("heap after a quarter " << early / mib << " MiB, at the end " << late / mib << " MiB");
  CHECK(gpu.counters().plans_built == static_cast<std::uint64_t>(count));
  CHECK(late < early + early / 20);
}
#endif

}  // namespace test
