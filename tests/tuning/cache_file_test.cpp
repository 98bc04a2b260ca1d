#include <sys/stat.h>

#include <catch2/generators/catch_generators.hpp>

#include <atomic>
#include <functional>
#include <thread>

#include <convguard/detail/tuning/cache_index.hpp>

#include "support.hpp"

namespace {

struct with_cache : simulated {
  /// As a new process would.
  cg::plan_info restart(const cg::problem& p = large_layer()) {
    options.cache = cg::cache_file(path());
    return prepare(p);
  }

  /// Stores `plain_engine` as the tuned choice, and leaves tuning off.
  void store_tuned(const cg::problem& p = large_layer()) {
    card.scale_time(sim::match{}.engine(plain_engine), 0.001);
    tune();
    REQUIRE(restart(p).engine == plain_engine);
    options.tuning = nullptr;
    card.clear_rules();
  }

  /// Gives the file's first entry another choice, with a sound checksum.
  void forge(const std::string& choice) const {
    cg::detail::cache_index index;
    index.absorb(contents_of(path()));
    put(path(),
        "convguard cache 1\n" + cg::detail::cache_line(index.in_order().at(0)->first, {true, choice}));
  }
};

}  // namespace

TEST_CASE_METHOD(with_cache, "a stored choice needs neither a search nor a launch") {
  options.policy.workspace_limit = GENERATE(cg::unlimited, 8 * sim::mib);
  tune();
  const cg::plan_info first = restart();
  const std::string stored = contents_of(path());
  const sim::counters before = card.counts();
  const cg::plan_info second = restart();
  CHECK((first.tuned && !first.cached && second.cached));
  CHECK(second.engine == first.engine);
  CHECK(second.slices == first.slices);
  CHECK(second.workspace_bytes == first.workspace_bytes);
  CHECK(card.counts().heuristic_queries == before.heuristic_queries);
  CHECK(card.counts().launches == before.launches);
  CHECK(contents_of(path()) == stored);
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(with_cache, "each type and epilogue has an entry of its own, which serves any scales") {
  const cg::tensor per_channel{cg::dtype::f32, {16}};
  const cg::epilogue biased = cg::epilogue{}.bias(per_channel);
  std::vector<cg::problem> layers;
  for (const cg::epilogue& e :
       {biased, biased.relu(), biased.activate(cg::activation::elu), biased.activate(cg::activation::elu, 2),
        biased.relu().residual_after_in_place(), biased.channel_scale(per_channel),
        cg::epilogue{}.bias({cg::dtype::f32, {2, 16}}), cg::epilogue{}.alpha(3).beta(0.5)})
    layers.push_back(layer(2, 16, 8, e));
  for (const cg::dtype inputs : {cg::dtype::f16, cg::dtype::int8}) {
    cg::problem& mixed = layers.emplace_back(layers[0]);
    mixed.x.type = mixed.w.type = inputs;
  }
  for (const cg::problem& p : layers) CHECK_FALSE(restart(p).cached);
  layers.push_back(layer(2, 16, 8, cg::epilogue{}.alpha(0.125).beta(7)));
  for (const cg::problem& p : layers) CHECK(restart(p).cached);
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(with_cache,
                 "an untuned choice serves until somebody tunes, and never replaces a tuned one") {
  CHECK_FALSE(restart().cached);
  CHECK(cg::detail::contains(contents_of(path()), "| untuned |"));
  CHECK(restart().cached);
  store_tuned();
  CHECK(restart().engine == plain_engine);

  options.errata.add("direction=forward engine=0");
  const cg::plan_info barred = restart();
  CHECK_FALSE(barred.cached);
  CHECK(barred.engine != plain_engine);
  options.errata = {};
  CHECK(restart().engine == plain_engine);
}

TEST_CASE_METHOD(with_cache, "an entry that names its scales still hits, until the layer is tuned") {
  const cg::problem p = layer(32, 64, 56, cg::epilogue{}.alpha(0.5).beta(0.25));
  restart(p);
  cg::detail::cache_index index;
  index.absorb(contents_of(path()));
  const auto& [key, entry] = *index.in_order().at(0);
  put(path(), "convguard cache 1\n" +
                  cg::detail::cache_line(key.substr(0, key.find("alpha=")) + "alpha=0.5 beta=0.25", entry));
  CHECK(restart(p).cached);
  store_tuned(p);
  CHECK(restart(p).engine == plain_engine);
}

TEST_CASE_METHOD(with_cache, "a tuned choice that errata bar is tuned again") {
  store_tuned();
  options.errata.add("direction=forward engine=0");
  tune();
  CHECK(restart().tuned);
  const cg::plan_info next = restart();
  CHECK(next.cached);
  CHECK(next.engine != plain_engine);
}

TEST_CASE_METHOD(with_cache, "a stored choice is checked against the limit") {
  options.policy.workspace_limit = 8 * sim::mib;
  store_tuned();
  card.inflate_workspace(sim::match{}.engine(plain_engine), 9 * sim::mib);
  const cg::plan_info info = restart();
  CHECK_FALSE(info.cached);
  CHECK(info.workspace_bytes <= 8 * sim::mib);
}

TEST_CASE_METHOD(with_cache, "everything that bears on a choice is in its key") {
  const cg::problem p = layer(4, 8, 8);
  const std::vector<std::function<void(cg::problem&, cg::options&)>> changes{
      [](auto&, auto&) {},
      [](auto& q, auto&) { q = layer(3, 8, 8); },
      [](auto& q, auto&) { q.direction = cg::direction::backward_data; },
      [](auto& q, auto&) { q.x.type = q.w.type = q.y.type = cg::dtype::f16; },
      [](auto& q, auto&) { q.y.strides[0] *= 2; },
      [](auto& q, auto&) { q.w.alignment = 4; },
      [](auto& q, auto&) { q.geometry = q.geometry.padding(0).end_padding(2); },
      [](auto& q, auto&) { q.geometry = q.geometry.flip_filter(); },
      [](auto& q, auto&) { q.beta = 1; },
      [](auto& q, auto&) { q.activation = cg::activation::relu; },
      [](auto& q, auto&) { q.activation = cg::activation::relu, q.alpha = 1.0000001; },
      [](auto& q, auto&) { q.residual = q.y; },
      [](auto&, auto& o) { o.policy.workspace_limit = sim::gib; },
      [](auto&, auto& o) { o.memory.cap_bytes = 2 * sim::gib; },
      [](auto&, auto& o) { o.policy.deterministic = true; },
      [](auto&, auto& o) { o.policy.allow_tf32 = false; }};
  const cg::options usual = options;
  for (const bool stored : {false, true}) {
    for (const char* gpu : {"h100", "a100"}) {
      become(gpu);
      for (std::size_t i = 0; i < changes.size(); ++i) {
        cg::problem changed = p;
        changes[i](changed, options = usual);
        CAPTURE(gpu, i);
        CHECK(restart(changed).cached == stored);
      }
    }
  }
  cg::problem respelt = p;
  respelt.geometry = cg::geometry{}.padding({1, 1}).end_padding(1);
  options = usual;
  CHECK(restart(respelt).cached);
}

TEST_CASE_METHOD(with_cache, "what the ladder fell back on after a failure is not stored") {
  const cg::problem p = layer(2, 8, 8);
  const cg::device_buffer x(std::vector<float>(1024)), w(std::vector<float>(576)), y(4096);
  card.fail("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED, sim::nth(1));
  options.cache = cg::cache_file(path());
  cg::context gpu(options);
  cg::forward(gpu, {x.data<float>(), p.x.shape}, {w.data<float>(), p.w.shape}, {y.data<float>(), p.y.shape},
              p.geometry);
  gpu.synchronize();
  CHECK(gpu.counters().recoveries == 1);
  CHECK_FALSE(restart(p).cached);
}

TEST_CASE_METHOD(with_cache, "hostile numbers behind a sound checksum leave the choice to the ladder") {
  const cg::plan_info usual = restart();
  for (const char* choice :
       {"slices=1x1x1", "slices=0x1x1 engine=0", "slices=-1x1x1 engine=0", "slices=4097x1x1 engine=0",
        "slices=1048576x1048576x1048576 engine=0", "slices=9223372036854775807x2x2 engine=0",
        "slices=1x1x1 widened engine=0", "slices=1x1x1 engine=0 engine=0", "slices=1x1x1 engine=-1",
        "slices=1x1x1 engine=1048576", "slices=1x1x1 engine=4294967296", "slices=1x1x1 engine=38,k2=1048576",
        "slices=1x1x1 engine=38,k2=-1048576", "slices=1x1x1 engine=38,k1048576=1",
        "slices=1x1x1 engine=38,k2=1,k2=1", "slices=32x56x2 engine=38", "%n%s"}) {
    CAPTURE(choice);
    forge(choice);
    const cg::plan_info info = restart();
    CHECK_FALSE(info.cached);
    CHECK(info.engine == usual.engine);
  }
  forge("slices=2x1x1 engine=0");
  CHECK(restart().slices == 2);
}

TEST_CASE_METHOD(with_cache, "a bad file gives one warning, is left as it is, and stops nothing") {
  std::string reason = "not a regular file";
  const std::string elsewhere = folder + "/elsewhere";
  const auto holding = [&](const std::string& text, const char* expected) {
    put(path(), text);
    reason = expected;
  };
  SECTION("foreign") { holding("dear diary\n", "not a convguard cache"); }
  SECTION("zeros") { holding(std::string(5000, '\0'), "not a convguard cache"); }
  SECTION("nearly ours") { holding("convguard cache", "not a convguard cache"); }
  SECTION("other line ends") { holding("convguard cache 1\r\r# note\r", "not a convguard cache"); }
  SECTION("newer") { holding("convguard cache 12\nwho knows\n", "a newer convguard"); }
  SECTION("oversized") {
    holding("convguard cache 1\n", "larger than 16 MiB");
    fs::resize_file(path(), 17 * sim::mib);
  }
  SECTION("folder") { fs::create_directory(path()); }
  SECTION("FIFO") { REQUIRE(mkfifo(path().c_str(), 0600) == 0); }
  SECTION("link to a FIFO") {
    REQUIRE(mkfifo(elsewhere.c_str(), 0600) == 0);
    fs::create_symlink(elsewhere, path());
  }
  SECTION("link to a foreign file") {
    fs::create_symlink(elsewhere, path());
    holding("dear diary\n", "not a convguard cache");
  }
  SECTION("link to nothing") {
    fs::create_symlink(elsewhere, path());
    reason = "leads nowhere";
  }
  SECTION("link to itself") {
    fs::create_symlink(path(), path());
    reason = std::strerror(ELOOP);
  }
  const auto state = [&] {
    std::error_code ignored;
    return std::tuple(fs::symlink_status(path()).type(), fs::exists(elsewhere),
                      fs::is_regular_file(path(), ignored) ? contents_of(path()) : "");
  };
  const auto before = state();
  CHECK(restart().engine >= 0);
  CHECK(prepare(layer(2, 8, 8)).engine >= 0);
  CHECK(prepare(layer(2, 8, 8)).cached);  // from the store's memory
  REQUIRE(warnings.size() == 1);
  CHECK(mentions(warnings, reason));
  CHECK(mentions(warnings, path()));
  CHECK((state() == before));
}

TEST_CASE_METHOD(with_cache, "a damaged entry is skipped and replaced") {
  store_tuned();
  std::string text = contents_of(path());
  put(path(), text.replace(text.find("engine=0"), 8, "engine=1"));
  CHECK_FALSE(restart().cached);
  CHECK(mentions(warnings, "damaged"));
  warnings.clear();
  CHECK(restart().cached);
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(with_cache, "the path is checked and fixed when it is given") {
  CHECK_THROWS_AS(cg::cache_file(""), cg::usage_error);
  const fs::path before = fs::current_path();
  fs::current_path(folder);
  options.cache = cg::cache_file("new/folders/choices");
  fs::current_path(before);
  CHECK_FALSE(fs::exists(folder + "/new"));
  CHECK_FALSE(prepare(large_layer()).cached);
  CHECK(fs::is_regular_file(folder + "/new/folders/choices"));
}

TEST_CASE_METHOD(with_cache, "threads share a store") {
  constexpr int threads = 4;
  options.cache = cg::cache_file(path());
  std::vector<std::thread> running(threads);
  for (int t = 0; t < threads; ++t) {
    running[static_cast<std::size_t>(t)] = std::thread([this, t] {
      for (int n = 1; n <= 4; ++n) static_cast<void>(prepare(layer(n + t, 8, 8)));
    });
  }
  for (std::thread& t : running) t.join();
  for (int n = 1; n < 4 + threads; ++n) CHECK(restart(layer(n, 8, 8)).cached);
}

TEST_CASE_METHOD(with_cache, "a file of version 1 is still read, and its other entries are kept") {
  const std::string fixture = contents_of(VERSION_1_CACHE);
  put(path(), fixture);
  options.policy.workspace_limit = 8 * sim::mib;
  const cg::plan_info info = restart();
  CHECK(info.cached == (cudnnGetVersion() == 91900));
  if (info.cached) CHECK((info.engine == 38 && info.slices == 8));
  CHECK_FALSE(restart(layer(2, 8, 8)).cached);
  CHECK(contents_of(path()).size() > fixture.size());
  CHECK(cg::detail::starts_with(contents_of(path()), fixture));
  CHECK(warnings.empty());
}
