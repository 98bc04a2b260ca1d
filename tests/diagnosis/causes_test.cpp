// Each cause that does not lie in cuDNN's files, end to end on the simulator, beside those it resembles.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support.hpp"

namespace causes {

using namespace support;
using convguard::detail::contains;

const words small_card{"--gpu", "gtx1660ti"};

outcome act(const std::string& scenario, const words& machine = {}) {
  return run(with() + simulated(machine) + words{subject, scenario});
}

struct trouble {
  words machine;
  words variables;
  std::string cause;
  std::string must_say;
  std::string must_not_say;
};

TEST_CASE("the doctor and the library name a fault of the machine alike") {
  const std::string fails = "cudnnCreate=CUDNN_STATUS_INTERNAL_ERROR";
  const trouble t = GENERATE_COPY(values<trouble>({
      {{"--driver", "stub"}, {}, "stub-driver", "LD_LIBRARY_PATH", "install"},
      {{"--driver", "11.4"}, {}, "driver-too-old", "offers CUDA 11.4", "no NVIDIA driver"},
      {{"--driver", "mismatch"}, {}, "driver-mismatch", "reboot", "no GPU"},
      {{"--devices", "0"}, {}, "no-device", "finds no GPU", "hides"},
      {{"--devices", "0"}, {"CUDA_VISIBLE_DEVICES=0"}, "no-device", "finds no GPU", "hides"},
      {{}, {"CUDA_VISIBLE_DEVICES="}, "devices-hidden", "=\"\"", "driver"},
      {{"--devices", "2"}, {"CUDA_VISIBLE_DEVICES=2"}, "devices-hidden", "=\"2\"", "driver"},
      {{"--no-nvml"}, {"CUDA_VISIBLE_DEVICES=gpu0"}, "devices-hidden", "=\"gpu0\"", "driver"},
      {{"--busy"}, {}, "device-busy", "exclusive", "memory"},
      {{"--busy", "--free", "10MiB"}, {}, "device-busy", "exclusive", "memory"},
      {{"--gpu", "gtx1080"}, {}, "gpu-unsupported", "cuDNN 9.10.2", "driver"},
      {small_card + words{"--holder", "2211:python3:5600MiB"},
       {},
       "memory-held-by-others",
       "stop pid 2211",
       "driver"},
      {small_card + words{"--holder", "2211:python3:5900MiB"},
       {},
       "memory-held-by-others",
       "stop pid 2211",
       "driver"},
      {small_card + words{"--holder", "2211:python3:5600MiB", "--no-nvml"},
       {},
       "out-of-memory",
       "too little free",
       "pid"},
      {{"--fail", "cudaFree=cudaErrorECCUncorrectable"}, {}, "hardware-fault", "ECC", "buffer"},
      {{"--fail", "cudaMalloc=cudaErrorNvlinkUncorrectable"}, {}, "hardware-fault", "NVLink", "buffer"},
      {{"--fail", "cudaFree=cudaErrorMpsServerNotReady"}, {}, "driver-not-ready", "MPS", "memory"},
      {{"--fail", fails}, {}, "unknown", "CUDNN_STATUS_INTERNAL_ERROR", "memory"},
      {{"--fail", fails}, {}, "unknown", "~/.nv/ComputeCache", "memory"},
      {{"--fail", "cudnnCreate=CUDNN_STATUS_NOT_INITIALIZED"}, {}, "unknown", "NOT_INITIALIZED", "driver"},
  }));
  if (t.cause == "gpu-unsupported" && CUDNN_VERSION < 91100) return;
  for (const words& program : {words{doctor, "--json"}, convguard_run}) {
    const outcome ran = run(with(t.variables) + simulated(t.machine) + program);
    INFO(program[0] << " should find " << t.cause << " and said\n" << ran.brief());
    REQUIRE(ran.cause() == t.cause);
    CHECK(contains(ran.advice(), t.must_say));
    CHECK_FALSE(contains(ran.advice(), t.must_not_say));
    if (t.cause == "unknown") CHECK(ran.says("ruled out: lack of device memory"));
  }
}

TEST_CASE("no driver is not an old driver, though CUDA gives one error for both") {
  const outcome none = act("convolve", {"--driver", "none"});
  if (none.found_driver()) SKIP("this machine's driver cannot be hidden");
  const outcome old = act("convolve", {"--driver", "11.4"});
  CHECK(none.json()["attempts"][0]["status"] == old.json()["attempts"][0]["status"]);
  CHECK(none.cause() == "no-driver");
  CHECK(old.cause() == "driver-too-old");
  CHECK_FALSE(contains(none.advice(), "upgrade"));
  CHECK(none.json()["error"] == "environment_error");
  CHECK(none.json()["attempts"].size() == 1);  // waiting would not help
}

TEST_CASE("a driver older than the toolkit within one major version is no fault") {
  const words machine{"--driver", std::to_string(CUDART_VERSION / 1000) + ".0"};
  CHECK(run(with() + simulated(machine) + words{doctor, "--json"}).cause() == "ok");
}

TEST_CASE("founding case B: the program's own pool has taken the card") {
  const outcome failed = act("hoard", small_card);
  CHECK(failed.cause() == "memory-held-by-self");
  CHECK(failed.json()["error"] == "handle_error");
  CHECK(failed.says("held by   this process"));
  CHECK(act("hoard-and-yield", small_card).cause() == "ok");
}

TEST_CASE("founding case C: a forgotten notebook holds the card") {
  const words convolution{command_line, "run", "--input", "128x128x500", "--filter", "32x128x7", "--json"};
  CHECK(run(with() + simulated(small_card + words{"--holder", "2211:python3:5011MiB", "--no-compute"}) +
            convolution)
            .cause() == "ok");

  const outcome failed = act("convolve", small_card + words{"--holder", "2211:python3:5583MiB"});
  CHECK(failed.cause() == "memory-held-by-others");
  CHECK(failed.says(
      "convguard::handle_error: the GPU has too little free memory to start cuDNN [memory-held-by-others]"));
  CHECK(failed.says(
      "GTX 1660 Ti, 41 MiB free of 5944 MiB\n  held by   pid 2211 python3 (5583 MiB), this process"));
  CHECK(failed.says("\n  versions  driver "));
}

TEST_CASE("another process is blamed for a workspace only if it would fit without that process") {
  const words shared = small_card + words{"--holder", "2211:python3:5011MiB"};
  CHECK(act("large-workspace", shared).cause() == "memory-held-by-others");
  const outcome hopeless = act("huge-workspace", shared);
  CHECK(hopeless.cause() == "out-of-memory");
  CHECK(hopeless.says("needs 500 GiB"));
  const words limited = with({"CONVGUARD_WORKSPACE_LIMIT=1MiB"}) + simulated(shared);
  CHECK(run(limited + words{subject, "large-workspace"}).cause() == "out-of-memory");
}

TEST_CASE("a corrupted context is put down to earlier work only if it was there before") {
  const outcome earlier = act("earlier-fault");
  CHECK(earlier.cause() == "context-corrupted");
  CHECK(contains(earlier.advice(), "before this call"));
  CHECK_FALSE(contains(earlier.advice(), "cuDNN"));
  CHECK(earlier.json()["facts"]["devices"].size() == 1);
  const outcome own = act("own-fault");
  CHECK(own.cause() == "context-corrupted");
  CHECK(contains(own.advice(), "during this call"));
}

TEST_CASE("a kernel's fault while cuDNN starts is not put down to buffers that it was never given") {
  for (const words& program : {words{doctor, "--json"}, convguard_run}) {
    const outcome ran = run(with() + simulated({"--fail", "cudaFree=cudaErrorLaunchFailure"}) + program);
    INFO(ran.brief());
    CHECK(contains(ran.advice(), "look for Xid"));
    CHECK_FALSE(contains(ran.advice(), "buffer"));
  }
}

TEST_CASE("an ordinary pending error is listed as the host's, and is not the cause") {
  const outcome ran = act("pending-error", {"--fail", "cudnnCreate=CUDNN_STATUS_INTERNAL_ERROR"});
  CHECK(ran.cause() == "unknown");
  CHECK(ran.says("it comes from earlier work in your program"));
}

TEST_CASE("a fork is at fault only after CUDA has started, whoever started it") {
  CHECK(act("fork-after-convguard").cause() == "forked-process");
  CHECK(act("fork-after-cuda").cause() == "forked-process");
  CHECK(act("fork-first").cause() == "ok");
}

TEST_CASE("a cause that lies in the call is kept on a healthy machine") {
  CHECK(act("bad-shape").cause() == "invalid-problem");
  CHECK(act("bad-option").cause() == "invalid-usage");
  CHECK(act("no-engines").cause() == "unsupported-problem");
  CHECK(act("wrong-results").cause() == "wrong-results");
  CHECK(act("capture").cause() == "capture-unprepared");
}

TEST_CASE("a card newer than its cuDNN is not ruled out") {
  const scratch_folder folder;
  nlohmann::json card = nlohmann::json::parse(std::ifstream(GPUS_FOLDER "/h100.json"));
  card["deviceVer"] = 2000;
  folder.write("later.json", card.dump());
  const words machine{"--gpu", folder.path() + "/later.json", "--fail"};
  for (const words& program : {words{doctor, "--json"}, convguard_run}) {
    const auto start = [&](const std::string& status) {
      return run(with() + simulated(machine + words{"cudnnCreate=CUDNN_STATUS_" + status}) + program);
    };
    const outcome vague = start("NOT_INITIALIZED");
    CHECK(vague.cause() == "unknown");
    CHECK(vague.says("may be too new"));
    CHECK_FALSE(vague.says("ruled out: a GPU"));
    CHECK(start("NOT_SUPPORTED_ARCH_MISMATCH").cause() == "gpu-unsupported");
  }
}

TEST_CASE("the doctor says that it has not checked a kernel cache") {
  const scratch_folder home;
  const words examine = with({"HOME=" + home.path()}) + simulated() + words{doctor};
  CHECK_FALSE(run(examine).says("ComputeCache"));
  home.write(".nv/ComputeCache/index", "");
  const outcome said = run(examine);
  CHECK(said.failure.empty());
  CHECK(said.says("ComputeCache"));
}

TEST_CASE("a report from a job names the host and the rank") {
  const outcome ran = run(with({"RANK=3"}) + simulated({"--busy"}) + words{subject, "convolve"});
  CHECK(ran.says("\n  host      " + convguard::detail::os::host_name() + ", rank 3, pid "));
}

}  // namespace causes
