// Stands in for libnvidia-ml.so.1. NVML's header does not come with the CUDA runtime, so its few types that
// are needed are declared here. Like the real one, it sees every device whatever CUDA_VISIBLE_DEVICES says.
#include <convguard_sim/control.hpp>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

enum nvml_status : int {
  success = 0,
  uninitialized = 1,
  invalid_argument = 2,
  not_supported = 3,
  not_found = 6,
  insufficient_size = 7,
  driver_not_loaded = 9,
  version_mismatch = 18,
};

struct memory_info {
  unsigned long long total, free, used;
};

struct process_info {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance = ~0U, compute_instance = ~0U;
};

struct process_info_v1 {
  unsigned pid;
  unsigned long long bytes;
};

/// A device's index plus one, so that no handle is null.
using device_handle = std::uintptr_t;

std::atomic<int> users{0};

template <class Body>
nvml_status with_system(const void* result, Body body) {
  if (users == 0) return uninitialized;
  return result == nullptr ? invalid_argument : body(sim::control().status());
}

template <class Body>
nvml_status with_device(device_handle handle, const void* result, Body body) {
  return with_system(result, [&](const sim::machine_status& machine) {
    return handle - 1 < machine.devices.size() ? body(machine.devices[handle - 1]) : invalid_argument;
  });
}

nvml_status give_text(char* to, unsigned size, const std::string& text) {
  if (text.size() >= size) return insufficient_size;
  std::memcpy(to, text.c_str(), text.size() + 1);
  return success;
}

template <class Value>
nvml_status give(Value* to, Value value) {
  *to = value;
  return success;
}

template <class Process>
nvml_status list_processes(device_handle handle, bool graphics, unsigned* count, Process* list) {
  return with_device(handle, count, [&](const sim::device_status& device) {
    const unsigned room = list != nullptr ? *count : 0;
    *count = 0;
    for (const auto& process : device.processes) {
      if (process.graphics != graphics) continue;
      if (*count < room) list[*count] = {process.pid, process.bytes};
      ++*count;
    }
    return *count > room ? insufficient_size : success;
  });
}

// NVML pads the domain to eight digits and CUDA to four, so only what follows it is compared.
unsigned long bus_number(const char* id) {
  const char* const colon = std::strchr(id, ':');
  return std::strtoul(colon != std::strrchr(id, ':') ? colon + 1 : id, nullptr, 16);
}

}  // namespace

extern "C" {

nvml_status nvmlInit_v2() {
  if (!sim::present()) return driver_not_loaded;
  const auto setup = sim::control().status().setup;
  if (!setup.nvml || setup.driver_cuda == 0) return driver_not_loaded;
  if (setup.driver == sim::driver_state::mismatch) return version_mismatch;
  ++users;
  return success;
}
nvml_status nvmlInit() { return nvmlInit_v2(); }
nvml_status nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

nvml_status nvmlShutdown() {
  if (users == 0) return uninitialized;
  --users;
  return success;
}

const char* nvmlErrorString(nvml_status status) {
  switch (status) {
    case success: return "Success";
    case uninitialized: return "Uninitialized";
    case invalid_argument: return "Invalid Argument";
    case not_supported: return "Not Supported";
    case not_found: return "Not Found";
    case insufficient_size: return "Insufficient Size";
    case driver_not_loaded: return "Driver Not Loaded";
    case version_mismatch: return "Driver/library version mismatch";
  }
  return "Unknown Error";
}

nvml_status nvmlSystemGetDriverVersion(char* text, unsigned size) {
  return with_system(text,
                     [&](const auto& machine) { return give_text(text, size, machine.setup.kernel_module); });
}

nvml_status nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return with_system(version, [&](const auto& machine) { return give(version, machine.setup.driver_cuda); });
}
nvml_status nvmlSystemGetCudaDriverVersion(int* version) {
  return nvmlSystemGetCudaDriverVersion_v2(version);
}

nvml_status nvmlSystemGetProcessName(unsigned pid, char* name, unsigned size) {
  return with_system(size > 0 ? name : nullptr, [&](const sim::machine_status& machine) {
    for (const auto& device : machine.devices) {
      for (const auto& process : device.processes) {
        if (process.pid == pid && !process.name.empty())
          return give_text(name, size, process.name.substr(0, size - 1));
      }
    }
    return not_found;
  });
}

nvml_status nvmlDeviceGetCount_v2(unsigned* count) {
  return with_system(
      count, [&](const auto& machine) { return give(count, static_cast<unsigned>(machine.devices.size())); });
}

nvml_status nvmlDeviceGetHandleByIndex_v2(unsigned index, device_handle* handle) {
  const device_handle wanted = device_handle{index} + 1;
  return with_device(wanted, handle, [&](const auto&) { return give(handle, wanted); });
}

nvml_status nvmlDeviceGetHandleByPciBusId_v2(const char* id, device_handle* handle) {
  return with_system(id != nullptr ? handle : nullptr, [&](const sim::machine_status& machine) {
    for (std::size_t index = 0; index < machine.devices.size(); ++index) {
      if (bus_number(machine.devices[index].pci_bus_id.c_str()) == bus_number(id))
        return give(handle, index + 1);
    }
    return not_found;
  });
}

nvml_status nvmlDeviceGetName(device_handle handle, char* name, unsigned size) {
  return with_device(handle, name, [&](const auto& device) { return give_text(name, size, device.name); });
}

nvml_status nvmlDeviceGetUUID(device_handle handle, char* uuid, unsigned size) {
  return with_device(handle, uuid, [&](const auto& device) { return give_text(uuid, size, device.uuid); });
}

nvml_status nvmlDeviceGetMemoryInfo(device_handle handle, memory_info* memory) {
  return with_device(handle, memory, [&](const sim::device_status& device) {
    return give(memory, {device.total_bytes, device.free_bytes, device.total_bytes - device.free_bytes});
  });
}

nvml_status nvmlDeviceGetComputeMode(device_handle handle, int* mode) {
  return with_device(handle, mode, [&](const auto& device) {
    return give(mode, device.attributes.at(cudaDevAttrComputeMode));
  });
}

nvml_status nvmlDeviceGetCudaComputeCapability(device_handle handle, int* major, int* minor) {
  return with_device(handle, minor != nullptr ? major : nullptr, [&](const sim::device_status& device) {
    *major = device.attributes.at(cudaDevAttrComputeCapabilityMajor);
    return give(minor, device.attributes.at(cudaDevAttrComputeCapabilityMinor));
  });
}

nvml_status nvmlDeviceGetComputeRunningProcesses_v3(device_handle handle, unsigned* count,
                                                    process_info* list) {
  return list_processes(handle, false, count, list);
}

nvml_status nvmlDeviceGetGraphicsRunningProcesses_v3(device_handle handle, unsigned* count,
                                                     process_info* list) {
  return list_processes(handle, true, count, list);
}

// PyTorch needs these three to word an error when memory runs out.
nvml_status nvmlDeviceGetComputeRunningProcesses(device_handle handle, unsigned* count,
                                                 process_info_v1* list) {
  return list_processes(handle, false, count, list);
}
nvml_status nvmlDeviceGetNvLinkRemoteDeviceType() { return not_supported; }
nvml_status nvmlDeviceGetNvLinkRemotePciInfo_v2() { return not_supported; }

}  // extern "C"
