// Resource limits and the GPU's device nodes on Linux.
#pragma once

#if !defined(_WIN32)

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <string>
#include <system_error>
#include <vector>

#include <convguard/detail/os/linux_loader.hpp>

namespace convguard::detail::os {

/// The bytes in a line of /proc/self/status, such as "VmSize:  1024 kB".
inline std::uint64_t status_bytes(std::string_view status, std::string_view field) {
  if (!contains(status, field)) return 0;
  std::string_view rest = trimmed(status.substr(status.find(field) + field.size()));
  return parse_number<std::uint64_t>(take_until(rest, " ")).value_or(0) * 1024;
}

/// It opens nothing, since it matters most when nothing can be opened.
inline std::uint64_t descriptors_in_use(std::uint64_t limit) {
  constexpr std::uint64_t plenty = 256;
  std::uint64_t unused = 0;
  for (auto next = static_cast<int>(std::min<std::uint64_t>(limit, INT_MAX)); next > 0 && unused < plenty;) {
    if (fcntl(--next, F_GETFD) == -1) ++unused;
  }
  return unused < plenty ? limit - unused : 0;
}

inline bool protects_shadow_gap() {
  // A sanitizer that is linked statically may export nothing, but on x86-64 its gap has fixed addresses.
  if (contains(read_file("/proc/self/maps", 4096), "8fff7000-2008fff7000 ---p")) return true;
  if (symbol_address(nullptr, "__asan_init") == nullptr) return false;
  auto* const defaults = symbol<const char*()>(nullptr, "__asan_default_options");
  const std::string options = concat({defaults != nullptr ? defaults() : "", environment("ASAN_OPTIONS")});
  return !contains(options, "protect_shadow_gap=0") && !contains(options, "protect_shadow_gap=false");
}

CONVGUARD_COLD inline host_limits read_limits() {
  const auto limit_of = [](auto resource) -> std::uint64_t {
    rlimit value{};
    return getrlimit(resource, &value) == 0 && value.rlim_cur != RLIM_INFINITY ? value.rlim_cur : no_limit;
  };
  const std::string status = read_file("/proc/self/status", 4096);
  host_limits limits;
  limits.address_space = {limit_of(RLIMIT_AS), status_bytes(status, "VmSize:")};
  limits.data = {limit_of(RLIMIT_DATA), status_bytes(status, "VmData:")};
  limits.open_files.limit = limit_of(RLIMIT_NOFILE);
  limits.open_files.used = descriptors_in_use(limits.open_files.limit);
  limits.strict_overcommit = starts_with(read_file("/proc/sys/vm/overcommit_memory", 8), "2");
  limits.shadow_gap = protects_shadow_gap();
  return limits;
}

inline bool can_start_thread() {
  pthread_t thread{};
  const auto nothing = [](void*) -> void* { return nullptr; };
  return pthread_create(&thread, nullptr, nothing, nullptr) == 0 && pthread_join(thread, nullptr) == 0;
}

/// Only opening tells: a control group's rules do not show in the file's mode.
inline device_node try_node(const std::string& path) {
  using outcome = device_node::outcome;
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK);
  const int error = errno;
  if (descriptor >= 0) {
    close(descriptor);
    return {path, outcome::opens, {}};
  }
  const outcome state = error == ENOENT                     ? outcome::missing
                        : error == EACCES                   ? outcome::denied
                        : error == EPERM                    ? outcome::forbidden
                        : error == ENXIO || error == ENODEV ? outcome::no_module
                                                            : outcome::fails;
  return {path, state, std::generic_category().message(error)};
}

/// One /dev/nvidiaN that opens, if any does: a scheduler denies a job the GPUs of the others.
CONVGUARD_COLD inline device_node try_gpu_nodes() {
  constexpr std::string_view prefix = "nvidia";
  device_node node{"/dev/nvidia0", device_node::outcome::missing, std::generic_category().message(ENOENT)};
  for (const std::string& name : list_folder("/dev", prefix)) {
    if (!parse_number<unsigned>(std::string_view(name).substr(prefix.size()))) continue;
    node = try_node("/dev/" + name);
    if (node.state == device_node::outcome::opens) break;
  }
  return node;
}

CONVGUARD_COLD inline kernel_view read_kernel_view() {
  kernel_view view;
  if (is_wsl() || exists("/dev/dxg")) {
    view.nodes.push_back(try_node("/dev/dxg"));
    return view;
  }
  if (exists("/dev/nvmap") || exists("/etc/nv_tegra_release")) {
    view.nodes.push_back(try_node("/dev/nvmap"));
    // Which of these a Jetson has depends on its release.
    for (const char* path : {"/dev/nvhost-ctrl-gpu", "/dev/nvgpu/igpu0/ctrl", "/dev/nvidiactl"}) {
      if (exists(path)) view.nodes.push_back(try_node(path));
    }
    return view;
  }
  view.nodes = {try_node("/dev/nvidiactl"), try_gpu_nodes(), try_node("/dev/nvidia-uvm")};
  view.module_gpus = static_cast<int>(list_folder("/proc/driver/nvidia/gpus", "").size());
  for (const std::string& address : list_folder("/sys/bus/pci/devices", "")) {
    const std::string folder = "/sys/bus/pci/devices/" + address;
    if (!starts_with(read_file(folder + "/vendor", 8), "0x10de") ||
        !starts_with(read_file(folder + "/class", 8), "0x03"))
      continue;
    view.pci_gpu = address;
    if (exists(folder + "/driver")) view.pci_driver = name_of(real_path(folder + "/driver"));
    break;
  }
  return view;
}

inline std::vector<std::string> driver_folders() {
  // WSL, Kubernetes on some clouds, Colab, Apptainer, NixOS, and Jetson before and after JetPack 6.
  return {"/usr/lib/wsl/lib",
          "/usr/local/nvidia/lib64",
          "/usr/lib64-nvidia",
          "/.singularity.d/libs",
          "/run/opengl-driver/lib",
          "/usr/lib/aarch64-linux-gnu/tegra",
          "/usr/lib/aarch64-linux-gnu/nvidia"};
}

}  // namespace convguard::detail::os

#endif
