// A CUDA that does not start, end to end: the real runtime and cuDNN over stand-ins for the driver and the
// host.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <cerrno>

#include "support.hpp"

namespace starts {

using namespace support;
using convguard::detail::contains;

/// A sanitizer reserves more addresses than any limit allows, and AddressSanitizer is a limit itself.
bool is_sanitized() { return dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path") != nullptr; }

words limited(const std::string& limit) {
  return {"/bin/sh", "-c", "ulimit " + limit + " && exec \"$@\"", "sh"};
}

/// A machine with one GPU whose nodes all open.
struct machine : scratch_folder {
  words variables;
  words launcher;

  machine() {
    for (const char* name : {"lib/libcuda.so.1", "lib/libnvidia-ml.so.1"})
      fs::copy_file(DRIVER_STAND_IN, place(name));
    for (const char* node : {"dev/nvidiactl", "dev/nvidia0", "dev/nvidia-uvm"}) write(node, "");
  }

  void refuse(const std::string& node, int error) const { write(node, std::to_string(error)); }

  [[nodiscard]] outcome start(int status, const words& program) const {
    const words setting{"-u",
                        "KUBERNETES_SERVICE_HOST",
                        "LD_LIBRARY_PATH=" + path() + "/lib",
                        std::string("LD_PRELOAD=") + HOST_STAND_IN,
                        "ASAN_OPTIONS=verify_asan_link_order=0",
                        "STAND_IN_ROOT=" + path(),
                        "STAND_IN_STATUS=" + std::to_string(status)};
    return run(launcher + with(setting + variables) + program);
  }

  /// The doctor and the exception give this cause and advice, and the library has not tried again.
  void expect(int status, const std::string& cause, const std::string& advice) const {
    for (const words& program : {words{doctor, "--json"}, convguard_run}) {
      const outcome ran = start(status, program);
      INFO(program[0] << " with status " << status << " said\n" << ran.brief());
      CHECK(ran.cause() == cause);
      CHECK(contains(ran.advice(), advice));
      if (program[0] == doctor) continue;
      CHECK(ran.json()["attempts"].size() <= 1);
      CHECK(ran.json()["error"] == (cause == "unknown" ? "handle_error" : "environment_error"));
    }
  }

  void remove_driver() const {
    remove("lib/libcuda.so.1");
    if (start(0, {doctor, "--json"}).found_driver()) SKIP("this machine's driver cannot be hidden");
  }
};

TEST_CASE_METHOD(machine, "failures to start are told apart, and reported at once") {
  expect(802, "driver-not-ready", "fabricmanager");
  expect(805, "driver-not-ready", "MPS");
  expect(214, "hardware-fault", "ECC");
  expect(999, "unknown", "dmesg");
  variables = {"STAND_IN_GPU=lost"};
  expect(999, "hardware-fault", "fallen off the bus");
}

TEST_CASE_METHOD(machine, "the other start errors reach the report through the real runtime") {
  expect(34, "stub-driver", "only for linking");
  expect(36, "driver-too-old", "the driver offers CUDA");
  expect(46, "device-busy", "busy or unavailable");
  expect(102, "driver-not-ready", "nvidia-gridd");
  expect(220, "hardware-fault", "NVLink");
  expect(304, "unknown", "strace");
  expect(719, "hardware-fault", "before this process had run anything");
  expect(800, "device-inaccessible", "not permitted");
  expect(803, "driver-mismatch", "reboot");
  expect(804, "driver-mismatch", "compatibility package");
  expect(808, "device-busy", "MPS");
}

TEST_CASE_METHOD(machine, "a GPU on the bus may lack NVIDIA's kernel module") {
  write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
  write("sys/bus/pci/devices/0000:01:00.0/class", "0x030000\n");
  for (const char* node : {"dev/nvidiactl", "dev/nvidia0", "dev/nvidia-uvm"}) remove(node);
  variables = {"STAND_IN_GPU=unloaded"};
  expect(100, "driver-not-ready", "modprobe nvidia");
}

TEST_CASE_METHOD(machine, "a valid CUDA_VISIBLE_DEVICES is not blamed") {
  variables = {"CUDA_VISIBLE_DEVICES=1"};
  expect(100, "devices-hidden", "hides every GPU");
  variables = {"CUDA_VISIBLE_DEVICES=0"};
  expect(100, "no-device", "finds no GPU");
  variables.emplace_back("STAND_IN_GPU=mig");
  expect(100, "no-device", "nvidia-smi mig");
}

TEST_CASE_METHOD(machine, "a device node that is missing or does not open is named") {
  SECTION("in a container") {
    write(".dockerenv", "");
    remove("dev/nvidia-uvm");
    expect(999, "device-inaccessible", "--device /dev/nvidia-uvm");
  }
  SECTION("after a suspend") {
    refuse("dev/nvidia-uvm", EIO);
    expect(999, "device-inaccessible", "rmmod nvidia_uvm");
  }
  SECTION("in a job that asked for no GPU") {
    refuse("dev/nvidia0", EPERM);
    expect(100, "device-inaccessible", "control group");
  }
  SECTION("on a Jetson") {
    refuse("dev/nvmap", EACCES);
    expect(999, "device-inaccessible", "ls -l /dev/nvmap");
  }
}

TEST_CASE_METHOD(machine, "a container that has NVML alone lacks the compute capability") {
  write(".dockerenv", "");
  remove_driver();
  variables = {"NVIDIA_DRIVER_CAPABILITIES=utility,video"};
  expect(0, "no-driver", "NVIDIA_DRIVER_CAPABILITIES=compute,utility,video");
  variables = {"NVIDIA_DRIVER_CAPABILITIES=all"};
  expect(0, "no-driver", "ldconfig");
}

TEST_CASE_METHOD(machine, "WSL's driver may be off the path, or behind a Linux driver") {
  write("proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2\n");
  write("dev/dxg", "");
  write("usr/lib/wsl/lib/libcuda.so.1", "");
  expect(100, "driver-mismatch", "export LD_LIBRARY_PATH=/usr/lib/wsl/lib");
  remove_driver();
  expect(0, "no-driver", "export LD_LIBRARY_PATH=/usr/lib/wsl/lib");
}

TEST_CASE_METHOD(machine, "a driver that starts out of memory is put down to the host's limit") {
  if (dlsym(RTLD_DEFAULT, "__asan_init") != nullptr) return expect(2, "host-limit", "protect_shadow_gap=0");
  if (is_sanitized()) SKIP("a sanitizer does not start under ulimit -v");
  launcher = limited("-v 2000000");
  expect(2, "host-limit", "ulimit -v 2000000");
}

TEST_CASE("too few addresses for a library or an allocation are not put down to cuDNN or the GPU") {
  if (is_sanitized()) SKIP("a sanitizer does not start under ulimit -v");
  const std::string limit = GENERATE("-v 700000", "-v 2000000", "-v 4000000");
  for (const words& program : {words{doctor, "--json"}, convguard_run}) {
    const outcome ran = run(limited(limit) + with() + simulated() + program);
    CHECK(ran.cause() == "host-limit");
    CHECK(contains(ran.advice(), "ulimit " + limit));
    CHECK_FALSE(contains(ran.advice(), "device memory"));
  }
}

TEST_CASE("a check that dies for lack of CPU memory names the limit") {
  if (is_sanitized()) SKIP("a sanitizer does not start under ulimit -d");
  const outcome ran = run(limited("-d 100000") + with() + simulated() + words{doctor, "--json"});
  CHECK(ran.cause() == "host-limit");
  CHECK(contains(ran.advice(), "ulimit -d"));
}

TEST_CASE("a start that a limit refuses does not wait for memory") {
  if (is_sanitized()) SKIP("a sanitizer does not start under ulimit -v");
  const outcome ran =
      run(limited("-v 4000000") + with() + simulated({"--fail", "cudaFree=cudaErrorMemoryAllocation"}) +
          words{subject, "convolve"});
  CHECK(ran.cause() == "host-limit");
  CHECK_FALSE(ran.says("for memory to come free"));
}

}  // namespace starts
