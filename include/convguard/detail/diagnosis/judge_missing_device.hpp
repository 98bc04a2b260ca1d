// Rules about a device that CUDA does not have: it is hidden, has no MIG instance, or is not there.
#pragma once

#include <algorithm>
#include <string>

#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/findings.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>
#include <convguard/detail/diagnosis/visible_devices.hpp>

namespace convguard::detail {

/// Returns whether CUDA_VISIBLE_DEVICES hides device `wanted`.
CONVGUARD_COLD inline bool judge_hidden(findings& out, int wanted, const facts& known, const clues& found) {
  if (!is_hidden(wanted, known, found)) return false;
  const std::string& value = *variable_value(known, "CUDA_VISIBLE_DEVICES");
  const int installed = known.driver.installed_devices;
  const device_list list = read_device_list(value, installed, found);
  auto& evidence = out.add(cause::devices_hidden,
                           {"CUDA_VISIBLE_DEVICES=\"", value, "\" hides ",
                            known.devices.empty() ? "every GPU" : concat({"device ", wanted})},
                           {"unset CUDA_VISIBLE_DEVICES, or set it to the GPUs you want, such as 0,1; "
                            "CUDA renumbers the listed GPUs starting from 0"});
  if (!list.fault.empty()) add_line(evidence, {list.fault});
  if (installed > 0) add_line(evidence, {"GPUs installed: ", installed, "; visible: ", known.devices.size()});
  return true;
}

inline bool is_empty_mig(const card& gpu) { return gpu.mig && gpu.instances.empty(); }

/// Returns whether a GPU that CUDA was to use is in MIG mode, and has no instance to offer.
CONVGUARD_COLD inline bool judge_mig(findings& out, const facts& known, const clues& found) {
  const std::string* const value = variable_value(known, "CUDA_VISIBLE_DEVICES");
  // If all are like that, no value of the variable would help.
  const bool any = value == nullptr || std::all_of(found.cards.begin(), found.cards.end(), is_empty_mig);
  const device_list list =
      any ? device_list{} : read_device_list(*value, known.driver.installed_devices, found);
  for (std::size_t i = 0; i < found.cards.size(); ++i) {
    const bool listed = any || std::count(list.gpus.begin(), list.gpus.end(), static_cast<int>(i)) > 0;
    if (!listed || !is_empty_mig(found.cards[i])) continue;
    out.add(cause::no_device, {"GPU ", i, " is in MIG mode, and has no instance that this process can use"},
            {"create one with sudo nvidia-smi mig -i ", i,
             " -cgi 0 -C, or turn MIG off with sudo nvidia-smi -i ", i, " -mig 0"});
    return true;
  }
  return false;
}

/// For when nothing explains why CUDA has no GPU at all.
CONVGUARD_COLD inline void judge_no_gpu(findings& out, const facts& known, const clues& found) {
  const std::string* const value = variable_value(known, "CUDA_VISIBLE_DEVICES");
  const int installed = known.driver.installed_devices;
  const bool in_doubt = value != nullptr && read_device_list(*value, installed, found).unchecked;
  auto& evidence = out.add(
      cause::no_device, {"the driver is installed, but CUDA finds no GPU"},
      {in_doubt ? "try without CUDA_VISIBLE_DEVICES; " : "",
       known.host.container.empty() || installed > 0 ? "" : "check that the container was given a GPU; ",
       installed > 0 ? "" : "see whether nvidia-smi lists one, and ",
       "look for NVRM in the kernel's log (sudo dmesg)"});
  add_line(evidence, {value == nullptr ? "CUDA_VISIBLE_DEVICES is not set"
                      : in_doubt       ? "not known: whether CUDA_VISIBLE_DEVICES names a GPU of this machine"
                                       : "CUDA_VISIBLE_DEVICES is not the reason"});
  if (installed >= 0) add_line(evidence, {"GPUs found by NVML: ", installed});
  for (const os::device_node& node : found.kernel.nodes) {
    if (!node.error.empty()) add_line(evidence, {node.path, ": ", node.error});
  }
}

/// For when CUDA has some devices, but not the one asked for.
inline void judge_missing_device(findings& out, const facts& known, const symptom& s) {
  const int wanted = std::max({s.device, known.device_in_use, 0});
  if (judge_hidden(out, wanted, known, s.clues)) return;
  if (wanted < known.driver.installed_devices && judge_mig(out, known, s.clues)) return;
  out.add(cause::no_device,
          {"there is no device ", wanted, ": the last one is device ", known.devices.size() - 1},
          {"ask for a device that exists"});
}

}  // namespace convguard::detail
