// Rules about the driver's library: whether it is there, and is the right one.
#pragma once

#include <algorithm>
#include <string>

#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/findings.hpp>
#include <convguard/detail/diagnosis/judge_limits.hpp>
#include <convguard/detail/diagnosis/loader_error.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>
#include <convguard/detail/diagnosis/visible_devices.hpp>

namespace convguard::detail {

inline std::string put_first_on_path(const std::string& folder) {
  return concat({"put ", folder, " first on the library path: export LD_LIBRARY_PATH=", shell_quoted(folder),
                 "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"});
}

/// A remedy that was plainly followed already is not given again.
CONVGUARD_COLD inline void judge_missing_driver(findings& out, const facts& known, const clues& found) {
  const facts::driver_info& driver = known.driver;
  const std::string* const capabilities = variable_value(known, "NVIDIA_DRIVER_CAPABILITIES");
  const bool contained = !known.host.container.empty();
  const bool has_gpu = driver.installed_devices > 0;
  const bool asks_for_compute =
      capabilities != nullptr && (contains(*capabilities, "compute") || contains(*capabilities, "all"));
  const auto add = [&out](pieces message, pieces remedy) { out.add(cause::no_driver, message, remedy); };
  if (!found.other_driver.empty()) {
    add({"the driver is in ", found.other_driver, ", but the loader does not take it from there"},
        {put_first_on_path(found.other_driver)});
  } else if (!driver.path.empty()) {
    add({"the driver's CUDA library does not work: ", driver.path},
        {"remove that file if it is a stray copy, or else reinstall NVIDIA's driver",
         known.host.wsl ? " in Windows, not inside WSL"
         : contained    ? " on the host"
                        : ""});
  } else if (has_gpu && (contained || capabilities != nullptr) && !asks_for_compute) {
    add({"this container has the GPU, but not the driver's CUDA library"},
        {"add the compute capability when the container starts: docker run -e NVIDIA_DRIVER_CAPABILITIES=",
         shell_quoted(
             concat({"compute,", capabilities != nullptr && !capabilities->empty() ? capabilities->c_str()
                                                                                   : "utility"}))});
  } else if (has_gpu && (contained || !known.host.wsl)) {
    add({"the driver is installed without its CUDA library"},
        {contained ? "run ldconfig in the container; if that does not help, on the host " : "",
         "install the driver's compute package (libcuda1 on Debian, libnvidia-compute on Ubuntu, "
         "nvidia-driver-cuda-libs on Red Hat)"});
  } else if (contained) {
    add({"there is no NVIDIA driver in this container: the GPU was not passed in"},
        {"start the container with the GPU (docker run --gpus all, apptainer --nv, or a GPU request in "
         "Kubernetes), on a machine that has the driver",
         capabilities != nullptr && !asks_for_compute ? "; and add compute to NVIDIA_DRIVER_CAPABILITIES"
                                                      : ""});
  } else {
    add({"no NVIDIA driver was found"},
        {known.host.wsl ? "install NVIDIA's driver in Windows, not inside WSL, and restart WSL"
                        : "install NVIDIA's driver, or run this on a machine with an NVIDIA GPU"});
  }
  auto& evidence = out.blocking.back().evidence;
  if (driver.path.empty()) add_line(evidence, {"the driver's CUDA library is not on the library path"});
  if (!driver.path.empty())
    add_line(evidence,
             {driver.path, ": ", driver.error.empty() ? "reports version 0" : driver.error.c_str()});
  if (has_gpu) add_line(evidence, {"GPUs found by NVML: ", driver.installed_devices});
  if (!driver.kernel_module.empty())
    add_line(evidence, {"kernel module ", driver.kernel_module, " is loaded"});
}

CONVGUARD_COLD inline void judge_driver_age(findings& out, const facts& known, int error) {
  const int offered = known.driver.cuda_version;
  const int wanted = std::max(known.runtime.version, known.cudnn.cuda_version);
  const bool refused = error == cuda_code::insufficient_driver || error == cuda_code::needs_newer_driver ||
                       error == cuda_code::unsupported_ptx;
  // Within one major version an older driver is allowed, unless CUDA itself objects.
  if (offered / 1000 >= wanted / 1000 && !refused) {
    if (known.driver.start_error == 0 && wanted > 0)
      add_line(out.ruled_out,
               {"a driver that is missing, does not start or is a major version behind (it offers CUDA ",
                cuda_text(offered), ")"});
    return;
  }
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

inline void judge_stub(findings& out, const facts::driver_info& driver) {
  auto& evidence =
      out.add(cause::stub_driver, {"the toolkit's stub was loaded in place of the driver: ", driver.path},
              {"take that file or its folder out of ", driver.origin, "; stubs are only for linking"});
  add_line(evidence, {"found through ", driver.origin});
}

CONVGUARD_COLD inline void judge_mismatch(findings& out, const facts::driver_info& driver, int error) {
  auto& evidence = out.add(cause::driver_mismatch,
                           {"the driver's library and its kernel module come from different releases"},
                           {error == cuda_code::compat_not_supported || contains(driver.path, "compat")
                                ? "take the CUDA compatibility package off the library path, or else reboot"
                                : "reboot, so that the updated kernel module is loaded; if that does not "
                                  "help, reinstall the driver"});
  add_line(evidence, {"library: ", driver.path, driver.release.empty() ? "" : ", release ", driver.release});
  if (!driver.kernel_module.empty()) add_line(evidence, {"kernel module: release ", driver.kernel_module});
  add_line(evidence, {"CUDA error ", error});
}

/// In WSL only the library that Windows provides can reach the GPU.
inline void judge_shadowed_wsl(findings& out, const facts::driver_info& driver, const std::string& folder,
                               int error) {
  auto& evidence =
      out.add(cause::driver_mismatch, {"a Linux driver's library hides WSL's own: ", driver.path},
              {put_first_on_path(folder), "; or remove the Linux driver's packages from WSL"});
  add_line(evidence, {"found through ", driver.origin});
  add_line(evidence, {"CUDA error ", error});
}

/// Returns whether the driver is sound enough for questions about devices to make sense.
CONVGUARD_COLD inline bool judge_driver(findings& out, const facts& known, const symptom& s) {
  constexpr int nvml_version_mismatch = 18;
  const facts::driver_info& driver = known.driver;
  const int error = cuda_error_of(known, s);
  const cause stated = meaning_of(error).why;
  // The error leaves the cause open, and is not what CUDA_VISIBLE_DEVICES asked for.
  const bool unexplained = driver.start_error != 0 && stated == cause::unknown &&
                           !(error == cuda_code::no_device && is_hidden(0, known, s.clues));
  const bool module_differs = (!driver.release.empty() && !driver.kernel_module.empty() &&
                               driver.release != driver.kernel_module && !contains(driver.path, "compat")) ||
                              s.clues.nvml_status == nvml_version_mismatch;
  const bool shadows_wsl = contains(s.clues.other_driver, "/wsl/") && !contains(driver.path, "/wsl/");
  if ((stated == cause::stub_driver && !driver.path.empty()) ||
      (driver.cuda_version == 0 && contains(driver.path, "/stubs/"))) {
    judge_stub(out, driver);
  } else if (driver.cuda_version == 0 &&
             (is_refusal_by_host(driver.error) || s.clues.limits.open_files.left() == 0)) {
    judge_refused_library(out, "the driver", driver.error, s.clues.limits);
  } else if (driver.cuda_version == 0) {
    judge_missing_driver(out, known, s.clues);
  } else if (shadows_wsl && ((unexplained && error != cuda_code::out_of_memory) ||
                             stated == cause::driver_mismatch || stated == cause::driver_too_old)) {
    judge_shadowed_wsl(out, driver, s.clues.other_driver, error);
  } else if (stated == cause::driver_mismatch || (unexplained && module_differs)) {
    judge_mismatch(out, driver, error);
  } else {
    judge_driver_age(out, known, error);
    return true;
  }
  return false;
}

}  // namespace convguard::detail
