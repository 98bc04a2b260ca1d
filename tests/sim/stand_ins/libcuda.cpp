// Stands in for libcuda.so.1: enough for a diagnostic tool, and for the real cuDNN to plan as it would with
// a driver. It is loaded by name, and asks the preloaded simulator for the facts.
#include <convguard_sim/control.hpp>

#include <atomic>
#include <cstdio>

#include "tables.hpp"

namespace {

// CUresult shares these numbers with cudaError_t.
constexpr int success = cudaSuccess;
constexpr int invalid_value = cudaErrorInvalidValue;
constexpr int not_initialized = cudaErrorInitializationError;
constexpr int stub_library = cudaErrorStubLibrary;

std::atomic<bool> initialized{false};

bool is_stub() { return !sim::present() || sim::control().status().setup.driver_cuda == 0; }

template <class Body>
int with_machine(const void* result, Body body) {
  if (is_stub()) return stub_library;
  const auto machine = sim::control().status();
  if (!initialized || machine.start_error != success) return not_initialized;
  return result == nullptr ? invalid_value : body(machine);
}

template <class Body>
int with_device(const void* result, int ordinal, Body body) {
  return with_machine(result, [&](const sim::machine_status& machine) -> int {
    const auto index = static_cast<std::size_t>(ordinal);
    if (index >= machine.visible.size()) return cudaErrorInvalidDevice;
    body(machine.devices[static_cast<std::size_t>(machine.visible[index])]);
    return success;
  });
}

int copy_text(char* to, int size, int ordinal, std::string sim::device_status::*field) {
  return with_device(size > 0 ? to : nullptr, ordinal, [&](const sim::device_status& device) {
    std::snprintf(to, static_cast<std::size_t>(size), "%s", (device.*field).c_str());
  });
}

int give_token(void** handle) {
  *handle = &initialized;
  return is_stub() ? stub_library : success;
}

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) {
  if (is_stub()) return stub_library;
  initialized = true;
  return sim::control().status().start_error;
}

int cuDriverGetVersion(int* version) {
  if (is_stub()) return stub_library;
  if (version == nullptr) return invalid_value;
  *version = sim::control().status().setup.driver_cuda;
  return success;
}

int cuDeviceGetCount(int* count) {
  return with_machine(count, [&](const sim::machine_status& machine) {
    *count = static_cast<int>(machine.visible.size());
    return success;
  });
}

int cuDeviceGet(int* device, int ordinal) {
  return with_device(device, ordinal, [&](const auto&) { *device = ordinal; });
}

int cuDeviceGetName(char* name, int size, int device) {
  return copy_text(name, size, device, &sim::device_status::name);
}

int cuDeviceGetPCIBusId(char* id, int size, int device) {
  return copy_text(id, size, device, &sim::device_status::pci_bus_id);
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return with_device(value, device, [&](const sim::device_status& status) {
    const auto found = status.attributes.find(attribute);
    *value = found == status.attributes.end() ? 0 : found->second;
  });
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int device) {
  return with_device(bytes, device, [&](const sim::device_status& status) { *bytes = status.total_bytes; });
}

// The first version, which the bare name finds, really does count in 32 bits.
int cuDeviceTotalMem(unsigned* bytes, int device) {
  return with_device(bytes, device, [&](const sim::device_status& status) {
    *bytes = status.total_bytes > ~0U ? ~0U : static_cast<unsigned>(status.total_bytes);
  });
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return with_device(flags != nullptr ? active : nullptr, device, [&](const sim::device_status& status) {
    *flags = 0;
    *active = status.has_context ? 1 : 0;
  });
}

// Of the contexts that this process has, the first stands for the current one.
int cuCtxGetDevice(int* device) {
  return with_machine(device, [&](const sim::machine_status& machine) -> int {
    for (*device = 0; *device < static_cast<int>(machine.visible.size()); ++*device) {
      const int index = machine.visible[static_cast<std::size_t>(*device)];
      if (machine.devices[static_cast<std::size_t>(index)].has_context) return success;
    }
    return cudaErrorDeviceUninitialized;
  });
}

int cuMemGetInfo_v2(std::size_t* free_bytes, std::size_t* total_bytes) {
  int device = 0;
  if (const int status = cuCtxGetDevice(&device); status != success) return status;
  return with_device(total_bytes != nullptr ? free_bytes : nullptr, device,
                     [&](const sim::device_status& status) {
                       *free_bytes = status.free_bytes;
                       *total_bytes = status.total_bytes;
                     });
}

int cuGetErrorName(int status, const char** name) {
  if (name == nullptr) return invalid_value;
  *name = nullptr;
  for (const auto& known : sim::driver_statuses) {
    if (known.number == status) *name = known.name;
  }
  return *name != nullptr ? success : invalid_value;
}

int cuGetErrorString(int status, const char** text) { return cuGetErrorName(status, text); }

// cuDNN loads what it compiles at run time while it builds the plan. The code is never run: the simulator
// computes from the plan's graph. So loading succeeds, and gives a token.
int cuLibraryLoadData(void** library) { return give_token(library); }
int cuLibraryGetKernel(void** kernel) { return give_token(kernel); }
int cuModuleLoadData(void** module) { return give_token(module); }
int cuModuleGetFunction(void** function) { return give_token(function); }
int cuModuleUnload() { return success; }
int cuLibraryUnload() { return success; }
int cuKernelSetAttribute() { return success; }

// cuDNN looks these up too, and complains on standard error of any that is missing.
#define SIM_REFUSED(name) \
  int name() { return cudaErrorNotSupported; }
// clang-format off
SIM_REFUSED(cuCtxGetCurrent) SIM_REFUSED(cuCtxGetLimit) SIM_REFUSED(cuCtxPopCurrent)
SIM_REFUSED(cuCtxPushCurrent) SIM_REFUSED(cuStreamGetCtx) SIM_REFUSED(cuLinkCreate) SIM_REFUSED(cuLinkAddData)
SIM_REFUSED(cuLinkComplete) SIM_REFUSED(cuLinkDestroy) SIM_REFUSED(cuLaunchKernel)
SIM_REFUSED(cuLaunchKernelEx) SIM_REFUSED(cuLaunchCooperativeKernel) SIM_REFUSED(cuLibraryLoadFromFile)
SIM_REFUSED(cuKernelGetFunction) SIM_REFUSED(cuKernelGetAttribute) SIM_REFUSED(cuOccupancyMaxPotentialClusterSize)
SIM_REFUSED(cuTensorMapEncodeTiled) SIM_REFUSED(cuTensorMapEncodeIm2col)
// NVRTC calls this one unchecked, once cuInit has succeeded.
SIM_REFUSED(cuGetExportTable)
// clang-format on

}  // extern "C"
