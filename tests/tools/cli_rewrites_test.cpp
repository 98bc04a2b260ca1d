// Layers of published models for which cuDNN has a good engine only after a rewrite.
#include "programs.hpp"

namespace programs {
namespace {

const std::string plan_on_h100 = "convguard plan --gpu h100 ";

TEST_CASE_METHOD(sandbox, "a patch embedding is a matrix product, and gets tensor cores", "[cli]") {
  const json plan = one_object(
      0, plan_on_h100 + "--type bf16 --input 9216x3x2x16x16 --filter 1024x3x2x16x16 --stride 2x16x16 --bias");
  CHECK(plan.at("tensor_core") == true);
  CHECK_THAT(text_of(plan, "rung"), ContainsSubstring("flattened"));
}

TEST_CASE_METHOD(sandbox, "padding is written out where that avoids the generic engine", "[cli]") {
  const json plan = one_object(0, plan_on_h100 +
                                      "--type f16 --layout nhwc --input 8x768x499 --filter 768x48x128 "
                                      "--groups 16 --pad 64 --pad-end 63");
  CHECK(plan.at("generic") == false);
  CHECK_THAT(text_of(plan, "rung"), ContainsSubstring("padded"));
}

TEST_CASE_METHOD(sandbox, "a 16-bit plan without tensor cores tells what would give it some", "[cli]") {
  const std::string layer = plan_on_h100 + "--type f16 --input 1x16x4000 --filter 16x16x3";
  CHECK_THAT(text_of(one_object(0, layer), "why_slow"), ContainsSubstring("channels last"));
  CHECK(one_object(0, layer + " --layout nhwc").at("tensor_core") == true);
}

TEST_CASE_METHOD(sandbox, "a kernel of ours that wins the tuning is kept in the cache file", "[cli]") {
  const std::string layer =
      " --type bf16 --input 2x64x512 --filter 64x1x4 --groups 64 --pad 3 --pad-end 0 --cache ";
  one_object(0, "convguard-sim -- convguard tune" + layer + "kept");
  CHECK(one_object(0, "convguard-sim -- convguard run" + layer + "kept").at("kernel") == "depthwise");
  write("other", "no cache");
  one_object(1, "convguard-sim -- convguard tune" + layer + "other");
}

}  // namespace
}  // namespace programs
