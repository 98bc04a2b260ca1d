// Rules about the way from the process to the GPU: the kernel module and the device nodes.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <convguard/core/facts.hpp>
#include <convguard/detail/diagnosis/findings.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

namespace convguard::detail {

/// Returns whether there is a GPU on the bus, and no kernel module for it.
CONVGUARD_COLD inline bool judge_kernel_module(findings& out, const facts& known,
                                               const os::kernel_view& kernel) {
  if (kernel.pci_gpu.empty() || kernel.pci_driver == "nvidia" || !known.driver.kernel_module.empty())
    return false;
  const std::string& other = kernel.pci_driver;
  auto& evidence = out.add(
      cause::driver_not_ready, {"NVIDIA's kernel module is not loaded"},
      {known.host.container.empty() ? "" : "on the host, ",
       other.empty() ? "run sudo modprobe nvidia; if that fails, the module was not built for this kernel "
                       "(dkms status), or Secure Boot refuses it (mokutil --sb-state)"
                     : concat({"keep ", other, " from taking the GPU (blacklist it), and reboot"})});
  add_line(evidence,
           {"the GPU at ", kernel.pci_gpu, " has ", other.empty() ? "no driver" : "the driver ", other});
  return true;
}

CONVGUARD_COLD inline std::string remedy_for(const os::device_node& node, const facts& known) {
  using outcome = os::device_node::outcome;
  const std::string path = shell_quoted(node.path);
  const bool uvm = contains(node.path, "uvm"), wsl = contains(node.path, "dxg");
  const bool jetson = !wsl && !contains(node.path, "/nvidia");
  const bool contained = !known.host.container.empty();
  if (node.state == outcome::denied) {
    return concat({"join the group that owns it (ls -l ", path,
                   "), usually with sudo usermod -aG video \"$USER\" and a new login",
                   contained ? "; for a container, use docker run --group-add video" : ""});
  }
  if (node.state == outcome::forbidden) {
    return concat(
        {"a control group or a sandbox forbids it: ask the scheduler for a GPU (srun --gpus 1), or "
         "restart the container with --device ",
         path, "; a running one can lose its GPUs to systemctl daemon-reload"});
  }
  std::string on_host = wsl      ? "install NVIDIA's driver in Windows, and run wsl --update and wsl "
                                   "--shutdown there; CUDA needs WSL 2"
                        : jetson ? "reboot, or reinstall JetPack's kernel modules"
                        : node.state == outcome::fails
                            ? (uvm ? "run sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm, or reboot"
                                   : "look for NVRM in the kernel's log (sudo dmesg), and reboot")
                        : uvm ? "run sudo modprobe nvidia_uvm && sudo nvidia-modprobe -u -c 0"
                              : "run sudo modprobe nvidia && sudo nvidia-modprobe -c 0";
  if (!contained) return on_host;
  return concat({"start the container with ", jetson ? "--runtime nvidia" : "--gpus all", " or --device ",
                 path, "; if the host cannot open it either, first do this there: ", on_host});
}

/// The driver makes the nodes as it starts, so they are also missing when it has given up before that, and
/// on a machine without a GPU.
inline bool missing_node_explains(const facts& known, const os::kernel_view& kernel) {
  const int error = known.driver.start_error;
  if (error == cuda_code::unknown || error == cuda_code::operating_system) return true;
  if (!contains(kernel.nodes[0].path, "/nvidia")) return true;  // in WSL and on a Jetson the system makes it
  if (!finds_no_gpu(error)) return false;
  const auto exists = [](const os::device_node& node) {
    return node.state != os::device_node::outcome::missing;
  };
  return kernel.module_gpus > 0 || (known.driver.installed_devices > 0 &&
                                    std::any_of(kernel.nodes.begin(), kernel.nodes.end(), exists));
}

/// For a driver that does not start. Returns whether a node is at fault.
CONVGUARD_COLD inline bool judge_nodes(findings& out, const facts& known, const clues& found) {
  using outcome = os::device_node::outcome;
  const std::vector<os::device_node>& nodes = found.kernel.nodes;
  const auto first = std::find_if(nodes.begin(), nodes.end(),
                                  [](const os::device_node& node) { return node.state != outcome::opens; });
  if (first == nodes.end()) {
    if (!nodes.empty()) add_line(out.ruled_out, {"a device node that is missing or does not open"});
    return false;
  }
  if (first->state == outcome::missing && !missing_node_explains(known, found.kernel)) {
    add_line(out.doubts, {"whether it matters that ", first->path, " does not exist"});
    return false;
  }
  auto& evidence = out.add(cause::device_inaccessible,
                           {"CUDA cannot reach the GPU: ", first->path,
                            first->state == outcome::missing ? " does not exist" : " cannot be opened"},
                           {remedy_for(*first, known)});
  for (const os::device_node& node : found.kernel.nodes)
    add_line(evidence, {node.path, ": ", node.state == outcome::opens ? "opens" : node.error.c_str()});
  add_line(evidence, {"the driver does not start: CUDA error ", known.driver.start_error});
  return true;
}

}  // namespace convguard::detail
