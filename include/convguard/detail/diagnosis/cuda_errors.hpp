// What each of CUDA's start-up and sticky errors says by itself. The runtime and the driver number them
// alike. Those that are left out are about the arguments of one call.
#pragma once

#include <convguard/core/cause.hpp>

namespace convguard::detail {

/// The errors that a rule asks for by name.
namespace cuda_code {
inline constexpr int out_of_memory = 2, not_initialized = 3, stub_library = 34, insufficient_driver = 35,
                     needs_newer_driver = 36, devices_unavailable = 46, no_device = 100, invalid_device = 101,
                     no_kernel_image = 209, unsupported_ptx = 222, contained = 226, operating_system = 304,
                     not_permitted = 800, driver_mismatch = 803, compat_not_supported = 804,
                     mps_client_terminated = 810, external_device = 911, unknown = 999;
}  // namespace cuda_code

struct cuda_error_meaning {
  int code;
  cause why;            ///< `unknown` if the error has several causes, which only other evidence tells apart.
  const char* message;  ///< Null where a rule words the finding from the facts.
  const char* remedy;   ///< For `unknown`, what to try.
};

inline constexpr const char* after_kernel_log =
    "look for NVRM or Xid in the kernel's log (sudo dmesg); after a suspend, reboot or run "
    "sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm";
inline constexpr const char* after_bad_code = "check that the code was built for this GPU, and is whole";
inline constexpr const char* after_hardware_fault =
    "look for Xid in the kernel's log (sudo dmesg), then reset the GPU (sudo nvidia-smi --gpu-reset) or "
    "reboot; if it happens again, have the GPU checked";
inline constexpr const char* after_mps_failure =
    "start or restart MPS (nvidia-cuda-mps-control -d) as the user who runs this program, and check that "
    "CUDA_MPS_PIPE_DIRECTORY is the daemon's; or stop MPS: echo quit | nvidia-cuda-mps-control";

inline constexpr cuda_error_meaning cuda_errors[] = {
    {2, cause::unknown, "out of memory",
     "the driver makes no context at this point, so look at the host: its free memory (free -h), the limits "
     "of the job or container, and NVRM in the kernel's log (sudo dmesg)"},
    {3, cause::unknown, "CUDA could not be initialised", after_kernel_log},
    {4, cause::unknown, "CUDA is shutting down",
     "finish all GPU work before main returns, and none in static destructors"},
    {34, cause::stub_driver, nullptr, nullptr},
    {35, cause::driver_too_old, nullptr, nullptr},
    {36, cause::driver_too_old, nullptr, nullptr},
    {46, cause::device_busy, nullptr, nullptr},
    {49, cause::unknown, "the current context does not suit the runtime",
     "use the device's primary context (cuDevicePrimaryCtxRetain)"},
    {98, cause::unknown, "a kernel does not exist for this device", after_bad_code},
    {100, cause::unknown, "no GPU was found", after_kernel_log},
    {101, cause::unknown, "there is no such device", "ask for a device that exists"},
    {102, cause::driver_not_ready, "the virtual GPU has no licence",
     "see the licence's state with nvidia-smi -q, check that its server can be reached, and run "
     "sudo systemctl restart nvidia-gridd"},
    {103, cause::unknown, "the runtime's test of itself and of the driver failed",
     "take libraries that wrap CUDA out of LD_PRELOAD, or reinstall the driver and the runtime"},
    {127, cause::unknown, "the runtime failed to start", after_kernel_log},
    {200, cause::unknown, "a kernel's image is invalid", after_bad_code},
    {201, cause::unknown, "this thread has no valid context",
     "check that nothing has destroyed the context or reset the device"},
    {205, cause::unknown, "a buffer could not be mapped", after_kernel_log},
    {209, cause::gpu_unsupported, "the code that was launched has no kernel for this GPU",
     "use a cuDNN, and a build of the program, that cover this GPU's compute capability"},
    {214, cause::hardware_fault, "the GPU's memory has an uncorrectable ECC error",
     "see nvidia-smi -q -d ECC,ROW_REMAPPER, then reset the GPU (sudo nvidia-smi --gpu-reset) or reboot, "
     "which retires the bad memory; if it happens again, replace the GPU"},
    {216, cause::device_busy, "another thread has exclusive use of the GPU",
     "pick another device, or run sudo nvidia-smi -c DEFAULT"},
    {218, cause::unknown, "PTX could not be compiled", after_bad_code},
    {220, cause::hardware_fault, "an NVLink has an uncorrectable error",
     "see nvidia-smi nvlink -e, then reset the GPUs (sudo nvidia-smi --gpu-reset) or reboot; if it happens "
     "again, have the link checked"},
    {221, cause::dependency_missing, "the driver's PTX compiler, libnvidia-ptxjitcompiler, was not found",
     "reinstall the driver; in a container, pass that library in with the driver's others"},
    {222, cause::driver_too_old, nullptr, nullptr},
    {223, cause::gpu_unsupported, "the code has no binary for this GPU, and compiling its PTX is turned off",
     "unset CUDA_DISABLE_PTX_JIT CUDA_DISABLE_JIT, or use a build that covers this GPU"},
    {226, cause::context_corrupted, "the GPU contained a fault",
     "look for Xid in the kernel's log (sudo dmesg), which tells a hardware error from a bad access to "
     "another GPU's memory"},
    {300, cause::unknown, "a kernel's source is invalid", after_bad_code},
    {302, cause::unknown, "a library of the driver lacks a symbol", "reinstall the driver"},
    {303, cause::unknown, "a library of the driver failed to start", "reinstall the driver"},
    {304, cause::unknown, "a call to the operating system failed",
     "find that call with strace -f; a sandbox (seccomp, AppArmor, SELinux) may forbid it, or /proc may be "
     "missing or read-only"},
    {500, cause::unknown, "a symbol was not found",
     "if CUDA does not start in a container, update the NVIDIA Container Toolkit or Docker Desktop, so that "
     "it passes in all of the driver"},
    {700, cause::context_corrupted, "an illegal address", nullptr},
    {702, cause::context_corrupted, "a kernel ran for too long",
     "the display's watchdog ended it, so use smaller tensors or a GPU that drives no display"},
    {709, cause::unknown, "the context was destroyed",
     "check that nothing has destroyed the context or reset the device"},
    {710, cause::context_corrupted, "a kernel's assertion failed",
     "read the assertion on standard error, and find its kernel with CUDA_LAUNCH_BLOCKING=1"},
    {714, cause::context_corrupted, "a kernel's stack overflowed or was overwritten", nullptr},
    {715, cause::context_corrupted, "an illegal instruction", nullptr},
    {716, cause::context_corrupted, "a misaligned address", nullptr},
    {717, cause::context_corrupted, "an address in the wrong space", nullptr},
    {718, cause::context_corrupted, "an invalid program counter", nullptr},
    {719, cause::context_corrupted, "a kernel failed", nullptr},
    {721, cause::context_corrupted, "a kernel did not free its tensor memory", nullptr},
    {800, cause::unknown, "the operation is not permitted",
     "make no CUDA calls from a stream's callback, and check what the sandbox allows"},
    {801, cause::unknown, "the operation is not supported on this system",
     "on a virtual GPU, use a profile that allows compute; on a Jetson, use the CUDA of its JetPack"},
    {802, cause::driver_not_ready, "the system is not ready for CUDA: a service that it needs is not up",
     "on a machine with NVSwitch, run sudo systemctl start nvidia-fabricmanager (the fabric manager's "
     "release must match the driver's); nvidia-smi -q shows the fabric's state"},
    {803, cause::driver_mismatch, nullptr, nullptr},
    {804, cause::driver_mismatch, nullptr, nullptr},
    {805, cause::driver_not_ready, "the MPS daemon or server cannot be reached", after_mps_failure},
    {806, cause::driver_not_ready, "a call to the MPS server failed", after_mps_failure},
    {807, cause::driver_not_ready, "the MPS server is not ready, and may be recovering from a fault",
     "wait for its other clients to end, or restart it; its log is in /var/log/nvidia-mps"},
    {808, cause::device_busy, "the MPS server has as many clients as it can serve",
     "wait for another client to end, or start fewer processes on this GPU"},
    {809, cause::device_busy, "the MPS server has no connection to the GPU left",
     "start fewer processes on this GPU, or lower CUDA_DEVICE_MAX_CONNECTIONS"},
    {810, cause::context_corrupted, "the MPS server ended this client",
     "see why in the server's log, in /var/log/nvidia-mps"},
    {911, cause::context_corrupted, "a device outside CUDA reported an error",
     "check the device that shares data with this stream"},
    {916, cause::unknown, "the keys for confidential computing could not be rotated", after_kernel_log},
    {999, cause::unknown, "an internal error of the driver", after_kernel_log},
};

/// Whether a driver that starts with this error, or with none, has simply found no GPU.
constexpr bool finds_no_gpu(int start_error) {
  return start_error == 0 || start_error == cuda_code::no_device || start_error == cuda_code::invalid_device;
}

constexpr cuda_error_meaning meaning_of(int cuda_error) {
  for (const cuda_error_meaning& row : cuda_errors) {
    if (row.code == cuda_error) return row;
  }
  return {cuda_error, cause::unknown, nullptr, nullptr};
}

/// After these the CUDA context is lost, and only a new process gets another.
constexpr bool is_sticky(int cuda_error) {
  const cause why = meaning_of(cuda_error).why;
  return why == cause::context_corrupted || why == cause::hardware_fault;
}

}  // namespace convguard::detail
