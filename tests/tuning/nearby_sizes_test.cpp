// What tuning has found holds for nearby sizes, in memory and through the file. Its winner is checked.
#include <catch2/generators/catch_generators.hpp>

#include <convguard/detail/tuning/cache_key.hpp>

#include "support.hpp"

namespace {

cg::problem of_length(std::int64_t length, std::int64_t batch = 1) {
  const cg::tensor x{cg::dtype::f32, {batch, 16, length}};
  return cg::problem::forward(x, {cg::dtype::f32, {16, 16, 3}}, x, cg::geometry{}.padding(1));
}

struct computing : simulated {
  computing() { card.reset(sim::machine{}); }
};

}  // namespace

TEST_CASE_METHOD(simulated, "a tuned choice serves nearby sizes with no launch, and others are tuned") {
  card.scale_time(sim::match{}.engine(plain_engine), 0.001);
  tune();
  const bool through_file = GENERATE(false, true);
  if (through_file) options.cache = cg::cache_file(path());
  cg::context gpu(options);
  REQUIRE(cg::convolution(gpu, of_length(55'000, 32)).plan().tuned);
  if (through_file) {
    options.cache = cg::cache_file(path());
    options.tuning = GENERATE(false, true) ? options.tuning : nullptr;
    gpu = cg::context(options);
  }
  const std::uint64_t launches = card.counts().launches;
  for (const cg::problem& p : {of_length(55'001, 32), of_length(70'000, 27)}) {
    const cg::plan_info plan = cg::convolution(gpu, p).plan();
    CHECK((plan.cached && plan.engine == plain_engine && plan.why_slow.empty()));
  }
  CHECK(card.counts().launches == launches);
  CHECK_FALSE(cg::convolution(gpu, of_length(5000, 32)).plan().cached);
}

TEST_CASE_METHOD(simulated,
                 "a choice that cuDNN refuses at a nearby size, or that does not fit there, is made anew") {
  card.scale_time(sim::match{}.engine(plain_engine), 0.001);
  const auto is_odd = [](const sim::convolution& c) { return c.x.dims[3] % 2 == 1; };
  if (GENERATE(false, true)) {
    card.remove_engines(sim::match{}.engine(plain_engine).when(is_odd));
  } else {
    card.inflate_workspace(sim::match{}.engine(plain_engine).when(is_odd), sim::gib);
  }
  options.policy.workspace_limit = 64 * sim::mib;
  tune();
  cg::context gpu(options);
  int timed = 0;
  for (std::int64_t length = 50'000; length < 50'010; ++length) {
    const cg::plan_info plan = cg::convolution(gpu, of_length(length)).plan();
    CHECK((plan.engine == plain_engine) == (length % 2 == 0));
    timed += plan.tuned ? 1 : 0;
  }
  CHECK(timed == 2);
}

TEST_CASE_METHOD(simulated, "a split that no longer fits is tuned once more, and not at each length") {
  card.remove_engines(sim::match{}.tensor_core(false));
  const auto sized = [](std::int64_t length) { return layer(12, 64, length); };
  options.policy.workspace_limit = prepare(sized(48)).workspace_bytes * 11 / 20;
  options.tuning = cg::autotune(std::chrono::milliseconds(1));
  cg::context gpu(options);
  int timed = 0;
  for (std::int64_t length = 49; length < 60; ++length)
    timed += cg::convolution(gpu, sized(length)).plan().tuned ? 1 : 0;
  CHECK(timed == 2);
}

TEST_CASE("the keys of a file fall into the same size classes as their problems") {
  const auto key = [](const cg::problem& p) {
    return cg::detail::size_class_key(cg::detail::problem_key(p));
  };
  std::vector<cg::problem> all;
  for (const std::int64_t batch : {1, 2, 3, 5, 6}) {
    for (const std::int64_t size : {1, 11, 12, 22, 23})
      all.insert(all.end(), {of_length(size, batch),
                             layer(batch, 8, size, cg::epilogue{}.bias({cg::dtype::f32, {batch, 8}}))});
  }
  for (const cg::problem& a : all) {
    for (const cg::problem& b : all)
      REQUIRE((key(a) == key(b)) == (cg::detail::size_class(a) == cg::detail::size_class(b)));
  }
}

TEST_CASE_METHOD(computing, "a winner that is wrong is banned, at nearby sizes and in later processes too") {
  const cg::problem p = layer(2, 8, 8);
  const std::int64_t fastest = GENERATE(false, true) ? prepare(p).engine : plain_engine;
  card.scale_time(sim::match{}.when([=](const sim::convolution& c) { return c.engine != fastest; }), 100);
  card.on_launch(
      {sim::match{}.engine(fastest), GENERATE(sim::effect::wrong_in_last_tenth, sim::effect::nan)});
  options.tuning = cg::autotune(std::chrono::minutes(5));
  options.cache = cg::cache_file(path());
  const cg::plan_info plan = prepare(p);
  CHECK((plan.tuned && plan.engine != fastest));
  CHECK(mentions(warnings, "engine " + std::to_string(fastest) + " gave wrong results while tuning"));

  // Without the choice itself, only the file's ban keeps the engine out.
  std::istringstream lines(contents_of(path()));
  std::string bans;
  for (std::string line; std::getline(lines, line);)
    bans += cg::detail::contains(line, "| tuned |") ? "" : line + "\n";
  put(path(), bans);
  options.cache = cg::cache_file(path());
  card.take_launches();
  CHECK(prepare(layer(2, 8, 9)).tuned);
  for (const sim::convolution& c : card.take_launches()) REQUIRE(c.engine != fastest);
}

TEST_CASE_METHOD(computing, "the check of a winner raises no false alarm") {
  const cg::dtype type = GENERATE(cg::dtype::f32, cg::dtype::f16, cg::dtype::bf16);
  const cg::tensor x{type, {2, 16, 48, 48}}, w{type, {16, 16, 1, 1}};  // x is longer than the noise's period
  const cg::epilogue e = cg::epilogue{}.bias({type, {16}}).relu();
  options.tuning = cg::autotune(std::chrono::milliseconds(1));
  for (const cg::problem& p :
       {cg::problem::forward(x, w, x, {}, e.beta(1)), cg::problem::backward_data(x, w, x),
        cg::problem::forward(x, w, x, {}, e.residual_after_in_place()),
        cg::problem::backward_filter(x, x, w, {}, cg::epilogue{}.beta(1))})
    CHECK(prepare(p).tuned);
  CHECK(warnings.empty());
}
