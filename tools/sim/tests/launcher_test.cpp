// convguard-sim, and the libraries and files that it supplies by name.
#include <sys/stat.h>
#include <unistd.h>

#include <catch2/generators/catch_generators.hpp>

#include <array>

#include "programs.hpp"

namespace sim_test {

TEST_CASE("child: leaves a fault", "[.]") { CHECK(cudaFree(allocate(8) + 1) == cudaErrorInvalidValue); }

TEST_CASE("child: finds the options applied", "[.]") {
  const auto machine = sim::control().status();
  CHECK(machine.devices.size() == 2);
  CHECK(machine.devices[0].processes.at(0).name == "a:b\xFF");
  CHECK_FALSE(
      (machine.setup.compute || machine.setup.nvml || machine.setup.memory_pools || machine.setup.busy));
  CHECK(free_memory() == 1536 * mib);
  cudnnHandle_t handle = nullptr;
  CHECK(cudnnCreate(&handle) == CUDNN_STATUS_INTERNAL_ERROR);
  CUDNN_OK(cudnnCreate(&handle));
  for (int i = 0; i < 2; ++i) CHECK(cudaDeviceSynchronize() == cudaErrorUnknown);
}

TEST_CASE("the launcher's options reach the program") {
  const auto [status, output] = launch_case(
      "--gpu gtx1660ti --devices 2 --free 1.5GiB --holder '7:a:b\xFF:1g' --no-compute --no-nvml --no-pools "
      "--fail cudnnCreate=CUDNN_STATUS_INTERNAL_ERROR@1 --fail cudaDeviceSynchronize=cudaErrorUnknown",
      "child: finds the options applied");
  INFO(output);
  CHECK(status == 0);
}

TEST_CASE("the command's exit status is passed on, unless it leaves a fault") {
  CHECK(launch("-- sh -c 'exit 5'").status == 5);
  const auto [status, output] = launch_case("", "child: leaves a fault");
  CHECK(status == 70);
  CHECK_THAT(output, ContainsSubstring("convguard-sim: fault [bad-free] cudaFree: "));
}

TEST_CASE("child: calls softmax", "[.]") {
  cudnnSoftmaxForward(make_handle(), {}, {}, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
}

TEST_CASE("child: makes an array with the driver", "[.]") { driver("cuArrayCreate_v2", nullptr, nullptr); }

TEST_CASE("a call that is not simulated ends the program with its name") {
  const auto [name, call] = GENERATE(
      table<std::string, std::string>({{"child: calls softmax", "cudnnSoftmaxForward"},
                                       {"child: makes an array with the driver", "cuArrayCreate_v2"}}));
  const auto [status, output] = launch_case("", name);
  CHECK(status == 69);
  CHECK_THAT(output, ContainsSubstring("convguard-sim: " + call + " is not simulated"));
}

TEST_CASE("another preload stays in front") {
  CHECK_THAT(launch("-- printenv LD_PRELOAD", "libm.so.6").output, Catch::Matchers::StartsWith("libm.so.6:"));
}

TEST_CASE("bad usage is named, and exits with 2") {
  const auto [arguments, complaint] = GENERATE(table<std::string, std::string>({
      {"--gpu h100", "after `--`"},
      {"--quick -- true", "--quick"},
      {"--gpu voodoo -- true", "gtx1660ti"},
      {"--gpu /proc/self/status -- true", "not a device description"},
      {"--free lots -- true", "not a size"},
      {"--free 1TiB -- true", "more than"},
      {"--holder python3:1GiB -- true", "PID:NAME:SIZE"},
      {"--page-cache 1GiB -- true", "agx-orin"},
      {"--devices 99 -- true", "0 to 16"},
      {"--driver new -- true", "12.4"},
      {"--fail cudnnCreat=CUDNN_STATUS_INTERNAL_ERROR -- true", "'cudnnCreat'"},
      {"--fail cudnnCreate=cudaErrorUnknown -- true", "'cudaErrorUnknown'"},
      {"--fail cudaMalloc=cudaErrorUnknown@0 -- true", "NTH"},
      {"-- ./no-such-program", "cannot run"},
  }));
  const auto [status, output] = launch(arguments);
  CHECK(status == 2);
  CHECK_THAT(output, ContainsSubstring(complaint));
}

TEST_CASE("the kernel module tells its release in the usual files") {
  CHECK(launch("--kernel-module 535.1 -- cat /sys/module/nvidia/version").output == "535.1\n");
  CHECK_THAT(launch("--driver 10.1 -- cat /proc/driver/nvidia/version").output,
             ContainsSubstring(" 418.39 "));
  CHECK(launch("--driver none -- cat /proc/driver/nvidia/version").status != 0);
}

TEST_CASE_METHOD(fresh, "stat finds the control device while the kernel module is loaded") {
  struct stat status {};
  REQUIRE(stat("/dev/nvidiactl", &status) == 0);
  CHECK(S_ISCHR(status.st_mode));
  REQUIRE(stat("/proc", &status) == 0);
  CHECK(S_ISDIR(status.st_mode));
  CHECK(stat("/dev/nvidiactl/none", &status) == -1);

  become([](auto& setup) { setup.driver = sim::driver_state::none; });
  const bool really_there = access("/dev/nvidiactl", F_OK) == 0;
  CHECK((stat("/dev/nvidiactl", &status) == 0) == really_there);
}

TEST_CASE_METHOD(fresh, "the driver describes the card") {
  become([](auto& setup) { setup.gpu = "rtx4090"; });
  REQUIRE(driver("cuInit", 0U) == 0);
  std::array<char, 64> name{};
  int minor = 0;
  CHECK(driver("cuDeviceGetName", name.data(), 64, 0) == 0);
  CHECK(std::string{name.data()} == "NVIDIA GeForce RTX 4090");
  CHECK(driver("cuDeviceGetAttribute", &minor, cudaDevAttrComputeCapabilityMinor, 0) == 0);
  CHECK(minor == 9);

  become([](auto& setup) { setup.driver = sim::driver_state::mismatch; });
  const char* error = nullptr;
  REQUIRE(driver("cuGetErrorName", driver("cuInit", 0U), &error) == 0);
  CHECK(std::string{error} == "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH");
}

TEST_CASE_METHOD(fresh, "NVML tells who holds the memory") {
  const auto nvml = [](const char* name, auto... arguments) {
    return call_in("libnvidia-ml.so.1", name, arguments...);
  };
  gpu.set_holders({{2211, "python3", gib}});
  allocate(64 * mib);
  std::array<char, 32> words{};
  CUDA_OK(cudaDeviceGetPCIBusId(words.data(), 32, 0));
  void* device = nullptr;
  REQUIRE(nvml("nvmlInit_v2") == 0);
  REQUIRE(nvml("nvmlDeviceGetHandleByPciBusId_v2", words.data(), &device) == 0);

  struct process {
    unsigned pid;
    unsigned long long bytes, instances;
  };
  std::array<process, 2> list{};
  unsigned listed = 0;
  constexpr int insufficient_size = 7;
  CHECK(nvml("nvmlDeviceGetComputeRunningProcesses_v3", device, &listed, list.data()) == insufficient_size);
  REQUIRE(listed == 2);
  CHECK(nvml("nvmlDeviceGetComputeRunningProcesses_v3", device, &listed, list.data()) == 0);
  CHECK(list[0].bytes == gib);
  CHECK(list[1].bytes == 64 * mib + sim::machine{}.context_bytes);
  CHECK(nvml("nvmlSystemGetProcessName", list[0].pid, words.data(), 32U) == 0);
  CHECK(std::string{words.data()} == "python3");
  CHECK(nvml("nvmlShutdown") == 0);
}

}  // namespace sim_test
