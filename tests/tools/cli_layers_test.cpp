// Types and epilogues, as options and as columns of a list.
#include "programs.hpp"

namespace programs {
namespace {

TEST_CASE_METHOD(sandbox, "each kind of layer runs and is checked", "[cli]") {
  const auto problem_of = [this](const std::string& options) {
    const json done =
        one_object(0, "convguard-sim -- convguard run --check --input 2x8x6x6 --filter 8x8x3x3 " + options);
    CHECK(done.at("uses_host") == false);
    return done.at("problem");
  };
  json p =
      problem_of("--type f16 --bias-per-sample --bias-type f32 --activation leaky-relu:0.2 --residual-after");
  CHECK(
      (p.at("activation") == "leaky-relu" && p.at("activation_parameter") == 0.2 && p.at("residual_after")));
  CHECK((p.at("bias").at("type") == "f32" && p.at("bias").at("shape") == json{2, 8}));
  p = problem_of("--type int8 --layout nhwc --out-type f32 --channel-scale --bias --activation ReLU6");
  CHECK((p.at("y").at("type") == "f32" && p.at("scale").at("type") == "f32"));
  CHECK(problem_of("--type bf16 --out-type f32 --direction backward-filter").at("w").at("type") == "f32");
  CHECK(problem_of("--residual-in-place --activation mish").at("residual_is_output") == true);
  CHECK(problem_of("--transposed --dilation 3 --output-pad 2").at("x").at("shape") == json{2, 8, 14, 14});
}

TEST_CASE_METHOD(sandbox, "a transposed convolution has gradients under any output padding", "[cli]") {
  const std::string run =
      "convguard-sim -- convguard run --check --json --input 2x8x6x6 --filter 8x8x3x3 --transposed "
      "--dilation 3 "
      "--output-pad 2 --direction all --pad ";
  for (const char* pad : {"0", "1", "3x0 --stride 2x1"}) CHECK(expect(0, run + pad).objects().size() == 3);
}

TEST_CASE_METHOD(sandbox, "settings that contradict each other are refused", "[cli]") {
  const std::string plan = "convguard plan --gpu h100 --input 2x8x6x6 --filter 8x8x3x3 ";
  CHECK(one_object(1, plan + "--relu --activation silu").at("cause") == "invalid-problem");
  CHECK_THAT(text_of(one_object(1, plan + "--bias-type f32"), "message"), ContainsSubstring("no bias"));
  CHECK(one_object(0, plan + "--relu --activation none").at("problem").at("relu") == true);
}

TEST_CASE_METHOD(sandbox, "a list gives each row its own type and epilogue", "[cli]") {
  write("layers.csv",
        "name,n,c,h,w,k,r,s,type,bias,activation,residual_after\n"
        "a,1,8,8,8,8,1,1,f16,yes,SiLU,yes\n"
        "b,1,8,8,8,8,1,1,,,,\n");
  const std::string plan = "convguard plan --gpu h100 --shapes layers.csv --json";
  std::vector<json> rows = expect(0, plan).objects();
  REQUIRE(rows.size() == 2);
  CHECK((rows[0]["problem"]["activation"] == "silu" && rows[0]["problem"]["x"]["type"] == "f16"));
  CHECK((rows[1]["problem"]["activation"] == "none" && rows[1]["problem"]["x"]["type"] == "f32"));
  CHECK(expect(0, plan + " --activation gelu").objects().at(0)["problem"]["activation"] == "gelu");
  rows = expect(0, plan + " --direction all").objects();
  CHECK((rows.size() == 6 && rows.at(2)["problem"]["activation"] == "none"));

  write("layers.csv", "n,c,w,k,s,relu\n1,8,8,8,1,yes\n");
  CHECK(expect(0, plan + " --activation gelu").objects().at(0)["problem"]["activation"] == "gelu");

  write("layers.csv", "n,c,w,k,s,activation\n1,8,8,8,1,swosh\n");
  CHECK_THAT(expect(2, "convguard plan --gpu h100 --shapes layers.csv").err,
             ContainsSubstring("swosh") && ContainsSubstring("hardswish"));
}

TEST_CASE_METHOD(sandbox, "run goes on without cuDNN only when told to", "[cli]") {
  const std::string run =
      "convguard-sim --gpu gtx1080 -- convguard run --check --input 2x8x6x6 --filter 8x8x3x3 --bias --relu";
  CHECK_THAT(text_of(one_object(1, run), "remedy"), ContainsSubstring("finish_without_cudnn"));
  CHECK(one_object(0, run + " --finish-without-cudnn").at("rung") == "builtin");
  CHECK_THAT(expect(0, run + " --finish-without-cudnn").err,
             ContainsSubstring("gpu-unsupported") && !ContainsSubstring("\\x0a"));
}

TEST_CASE_METHOD(sandbox, "the CPU takes over when the driver cannot compile PTX", "[cli]") {
  const json done = one_object(
      0,
      "convguard-sim --fail cuLibraryLoadData=cudaErrorJitCompilerNotFound -- convguard run --check "
      "--input 2x8x6x6 --filter 8x8x3x3 --activation gelu");
  CHECK(done.at("uses_host") == true);
  CHECK_THAT(done.at("warnings").dump(), ContainsSubstring("CPU"));
}

}  // namespace
}  // namespace programs
