// Recording with CONVGUARD_LOG, replaying, and what `plan` says at the end of a list.
#include "programs.hpp"

namespace programs {
namespace {

const std::string layers =
    "name,n,c,h,w,k,r,s,pad,stride,type,layout,bias,activation,transposed,residual_after\n"
    "a,2,8,9,9,8,3,3,1,1,f16,nhwc,yes,leaky-relu:0.25,,yes\n"
    "b,1,4,5,7,6,3,2,0,2,f32,nchw,,,yes,\n";

TEST_CASE_METHOD(sandbox, "a log that several processes share replays as the problems that they ran",
                 "[cli]") {
  write("layers.csv", layers);
  const std::string run = "convguard-sim -- convguard run --shapes layers.csv --direction all --json";
  const auto ran = expect(0, "export CONVGUARD_LOG=logs/job.jsonl; for rank in 1 2 3; do " + run +
                                 " >/dev/null & done; " + run + "; wait")
                       .objects();
  CHECK(expect(0, "cat logs/job.jsonl").objects().size() == 4 * (ran.size() + 1));
  const auto replayed =
      expect(0, "convguard-sim -- convguard run --replay logs/job.jsonl --check --json").objects();
  REQUIRE(replayed.size() == ran.size());
  for (std::size_t i = 0; i < ran.size(); ++i)
    CHECK((replayed[i]["problem"] == ran[i]["problem"] && replayed[i]["engine"] == ran[i]["engine"]));
}

TEST_CASE_METHOD(sandbox, "tuning a log fills the cache under each program's own policy", "[cli]") {
  const std::string run = "convguard-sim --no-compute -- convguard run --input 4x16x12x12 --filter 16x16x3x3";
  const std::string strict = run + " --workspace-limit 1MiB --no-tf32";
  expect(0, "export CONVGUARD_LOG=log; " + run + " && " + strict);
  expect(0, "convguard-sim --no-compute -- convguard tune --replay log --cache tuned --budget 20ms");
  for (const std::string& program : {run, strict})
    CHECK(one_object(0, program + " --cache tuned")["cached"] == true);
  for (const json& plan :
       expect(0, "convguard plan --gpu h100 --replay log --workspace-limit 0 --json").objects())
    CHECK(plan["workspace_bytes"] == 0);
}

TEST_CASE_METHOD(sandbox, "an error's JSON replays, however it was saved", "[cli]") {
  const json error = one_object(
      1, "convguard-sim --fail cudnnBackendExecute=5000 -- convguard run --input 1x4x6x6 --filter 4x4x3x3");
  const std::string line = error.dump();
  std::string utf16 = "\xff\xfe";
  for (const char c : line + "\r\n") utf16 += {c, '\0'};
  for (const std::string& text :
       {line, "\xef\xbb\xbf" + error.dump(2) + "\r\n", utf16, json::array({error, error}).dump(1),
        "loading the model\n[1,0]<stderr>:" + line + "\n" + line.substr(0, 200)}) {
    write("error.json", text);
    const json replayed = one_object(0, "convguard plan --gpu h100 --replay error.json");
    CHECK(replayed["problem"] == error["problem"]);
    CHECK((replayed["warnings"].dump().find("line 1 and 1 more") != std::string::npos) == (text[0] == 'l'));
  }
}

TEST_CASE_METHOD(sandbox, "a file that cannot be replayed is refused with the reason", "[cli]") {
  const auto refusal = [this](const std::string& text, const std::string& more = "") {
    write("log", text);
    return text_of(one_object(2, "convguard plan --gpu h100 --replay log" + more), "message");
  };
  json event = one_object(0, "convguard plan --gpu h100 --input 1x4x6x6 --filter 4x4x3x3");
  CHECK_THAT(refusal(""), ContainsSubstring("records no convolution"));
  CHECK_THAT(refusal(layers), ContainsSubstring("records no convolution"));
  CHECK_THAT(refusal(event.dump(), " --type f16"), ContainsSubstring("cannot go with --type"));
  event["problem"]["x"]["type"] = "f8";
  CHECK_THAT(refusal("\n" + event.dump()), ContainsSubstring("line 2") && ContainsSubstring("f8"));
  event["problem"]["x"]["type"] = "f32";
  event["problem"]["y"]["shape"][2] = 5;
  write("log", event.dump());
  CHECK(one_object(1, "convguard plan --gpu h100 --replay log")["cause"] == "invalid-problem");
}

TEST_CASE_METHOD(sandbox, "the log goes to standard error, and one that cannot be written stops nothing",
                 "[cli]") {
  const std::string run = " convguard-sim -- convguard run --input 1x4x6x6 --filter 4x4x3x3";
  CHECK_THAT(expect(0, "CONVGUARD_LOG=stderr" + run).err, ContainsSubstring(R"({"kind":"plan",)"));
  const std::string complaint = expect(0, "CONVGUARD_LOG=." + run).err;
  CHECK_THAT(complaint, ContainsSubstring("CONVGUARD_LOG: cannot write"));
  CHECK(std::count(complaint.begin(), complaint.end(), '\n') == 1);
  CHECK(expect(0, "CONVGUARD_LOG=0" + run + " >/dev/null && ls").out.empty());
}

TEST_CASE_METHOD(sandbox,
                 "a list's plan ends with its largest workspace and slow layers, and warns of one too large",
                 "[cli]") {
  write("layers.csv", "name,n,c,h,w,k,r,s,pad\nsmall,1,64,7,7,64,1,1,0\nwide,32,64,56,56,64,3,3,1\n");
  const ending planned = expect(0, "convguard plan --gpu h100 --shapes layers.csv --workspace-limit 8MiB");
  CHECK_THAT(planned.out, ContainsSubstring("the largest workspace is for line 3 (wide)") &&
                              ContainsSubstring("1 is on a slow plan:\n  line 3 (wide)"));
  CHECK(planned.err.empty());
  write("layers.csv", "name,n,c,h,w,k,r,s\nhuge,256,64,512,512,64,1,1\n");
  CHECK_THAT(
      expect(0, "convguard plan --gpu t4 --shapes layers.csv").err,
      ContainsSubstring("line 2 (huge): its tensors (32 GiB)") && ContainsSubstring("exceed the 14.7 GiB"));
}

}  // namespace
}  // namespace programs
