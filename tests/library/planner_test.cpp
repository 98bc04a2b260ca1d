// The planner. CTest runs this both with a GPU and without one.
#include <fstream>
#include <iterator>

#include <nlohmann/json.hpp>

#include "library/cards.hpp"
#include "library/harness.hpp"

namespace test {
namespace {

std::string h100() { return shipped_descriptions().at("h100"); }

/// A 1x1 filter makes it a plain matrix product.
cg::problem product_layer() { return layer({8, 1024, 14, 14}, {256, 1024, 1, 1}); }

std::string refusal_of(const std::string& description) {
  return failure_of<cg::usage_error>([&] { cg::planner{description}; }).message;
}

}  // namespace

TEST_CASE("without a GPU, the planner says which engines it lacks", "[.][no-gpu]") {
  watched_options o;
  const cg::plan_info plan = cg::planner(h100(), o).plan(product_layer());
  REQUIRE(o.notices.size() == 1);
  CHECK(o.notices[0].kind == cg::notice_kind::warning);
  CHECK_THAT(o.notices[0].message, ContainsSubstring("cuBLASLt"));
  CHECK(plan.attempts.at(0).reason == o.notices[0].message);
}

TEST_CASE("with a GPU, the planner lacks nothing and agrees with a context", "[.][planner]") {
  const simulated machine;
  watched_options o;
  const cg::plan_info plan = cg::planner(h100(), o).plan(product_layer());
  CHECK(o.notices.empty());
  CHECK(plan.attempts.empty());
  CHECK(plan.engine == cg::context().plan(product_layer()).engine);
}

TEST_CASE("a description that cuDNN refuses is answered with the field at fault", "[.][no-gpu]") {
  const nlohmann::json whole = nlohmann::json::parse(h100());
  int needed = 0;
  for (const auto& field : whole.items()) {
    nlohmann::json changed = whole;
    changed.erase(field.key());
    if (cg::try_call([&] { cg::planner{changed.dump()}; })) continue;
    ++needed;
    CHECK_THAT(refusal_of(changed.dump(2)), Catch::Matchers::EndsWith(": it lacks \"" + field.key() + '"'));
    changed[field.key()] = field.value().is_string() ? nlohmann::json(1) : nlohmann::json("1");
    CHECK_THAT(refusal_of(changed.dump()), ContainsSubstring("same kind as in \"" + field.key() + "\":"));
  }
  CHECK(needed >= 20);
  CHECK_THAT(refusal_of("{}"), ContainsSubstring("\"deviceVer\", \"deviceName\""));
  for (const char* text : {"", "h100", "{\"deviceVer\": 900,"})
    CHECK_THAT(refusal_of(text), ContainsSubstring("not a JSON object"));
  CHECK_NOTHROW(cg::planner{"\xef\xbb\xbf" + h100()});
}

TEST_CASE("a description with a number that no card has is refused", "[.][no-gpu]") {
  const auto refusal_with = [](const char* field, int value) {
    nlohmann::json changed = nlohmann::json::parse(h100());
    changed[field] = value;
    return refusal_of(changed.dump(2));
  };
  for (const int version : {-900, 0, 9, 90, 120})
    CHECK_THAT(refusal_with("deviceVer", version), ContainsSubstring("no compute capability times 100"));
  for (const int count : {-1, 0})
    CHECK_THAT(refusal_with("multiProcessorCount", count), ContainsSubstring("Count\" is below 1"));
}

}  // namespace test
