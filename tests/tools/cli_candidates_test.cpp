// `convguard plan --candidates`, and the cards that it plans for.
#include <map>

#include "programs.hpp"

namespace programs {
namespace {

const std::string resnet_layer = " --input 32x64x56x56 --filter 64x64x3x3 --pad 1 --candidates";

// In the order of their types.
std::vector<std::int64_t> knob_values(const json& candidate) {
  std::map<int, std::int64_t> by_type;
  for (const auto& knob : candidate.at("knobs").items()) by_type[std::stoi(knob.key())] = knob.value();
  std::vector<std::int64_t> values;
  values.reserve(by_type.size());
  for (const auto& knob : by_type) values.push_back(knob.second);
  return values;
}

std::size_t chosen_rank(const json& plan) {
  const json& all = plan.at("candidates");
  const auto chosen =
      std::find_if(all.begin(), all.end(), [](const json& c) { return c.at("chosen") == true; });
  return static_cast<std::size_t>(chosen - all.begin());
}

TEST_CASE_METHOD(sandbox, "cuDNN 9.24.0 ranks for an RTX 5060 exactly as it did on the real card",
                 "[real-card]") {
  const char* const data = std::getenv("CONVGUARD_TEST_DATA");
  if (data == nullptr) SKIP("CONVGUARD_TEST_DATA is not set");
  if (!std::filesystem::exists(CUDNN_9_24)) SKIP("needs cuDNN 9.24.0: run scripts/fetch-cudnn-releases.sh");
  if (CUDNN_IS_NEWER) SKIP("this build needs a later cuDNN than 9.24.0");
  const std::filesystem::path folder = std::filesystem::absolute(data);
  const json recorded = json::parse(std::ifstream(folder / "rtx5060laptop_rankings.json"));
  REQUIRE(recorded.at("cudnn") == "9.24.0");
  setenv("card", (folder / text_of(recorded, "gpu")).c_str(), 1);
  setenv("cudnn", CUDNN_9_24, 1);

  std::size_t compared = 0;
  // With a driver, cuDNN also ranks the engines that compile at run time.
  for (const std::string launcher : {"", "convguard-sim -- "}) {
    for (const auto& ranking : recorded.at("rankings").items()) {
      const json plan = one_object(0, R"(LD_LIBRARY_PATH="$cudnn:$LD_LIBRARY_PATH" )" + launcher +
                                          R"(convguard plan --gpu "$card" --candidates --input 4x3x64x64 )"
                                          "--filter 16x3x3x3 --pad 1 --direction " +
                                          ranking.key());
      json ours = json::array();
      for (const json& c : plan.at("candidates")) {
        ours.push_back({{"engine", c.at("engine")},
                        {"workspace_bytes", c.at("workspace_bytes")},
                        {"knob_values", knob_values(c)}});
      }
      CHECK(ours == ranking.value());
      compared += ours.size();
    }
  }
  CHECK(compared == std::size_t{2} * 45);
}

TEST_CASE_METHOD(sandbox, "each candidate before the chosen one has its reason", "[cli]") {
  const std::string plan = "convguard plan --gpu h100" + resnet_layer;
  const json plain = one_object(0, plan);
  for (const auto& [option, reason] :
       {std::pair{" --no-tf32", "TF32"}, {" --workspace-limit 8MiB", "does not fit"}}) {
    const json strict = one_object(0, plan + option);
    const json& all = strict.at("candidates");
    REQUIRE(all.size() == plain.at("candidates").size());
    CHECK_THAT(text_of(all.at(0), "passed_over"), ContainsSubstring(reason));
    const std::size_t chosen = chosen_rank(strict);
    for (std::size_t i = 0; i < chosen; ++i) CHECK(all[i].at("passed_over").is_string());
    CHECK((chosen < all.size()) == (strict.at("rung") == "whole"));
    if (chosen < all.size()) CHECK(all[chosen].at("engine") == strict.at("engine"));
    CHECK_THAT(expect(0, plan + option).out, ContainsSubstring("passed over: ") && ContainsSubstring(reason));
  }
}

TEST_CASE_METHOD(sandbox, "an erratum with knobs bars one configuration, and not its engine", "[cli]") {
  const std::string plan = "convguard plan --gpu h100" + resnet_layer;
  const json plain = one_object(0, plan);
  const json& first = plain.at("candidates").at(chosen_rank(plain));
  std::string line = "direction=forward engine=" + first.at("engine").dump();
  json rule{{"rule_id", "mine"}, {"operation", "ConvFwd"}, {"engine", first.at("engine")}};
  for (const auto& knob : first.at("knobs").items()) {
    line += " k" + knob.key() + "=" + knob.value().dump();
    rule["knob"].push_back("k" + knob.key() + "=" + knob.value().dump());
  }
  write("rules.txt", line + " # mine\n");
  write("rules.json", json{{"rules", {rule, {{"operation", "Matmul"}, {"engine", 0}}}}}.dump(2));
  for (const std::string& command :
       {plan + " --errata rules.txt", "CUDNN_ERRATA_JSON_FILE=rules.json " + plan}) {
    const json barred = one_object(0, command);
    CHECK(chosen_rank(barred) > chosen_rank(plain));
    CHECK(barred.at("warnings").size() == (command[0] == 'C' ? 1 : 0));
    for (const json& c : barred.at("candidates")) {
      const bool named = c.at("engine") == first.at("engine") && c.at("knobs") == first.at("knobs");
      CHECK((c.at("passed_over").dump().find("mine") != std::string::npos) == named);
    }
  }
}

TEST_CASE_METHOD(sandbox, "candidates come with the last rung, an epilogue and an empty batch too", "[cli]") {
  const std::string plan = "convguard plan --gpu gtx1660ti --filter 8x8x3x3 --candidates --input ";
  std::string rules;
  for (int engine = 0; engine < 200; ++engine)
    rules += "direction=forward engine=" + std::to_string(engine) + "\n";
  write("all.txt", rules);
  const json refused = one_object(0, plan + "2x8x8x8 --errata all.txt");
  REQUIRE_FALSE(refused.at("candidates").empty());
  for (const json& c : refused.at("candidates")) CHECK(c.at("passed_over").is_string());
  for (const char* epilogue : {" --bias --relu", " --relu"}) {
    const json served = one_object(0, plan + "2x8x8x8" + epilogue);
    CHECK(served.at("candidates").at(chosen_rank(served)).at("engine") == served.at("engine"));
  }
  CHECK(one_object(0, plan + "0x8x8x8").at("candidates").empty());
}

TEST_CASE_METHOD(sandbox, "every shipped card is planned for as the simulator runs it", "[cli]") {
  const std::string problem = " --input 2x8x12x12 --filter 8x8x3x3 --pad 1";
  for (const std::string card : {"t4", "rtx3060", "agx-orin", "b200", "rtx5090"}) {
    const std::string gpu = " --gpu " + card;
    const json planned = one_object(0, ("convguard plan" + gpu).append(problem));
    CHECK(planned.at("warnings").empty());
    const json ran =
        one_object(0, ("convguard-sim" + gpu).append(" -- convguard run --check").append(problem));
    CHECK(ran.at("engine") == planned.at("engine"));
  }
}

TEST_CASE_METHOD(sandbox, "plan and the simulator both have the engines that use cuBLASLt", "[cli]") {
  constexpr int matrix_product = 58;
  const std::string problem = " --input 32x1024x14x14 --filter 256x1024x1x1";
  CHECK(one_object(0, "convguard plan --gpu h100" + problem).at("engine") == matrix_product);
  CHECK(one_object(0, "convguard-sim --no-compute -- convguard run" + problem).at("engine") ==
        matrix_product);
}

TEST_CASE_METHOD(sandbox, "a description that lacks a field is answered with its name", "[cli]") {
  expect(0, R"(grep -v maxCtasPerSM "$gpus/t4.json" >card.json)");
  const std::string problem = " --input 1x1x4x4 --filter 1x1x3x3";
  CHECK_THAT(expect(2, "convguard plan --gpu card.json" + problem).err,
             ContainsSubstring("lacks \"maxCtasPerSM\""));
  CHECK_THAT(expect(69, "convguard-sim --gpu card.json -- convguard run" + problem).err,
             ContainsSubstring("lacks maxCtasPerSM"));
}

}  // namespace
}  // namespace programs
