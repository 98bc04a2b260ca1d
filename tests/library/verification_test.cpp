#include <limits>

#include "library/harness.hpp"

namespace test {

TEST_CASE("verification bars a bad engine, and gives the rule that keeps it out") {
  const simulated machine;
  const sim::effect fault = GENERATE(sim::effect::nan, sim::effect::wrong, sim::effect::wrong_in_last_tenth,
                                     sim::effect::overrun_workspace);
  const cg::direction way = GENERATE(from_range(directions));
  trial t(with_beta(layer({2, 32, 6, 6}, {32, 32, 3, 3}, {}, cg::dtype::f16, way),
                    way == cg::direction::forward ? 0 : 1));
  watched_options o;
  o.policy.verify = true;
  cg::context gpu(o);
  const std::int64_t bad = gpu.plan(t.p).engine;
  machine->on_launch({sim::match{}.engine(bad), fault});
  if (fault == sim::effect::overrun_workspace) machine->inflate_workspace(sim::match{}.engine(bad), mib);
  CHECK(t.run(gpu) == no_fault);
  CHECK(t.info.engine != bad);

  const auto found = std::find_if(t.info.attempts.begin(), t.info.attempts.end(),
                                  [](const cg::attempt& a) { return a.call == "verify"; });
  REQUIRE(found != t.info.attempts.end());
  cg::options pasted;
  pasted.errata.add(found->reason.substr(found->reason.find("direction=")));
  CHECK(cg::context(pasted).plan(t.p).engine == t.info.engine);

  const std::uint64_t waits = machine->counts().synchronisations;
  cg::run(gpu, t.p, t.buffers());
  CHECK(machine->counts().synchronisations == waits);
}

TEST_CASE("when every engine is wrong, the cause says so and the output is put back") {
  const simulated machine;
  machine->on_launch({sim::match{}, sim::effect::wrong});
  cg::options o;
  o.policy.verify = true;
  cg::context gpu(o);
  trial t(with_beta(cg::with_batch(small_layer(), 1), 1));
  const cg::report r = failure_of<cg::execution_error>([&] { t.run(gpu); });
  CHECK(r.cause == cg::cause::wrong_results);
  CHECK_FALSE(r.output_touched);
  CHECK(t.untouched());
}

TEST_CASE("an input that is not finite proves nothing, so the next call is verified") {
  const simulated machine;
  cg::options o;
  o.policy.verify = true;
  cg::context gpu(o);
  trial t(small_layer());
  machine->on_launch({sim::match{}.engine(gpu.plan(t.p).engine), sim::effect::nan});
  cg::detail::store(t.p.x.type, t.host(role::x).data(), 5, std::numeric_limits<double>::infinity());
  t.upload();
  cg::run(gpu, t.p, t.buffers());
  CHECK(gpu.counters().recoveries == 0);
  CHECK(trial(t.p).run(gpu) == no_fault);
  CHECK(gpu.counters().recoveries == 1);
}

TEST_CASE("nor does data that hides the convolution") {
  const simulated machine;
  cg::options o;
  o.policy.verify = true;
  cg::context gpu(o);
  trial t(with_bias_and_relu(small_layer()));
  const auto [hiding, value] =
      GENERATE(std::pair{role::x, 0.0}, std::pair{role::w, 0.0}, std::pair{role::bias, -1000.0});
  fill(t, hiding, value);
  const std::int64_t engine = cg::run(gpu, t.p, t.buffers()).engine;
  gpu.synchronize();
  machine->on_launch({sim::match{}.engine(engine), sim::effect::wrong});
  CHECK(trial(t.p).run(gpu) == no_fault);
  CHECK(gpu.counters().recoveries == 1);
}

TEST_CASE("each size is verified, though a nearby one was right") {
  const simulated machine;
  cg::options o;
  o.policy.verify = true;
  if (GENERATE(false, true)) o.tuning = cg::autotune();
  cg::context gpu(o);
  trial even(small_layer());
  REQUIRE(even.run(gpu) == no_fault);
  machine->on_launch(
      {sim::match{}.engine(even.info.engine).when([](const sim::convolution& c) { return c.x.dims[0] == 7; }),
       sim::effect::nan});
  CHECK(trial(cg::with_batch(even.p, 7)).run(gpu) == no_fault);
}

TEST_CASE("a sum of millions of terms is still held to a few percent") {
  constexpr double length = 256.0 * 224 * 224;
  const double norm = std::sqrt(length);  // of products with unit variance, and so the typical result
  CHECK(cg::detail::tolerance({norm, norm, 0.64 * length, norm, 1.5 * norm}, norm,
                              static_cast<std::int64_t>(length), cg::dtype::f32,
                              {true, false}) < 0.05 * norm);
}

TEST_CASE("verification raises no false alarm in 1,000 healthy problems") {
  const any_gpu machine;
  watched_options o;
  o.policy.verify = true;
  cg::context gpu(o);
  problem_source source(6);
  for (unsigned i = 0; i < 1000; ++i) {
    // Now and then a long sum, and data of one sign, whose rounding errors do not cancel.
    const auto type = static_cast<cg::dtype>(i / 100 % 4);
    trial t(i % 100 == 0 ? layer({16, 2, 32, 32}, {2, 2, 1, 2}, {}, type, cg::direction::backward_filter)
                         : source.any(),
            i + 1);
    if (i % 3 == 0) {
      for (const role r : {role::x, role::w, role::y}) {
        std::vector<char>& bytes = t.host(r);
        for (std::size_t sign = size_of(t.p.x.type) - 1; sign < bytes.size(); sign += size_of(t.p.x.type))
          bytes[sign] &= 0x7f;
      }
      t.upload();
    }
    INFO(cg::to_string(t.p));
    REQUIRE(count_calls(cg::run(gpu, t.p, t.buffers()).attempts, "verify") == 0);
  }
}

TEST_CASE("a check at one scale, or one that the scale blinds, does not vouch for another") {
  const simulated machine;
  const cg::stream stream;
  cg::options o = on_stream(stream);
  o.policy.verify = true;
  cg::context gpu(o);
  trial t(small_layer());
  t.p.alpha = GENERATE(1.0, 0.0);
  const std::int64_t engine = gpu.plan(t.p).engine;
  const captured_graph graph(stream.get(), [&] { cg::run(gpu, t.p, t.buffers()); });
  machine->on_launch({sim::match{}.engine(engine), sim::effect::wrong});
  t.p.alpha = 0.5;
  CHECK(t.run(gpu) == no_fault);
}

}  // namespace test
