#include <fstream>

#include "library/harness.hpp"

namespace test {

TEST_CASE("built-in errata are narrow") {
  const cg::errata rules;
  const cg::problem volume = layer({1, 4, 8, 8, 8}, {4, 4, 3, 3, 3});
  const auto barred = [&](const cg::problem& p, std::int64_t engine, std::size_t version,
                          int capability = 90) {
    return cg::detail::find_erratum(rules, {p, engine, version, capability}) != nullptr;
  };
  CHECK(barred(volume, 23, 90800));
  CHECK(barred(volume, 23, 91499));
  CHECK_FALSE(barred(volume, 23, 90799));
  CHECK_FALSE(barred(volume, 23, 91500));
  CHECK_FALSE(barred(volume, 22, 91000));
  CHECK_FALSE(barred(small_layer(), 23, 91000));
  CHECK_FALSE(barred(with_bias_and_relu(volume), 23, 91000));
  CHECK(barred(volume, 5, 92301));
  CHECK_FALSE(barred(volume, 5, 92300));
  CHECK_FALSE(barred(volume, 5, 92400));
  CHECK(barred(volume, 58, 92700, 120));
  CHECK_FALSE(barred(volume, 58, 92700, 90));
}

TEST_CASE("the rule for compute capability 12.0 follows the version of cuBLAS") {
  static std::optional<std::size_t> cublas;
  const cg::direction way = GENERATE(from_range(directions));
  const cg::problem p = small_layer(way);
  const auto barred_with = [&](std::optional<std::size_t> version) {
    cublas = version;
    const std::int64_t engine = way == cg::direction::forward ? 58 : 63;
    return cg::detail::find_erratum(cg::errata(), {p, engine, 92400, 120, nullptr, [] { return cublas; }}) !=
           nullptr;
  };
  for (const std::size_t sound : {120901U, 130401U, 130601U, 140000U}) CHECK_FALSE(barred_with(sound));
  for (const std::size_t faulty : {130500U, 130501U, 130600U}) CHECK(barred_with(faulty));
  CHECK(barred_with(std::nullopt));
}

TEST_CASE("a rule's cuBLAS version is compared with the one that is loaded") {
  const any_gpu machine;
  const std::int64_t first = cg::context().plan(small_layer()).engine;
  const std::size_t loaded = cg::detail::cublas_version().value_or(0);
  REQUIRE(loaded / 10000 == CUDART_VERSION / 1000);
  for (const std::size_t version : {loaded, loaded + 1}) {
    cg::options o;
    o.errata.add(cg::detail::concat(
        {"direction=forward engine=", first, " cublas=", cg::detail::version_text(version)}));
    CHECK((cg::context(o).plan(small_layer()).engine == first) == (version != loaded));
  }
}

TEST_CASE("errata are read as editors save them") {
  cg::errata rules;
  rules.add("\xef\xbb\xbf# ours\r\n\r\n  Direction=FORWARD\tengine=7  type=f16 # why\r\n");
  const cg::problem p = small_layer();
  CHECK(cg::detail::find_erratum(rules, {p, 7, 91900, 90}) != nullptr);
  CHECK(cg::detail::find_erratum(
            rules, {small_layer(cg::direction::forward, cg::dtype::f32), 7, 91900, 90}) == nullptr);
}

TEST_CASE("a bad erratum is named by its line, and adds nothing") {
  const std::string bad = GENERATE(
      "engine=3", "direction=up engine=3", "direction=forward engine=x", "direction=forward engine=03",
      "direction=forward engine=3 cudnn=9.x", "direction=forward engine=3 cudnn=9.9-9.8",
      "direction=forward engine=3 engine=4", "direction=forward engine=3 colour=red",
      "direction=forward engine=3 input=1x2", "direction=forward engine=", "direction=forward engine=3 k2=x",
      "direction=forward engine=3 k=1", "direction=forward engine=3 k2=1 k2=2",
      "direction=forward engine=3 cublas=new", "direction=forward engine=*",
      "direction=forward engine=3 input=1x2x3x4x", "direction=forward engine=3 =1");
  cg::errata rules;
  const cg::report r =
      failure_of<cg::usage_error>([&] { rules.add("direction=forward engine=9\r\n" + bad, "ours.txt"); });
  CHECK_THAT(r.message, ContainsSubstring("ours.txt, line 2"));
  CHECK(cg::detail::find_erratum(rules, {small_layer(), 9, 91900, 90}) == nullptr);
}

TEST_CASE("an erratum from a file bars its engine, and only in its own pattern") {
  const any_gpu machine;
  const cg::problem p =
      layer({2, 16, 8, 8}, {16, 16, 3, 3}, {}, cg::dtype::f16, cg::direction::forward, cg::layout::nhwc);
  const std::int64_t plain = cg::context().plan(p).engine;
  const std::int64_t fused = cg::context().plan(with_bias_and_relu(p)).engine;
  std::ofstream("errata_test.txt") << "direction=forward engine=" << plain
                                   << " # seen here\ndirection=forward engine=" << fused;
  const environment_variable file("CONVGUARD_ERRATA", "errata_test.txt");
  const cg::context gpu;
  const cg::plan_info after = gpu.plan(p);
  CHECK(after.engine != plain);
  CHECK(std::any_of(after.attempts.begin(), after.attempts.end(),
                    [](const cg::attempt& a) { return a.reason.find("seen here") != std::string::npos; }));
  CHECK(gpu.plan(with_bias_and_relu(p)).engine == fused);
  std::remove("errata_test.txt");
  CHECK_THAT(failure_of<cg::usage_error>([] { cg::context{}; }).message,
             ContainsSubstring("errata_test.txt"));
}

}  // namespace test
