// The rules about a CUDA that does not start, faulty hardware and the host's limits, as pure functions.
#include <driver_types.h>

#include <catch2/catch_test_macros.hpp>

#include "failure.hpp"

namespace rules {

using node_state = os::device_node::outcome;

/// The same machine with a driver that does not start, though NVML sees its GPU and its nodes open.
struct failed_start : failure {
  clues& found = s.clues;

  failed_start() {
    known.devices.clear();
    s.cudnn_status = 0;
    found.nvml_status = 0;
    found.cards.emplace_back().uuid = "GPU-1a2b3c";
    found.kernel.module_gpus = 1;
    for (const char* path : {"/dev/nvidiactl", "/dev/nvidia0", "/dev/nvidia-uvm"})
      found.kernel.nodes.push_back({path, node_state::opens, ""});
  }

  std::string code_for(int error) {
    s.cuda_error = known.driver.start_error = error;
    return code();
  }

  std::string code_when_visible(const std::string& devices) {
    known.variables = {{"CUDA_VISIBLE_DEVICES", devices}};
    return code_for(cudaErrorNoDevice);
  }
};

TEST_CASE_METHOD(failed_start, "a start error that has one meaning gives its cause") {
  CHECK(code_for(cudaErrorStubLibrary) == "stub-driver");
  CHECK(code_for(cudaErrorDevicesUnavailable) == "device-busy");
  CHECK(code_for(cudaErrorNotPermitted) == "device-inaccessible");
  CHECK(code_for(cudaErrorJitCompilerNotFound) == "dependency-missing");
  for (const int error : {cudaErrorInsufficientDriver, cudaErrorCallRequiresNewerDriver})
    CHECK(code_for(error) == "driver-too-old");
  for (const int error : {cudaErrorSystemDriverMismatch, cudaErrorCompatNotSupportedOnDevice})
    CHECK(code_for(error) == "driver-mismatch");
  for (const int error : {cudaErrorSystemNotReady, cudaErrorDeviceNotLicensed, cudaErrorMpsConnectionFailed,
                          cudaErrorMpsRpcFailure, cudaErrorMpsServerNotReady})
    CHECK(code_for(error) == "driver-not-ready");
  for (const int error : {cudaErrorMpsMaxClientsReached, cudaErrorMpsMaxConnectionsReached})
    CHECK(code_for(error) == "device-busy");
  for (const int error : {cudaErrorECCUncorrectable, cudaErrorNvlinkUncorrectable, cudaErrorLaunchFailure})
    CHECK(code_for(error) == "hardware-fault");
}

TEST_CASE_METHOD(failed_start,
                 "any other start error stays unknown, with advice, and the driver is not cleared") {
  for (const int error : {2, 3, 4, 103, 127, 205, 302, 303, 304, 500, 801, 916, 999, 12345}) {
    INFO(error);
    CHECK(code_for(error) == "unknown");
    CHECK_FALSE(diagnosed().remedy.empty());
    CHECK(says("the driver does not start"));
    CHECK_FALSE(rules_out("driver"));
  }
}

TEST_CASE_METHOD(failed_start, "CUDA_VISIBLE_DEVICES is blamed only if it names no GPU of the machine") {
  for (const char* valid : {"0", "0,1", "0,-1", "0abc", "GPU-1a2b3c", "GPU-1a"}) {
    INFO(valid);
    CHECK(code_when_visible(valid) == "no-device");
    CHECK(says("CUDA_VISIBLE_DEVICES is not the reason"));
  }
  for (const char* wrong : {"", "-1", "1", "1,0", "0,0", "all", "NoDevFiles", "GPU-ffff", "MIG-1a2b3c"}) {
    INFO(wrong);
    CHECK(code_when_visible(wrong) == "devices-hidden");
  }
}

TEST_CASE_METHOD(failed_start, "a value that cannot be checked is neither blamed nor cleared") {
  known.driver.installed_devices = -1;
  found.cards.clear();
  CHECK(code_when_visible("3") == "no-device");
  CHECK(says("try without CUDA_VISIBLE_DEVICES"));
}

TEST_CASE_METHOD(failed_start, "a valid CUDA_VISIBLE_DEVICES changes no cause") {
  std::string expected;
  SECTION("MIG without an instance") {
    found.cards[0].mig = true;
    CHECK(code_when_visible("0") == "no-device");
    CHECK(says("MIG mode"));
    expected = "no-device";
  }
  SECTION("a kernel module of another release") {
    known.driver.kernel_module = "570.1";
    expected = "driver-mismatch";
  }
  SECTION("a node that a control group forbids") {
    found.kernel.nodes[1].state = node_state::forbidden;
    expected = "device-inaccessible";
  }
  SECTION("a card that has left the bus") {
    found.cards[0].status = 15;
    expected = "hardware-fault";
  }
  CHECK(code_when_visible("0") == expected);
  known.variables.clear();
  CHECK(code() == expected);
}

TEST_CASE_METHOD(failed_start, "a missing node is blamed only for an error that it gives") {
  found.kernel.nodes[2].state = node_state::missing;
  CHECK(code_for(cudaErrorUnknown) == "device-inaccessible");
  CHECK(says("modprobe nvidia_uvm"));
  CHECK(diagnosed().kind == error_kind::environment);
  CHECK(code_for(cudaErrorSystemNotReady) == "driver-not-ready");
  CHECK(code_for(cudaErrorSharedObjectInitFailed) == "unknown");
  CHECK_FALSE(rules_out("node"));
}

TEST_CASE_METHOD(failed_start, "a machine without a GPU has no nodes, and that is not the fault") {
  for (os::device_node& node : found.kernel.nodes) node.state = node_state::missing;
  CHECK(code_for(cudaErrorNoDevice) == "device-inaccessible");
  known.driver.installed_devices = found.kernel.module_gpus = 0;
  CHECK(code() == "no-device");
}

TEST_CASE_METHOD(failed_start,
                 "a GPU on the bus without NVIDIA's kernel module is a driver that is not ready") {
  known.driver.kernel_module.clear();
  found.kernel.pci_gpu = "0000:01:00.0";
  CHECK(code_for(cudaErrorNoDevice) == "driver-not-ready");
  CHECK(says("modprobe nvidia"));
  found.kernel.pci_driver = "nouveau";
  CHECK(says("keep nouveau from"));
}

TEST_CASE_METHOD(failed_start, "out of memory at the start names the limit that there is") {
  const char* limit = "";
  SECTION("address space") {
    found.limits.address_space = {2'048'000'000, 1000 * mib};
    limit = "ulimit -v 2000000";
  }
  SECTION("data") {
    found.limits.data = {1024 * mib, 100 * mib};
    limit = "ulimit -d";
  }
  SECTION("files") {
    found.limits.open_files = {20, 15};
    limit = "ulimit -n";
  }
  SECTION("threads") {
    found.limits.refuses_threads = true;
    limit = "ulimit -u";
  }
  SECTION("overcommit") {
    found.limits.strict_overcommit = true;
    limit = "vm.overcommit_memory";
  }
  SECTION("AddressSanitizer") {
    found.limits.shadow_gap = true;
    limit = "protect_shadow_gap=0";
  }
  CHECK(code_for(cudaErrorMemoryAllocation) == "host-limit");
  CHECK(says(limit));
  CHECK_FALSE(says("device memory"));
  CHECK(code_for(cudaErrorSystemNotReady) == "driver-not-ready");
}

TEST_CASE_METHOD(failed_start,
                 "a driver that does not start was refused no device memory, unless the card is full") {
  r.kind = error_kind::memory;
  r.cause = cause::out_of_memory;
  CHECK(code_for(cudaErrorMemoryAllocation) == "unknown");
  found.cards[0].free_bytes = mib;
  CHECK(code() == "out-of-memory");
}

TEST_CASE_METHOD(failure, "a limit on addresses is blamed for a refusal only if the card has room") {
  s.clues.limits.address_space = {4000 * mib, 1000 * mib};
  CHECK(code() == "unknown");
  s.allocation_failed = true;
  r.kind = error_kind::memory;
  r.memory.needed_bytes = 100 * mib;
  CHECK(code() == "host-limit");
  CHECK(diagnosed().kind == error_kind::memory);
  fill({{7, "a", 5600 * mib}, {own_pid, "", 300 * mib}});
  CHECK(code() == "memory-held-by-others");
}

TEST_CASE_METHOD(failure, "a library that the host would not map is not called damaged") {
  known.cudnn.libraries = {{"libcublasLt.so.13", "/opt/lib", "", "failed to map segment from shared object",
                            "", facts::need::everything, facts::library_state::blocked}};
  s.clues.limits.address_space = {900 * mib, 500 * mib};
  CHECK(code() == "host-limit");
  CHECK(says("ulimit -v"));
  CHECK(diagnosed().other_findings.empty());
}

TEST_CASE_METHOD(failure, "a sticky error is the program's unless something points to the hardware") {
  for (const int error : {226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}) {
    s.cuda_error = error;
    CHECK(code() == "context-corrupted");
  }
  s.cuda_error = cudaErrorLaunchFailure;
  card& gpu = s.clues.cards.emplace_back();
  gpu.in_use = true;
  SECTION("an ECC error") { s.pending_error = cudaErrorECCUncorrectable; }
  SECTION("a process that has run nothing yet") { known.devices[0].has_context = false; }
  SECTION("the doctor's first call") { s.check_up = true; }
  SECTION("a card that NVML has lost") { gpu.status = 15; }
  SECTION("a contained fault on a card with ECC errors") {
    s.cuda_error = cuda_code::contained;
    gpu.uncorrected_errors = 2;
  }
  CHECK(code() == "hardware-fault");
  CHECK_FALSE(says("buffer"));
}

TEST_CASE_METHOD(failure, "the loss of another card is not this failure's cause") {
  s.clues.cards.emplace_back().status = 15;
  CHECK(code() == "unknown");
}

}  // namespace rules
