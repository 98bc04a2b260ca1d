// Rules about the driver and the device.
#pragma once

#include <algorithm>
#include <string>

#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/findings.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

namespace convguard::detail {

/// The runtime and the driver number these errors alike.
namespace cuda_code {
inline constexpr int out_of_memory = 2, not_initialized = 3, stub_library = 34, insufficient_driver = 35,
                     needs_newer_driver = 36, devices_unavailable = 46, no_device = 100, invalid_device = 101,
                     unsupported_ptx = 222, system_not_ready = 802, driver_mismatch = 803,
                     compat_not_supported = 804;
}  // namespace cuda_code

/// What kept CUDA from starting, or else what ended the work.
inline int cuda_error_of(const facts& known, const symptom& s) {
  return known.driver.start_error != 0 ? known.driver.start_error : s.cuda_error;
}

/// The oldest compute capability that a cuDNN serves, such as 75.
constexpr int lowest_compute_capability(int cudnn_version, int built_for_cuda) {
  if (cudnn_version >= 91100 || built_for_cuda >= 13000) return 75;
  if (cudnn_version >= 90000 || built_for_cuda >= 12000) return 50;
  return built_for_cuda >= 11000 ? 35 : 30;
}

CONVGUARD_COLD inline void judge_missing_driver(findings& out, const facts& known) {
  const facts::driver_info& driver = known.driver;
  const bool contained = !known.host.container.empty();
  auto& evidence = out.add(
      cause::no_driver,
      {contained ? "there is no NVIDIA driver in this container: the GPU was not passed in"
                 : "no NVIDIA driver was found"},
      {contained
           ? "start the container with the GPU (docker run --gpus all, apptainer --nv, or a GPU request in "
             "Kubernetes), on a machine that has the driver"
       : known.host.wsl ? "install NVIDIA's driver in Windows, not inside WSL, and restart WSL"
                        : "install NVIDIA's driver, or run this on a machine with an NVIDIA GPU"});
  if (driver.path.empty()) add_line(evidence, {"the driver's CUDA library is not on the library path"});
  if (!driver.path.empty())
    add_line(evidence,
             {driver.path, ": ", driver.error.empty() ? "reports version 0" : driver.error.c_str()});
  if (!driver.kernel_module.empty())
    add_line(evidence, {"kernel module ", driver.kernel_module, " is loaded"});
}

CONVGUARD_COLD inline void judge_driver_age(findings& out, const facts& known, int error) {
  const int offered = known.driver.cuda_version;
  const int wanted = std::max(known.runtime.version, known.cudnn.cuda_version);
  const bool refused = error == cuda_code::insufficient_driver || error == cuda_code::needs_newer_driver ||
                       error == cuda_code::unsupported_ptx;
  // Within one major version an older driver is allowed, unless CUDA itself objects.
  if (offered / 1000 >= wanted / 1000 && !refused) return;
  if (offered >= wanted) {
    auto& evidence = out.add(
        cause::driver_too_old,
        {"the driver offers CUDA ", cuda_text(offered), ", but some of the program's code needs a later one"},
        {"install a newer driver, or build that code with CUDA ", cuda_text(offered), " or earlier"});
    return add_line(evidence, {"CUDA error ", error});
  }
  const int major = wanted / 1000;
  const char* const release = offered / 1000 >= major ? ""
                              : major == 13           ? " (release 580 or later)"
                              : major == 12           ? " (release 525 or later)"
                              : major == 11           ? " (release 450 or later)"
                                                      : "";
  auto& evidence = out.add(cause::driver_too_old,
                           {"the driver offers CUDA ", cuda_text(offered), ", but ",
                            wanted == known.runtime.version ? "the runtime is" : "cuDNN was built for",
                            " CUDA ", cuda_text(wanted)},
                           {"install a driver for CUDA ", cuda_text(wanted), release,
                            ", or use a runtime and a cuDNN built for CUDA ", cuda_text(offered)});
  add_line(evidence, {"driver: ", known.driver.path});
  if (refused) add_line(evidence, {"CUDA error ", error});
}

/// Returns whether the driver is sound enough for questions about devices to make sense.
CONVGUARD_COLD inline bool judge_driver(findings& out, const facts& known, int error) {
  const facts::driver_info& driver = known.driver;
  const bool releases_differ =
      !driver.release.empty() && !driver.kernel_module.empty() && driver.release != driver.kernel_module;
  if (error == cuda_code::stub_library && !driver.path.empty()) {
    auto& evidence =
        out.add(cause::stub_driver, {"the toolkit's stub was loaded in place of the driver: ", driver.path},
                {"take that file or its folder out of ", driver.origin, "; stubs are only for linking"});
    add_line(evidence, {"found through ", driver.origin});
  } else if (driver.cuda_version == 0) {
    judge_missing_driver(out, known);
  } else if (error == cuda_code::driver_mismatch || error == cuda_code::compat_not_supported ||
             (driver.start_error != 0 && releases_differ && !contains(driver.path, "compat") &&
              variable_value(known, "CUDA_VISIBLE_DEVICES") == nullptr)) {
    auto& evidence = out.add(cause::driver_mismatch,
                             {"the driver's library and its kernel module come from different releases"},
                             {error == cuda_code::compat_not_supported || contains(driver.path, "compat")
                                  ? "take the CUDA compatibility package off the library path, or else reboot"
                                  : "reboot, so that the updated kernel module is loaded; if that does not "
                                    "help, reinstall the driver"});
    add_line(evidence,
             {"library: ", driver.path, driver.release.empty() ? "" : ", release ", driver.release});
    if (!driver.kernel_module.empty()) add_line(evidence, {"kernel module: release ", driver.kernel_module});
    add_line(evidence, {"CUDA error ", error});
  } else {
    judge_driver_age(out, known, error);
    return true;
  }
  return false;
}

CONVGUARD_COLD inline void judge_missing_device(findings& out, const facts& known, const symptom& s) {
  const std::string* const visible = variable_value(known, "CUDA_VISIBLE_DEVICES");
  const int installed = known.driver.installed_devices;
  const auto seen = static_cast<int>(known.devices.size());
  const int wanted = seen > 0 ? std::max(s.device, 0) : 0;
  if (visible != nullptr && wanted >= seen && (installed < 0 || installed > wanted)) {
    auto& evidence = out.add(cause::devices_hidden,
                             {"CUDA_VISIBLE_DEVICES=\"", *visible, "\" hides ",
                              seen == 0 ? "every GPU" : concat({"device ", wanted})},
                             {"unset CUDA_VISIBLE_DEVICES, or set it to the GPUs you want, such as 0,1; "
                              "CUDA renumbers the listed GPUs starting from 0"});
    if (installed > 0) add_line(evidence, {"GPUs installed: ", installed, "; visible: ", seen});
  } else if (wanted >= seen && seen > 0) {
    out.add(cause::no_device, {"there is no device ", wanted, ": the last one is device ", seen - 1},
            {"ask for a device that exists"});
  } else {
    auto& evidence =
        out.add(cause::no_device, {"the driver is installed, but CUDA finds no GPU"},
                {known.host.container.empty() ? "" : "check that the container was given a GPU; ",
                 "see whether nvidia-smi lists one and /dev/nvidia* can be opened, and look for NVRM in the "
                 "kernel's log"});
    add_line(evidence, {visible == nullptr ? "CUDA_VISIBLE_DEVICES is not set"
                                           : "CUDA_VISIBLE_DEVICES is not the reason"});
    if (installed >= 0) add_line(evidence, {"GPUs found by NVML: ", installed});
  }
}

CONVGUARD_COLD inline void judge_capability(findings& out, const facts::cudnn_info& cudnn,
                                            std::string_view name, int capability) {
  const int floor = lowest_compute_capability(cudnn.version, cudnn.cuda_version);
  if (cudnn.version == 0 || capability == 0 || capability >= floor) return;
  const char* const last = capability >= 50   ? "9.10.2 for CUDA 12"
                           : capability >= 35 ? "8.7 for CUDA 11"
                                              : "7.6 for CUDA 10";
  out.add(cause::gpu_unsupported,
          {name, " has compute capability ", capability / 10, ".", capability % 10, ", and cuDNN ",
           cudnn_text(cudnn.version), " needs ", floor / 10, ".", floor % 10, " or later"},
          {"use cuDNN ", last, ", which supports this GPU, or switch to a newer GPU"});
}

CONVGUARD_COLD inline void judge_device(findings& out, const facts& known, const facts::device& device,
                                        const symptom& s) {
  const int error = cuda_error_of(known, s);
  judge_capability(out, known.cudnn, device.name, device.compute_capability);
  // A context that was made with the driver's own calls shows only in the list of holders.
  bool ours = device.has_context;
  for (const facts::process& holder : device.holders) ours = ours || holder.pid == known.host.pid;
  if (device.mode == facts::compute_mode::prohibited) {
    out.add(cause::device_busy, {"the GPU's compute mode prohibits all use"},
            {"pick another device, or have an administrator run nvidia-smi -c DEFAULT"});
  } else if (error == cuda_code::devices_unavailable ||
             (error == 0 && s.cudnn_status != 0 && device.mode == facts::compute_mode::exclusive && !ours &&
              !device.holders.empty())) {
    const bool exclusive = device.mode == facts::compute_mode::exclusive;
    out.add(
        cause::device_busy,
        {exclusive ? "the GPU is in exclusive mode and another process is using it"
                   : "the GPU is busy or unavailable"},
        {"wait for ", device.holders.empty() ? "the other process" : concat({"pid ", device.holders[0].pid}),
         " to end or pick another device",
         exclusive ? "; nvidia-smi -c DEFAULT lets processes share it" : ""});
  }
}

CONVGUARD_COLD inline void judge_gpu(findings& out, const facts& known, const symptom& s) {
  const int error = cuda_error_of(known, s);
  if (!known.driver.examined || !judge_driver(out, known, error)) return;
  const facts::device* const device = device_in_use(known);
  if (error == cuda_code::no_device ||
      (device == nullptr && (known.driver.start_error == 0 || error == cuda_code::invalid_device))) {
    judge_missing_device(out, known, s);
  } else if (device != nullptr) {
    judge_device(out, known, *device, s);
  }
}

}  // namespace convguard::detail
