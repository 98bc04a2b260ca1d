// The real cuDNN plans the published lists of shapes.
#include <cstddef>
#include <cstdio>
#include <optional>

#include "programs.hpp"

namespace programs {
namespace {

struct published_lists : sandbox {
  published_lists() {
    if (std::getenv("CONVGUARD_TEST_DATA") == nullptr) SKIP("CONVGUARD_TEST_DATA is not set");
    setenv("lists", std::filesystem::absolute(std::getenv("CONVGUARD_TEST_DATA")).c_str(), 1);
  }

  // Requires that every problem gets a plan. The attempts are most of the text, and slow to parse.
  [[nodiscard]] std::vector<json> plan_all(const std::string& arguments) const {
    return expect(0, "convguard plan --direction all --json " + arguments + " >plans && " +
                         R"(sed -E 's/,"attempts":.*,"line":/,"line":/' plans)")
        .objects();
  }
};

double operations_of(const json& problem) {
  double operations = 2.0 / problem["w"]["shape"][0].get<double>();
  for (const char* tensor : {"y", "w"}) {
    for (const double extent : problem[tensor]["shape"]) operations *= extent;
  }
  return operations;
}

// The first in cuDNN's ranking that is allowed and fits.
std::optional<int> first_rival(const json& plan, bool generic_too) {
  for (const json& c : plan["candidates"]) {
    const bool serves =
        c["passed_over"].is_null() || c["passed_over"].dump().find("should be faster") != std::string::npos;
    const bool generic =
        c["engine"] == 0 || (c["engine"] == 1 && plan["problem"]["direction"] == "backward-filter");
    if (serves && (generic_too || !generic)) return c["engine"].get<int>();
  }
  return std::nullopt;
}

TEST_CASE_METHOD(published_lists, "all 414 shapes are planned in three directions", "[lists]") {
  for (const std::string gpu : {"--gpu h100", "--gpu gtx1660ti"}) {
    CHECK(plan_all(gpu + R"( --shapes "$lists/deepbench_conv.csv")").size() == std::size_t{217} * 3);
    CHECK(plan_all(gpu + R"( --shapes "$lists/onednn_conv.csv")").size() == std::size_t{197} * 3);
  }
}

TEST_CASE_METHOD(published_lists, "DeepBench gets cuDNN's first picks, and at 8 MiB only slices that pay",
                 "[lists]") {
  expect(0, R"(grep -v ^inference "$lists/deepbench_conv.csv" >training.csv)");
  int problems = 0, affected = 0, splits = 0, small = 0;
  for (const std::string form : {"--type f32", "--type f16", "--type f16 --layout nhwc"}) {
    const std::string list = "--gpu h100 --shapes training.csv --candidates " + form;
    const std::vector<json> free = plan_all(list), limited = plan_all(list + " --workspace-limit 8MiB");
    for (std::size_t i = 0; i < limited.size(); ++i, ++problems) {
      const json& plan = limited[i];
      CAPTURE(plan["problem"].dump());
      CHECK((free[i]["rung"] == "whole" && free[i]["engine"] == first_rival(free[i], true).value_or(-1)));
      CHECK(plan["workspace_bytes"] <= 8 << 20);
      CHECK(plan["engine"] >= 0);
      const bool fits = free[i]["workspace_bytes"] <= 8 << 20;
      CHECK(
          (fits ? plan["engine"] == free[i]["engine"] && plan["slices"] == 1 : plan["why_slow"].is_string()));
      const bool is_small =
          plan["slices"] > 1 && operations_of(plan["problem"]) / plan["slices"].get<double>() < 0.5e9;
      if (is_small) CHECK_FALSE(first_rival(plan, false));
      affected += fits ? 0 : 1;
      splits += plan["slices"] > 1 ? 1 : 0;
      small += is_small ? 1 : 0;
    }
  }
  std::printf("at 8 MiB, %d first picks do not fit: %d are split, %d into small slices\n", affected, splits,
              small);
  CHECK(problems == 846);
  CHECK(splits > affected / 3);
}

}  // namespace
}  // namespace programs
