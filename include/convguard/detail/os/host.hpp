// What the host allows this process, and how the kernel presents the GPUs to it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace convguard::detail::os {

inline constexpr std::uint64_t no_limit = ~std::uint64_t{0};

/// A resource limit, and how much of it is taken.
struct quota {
  std::uint64_t limit = no_limit;
  std::uint64_t used = 0;

  [[nodiscard]] std::uint64_t left() const { return limit > used ? limit - used : 0; }
};

struct host_limits {
  quota address_space;
  quota data;
  quota open_files;                ///< `used` is exact only when few are left.
  bool refuses_threads = false;    ///< Tried only when the driver does not start.
  bool strict_overcommit = false;  ///< vm.overcommit_memory is 2.
  bool shadow_gap = false;         ///< AddressSanitizer protects the addresses that CUDA maps.
};

struct device_node {
  enum class outcome {
    opens,
    missing,
    denied,     ///< By the file's owner and mode.
    forbidden,  ///< By a control group or a sandbox.
    no_module,  ///< No driver answers to its numbers.
    fails,
  };
  std::string path;
  outcome state = outcome::opens;
  std::string error;  ///< The system's own words.
};

struct kernel_view {
  std::vector<device_node> nodes;  ///< Those that CUDA needs on this kind of machine.
  int module_gpus = 0;             ///< The GPUs that NVIDIA's kernel module has taken.
  std::string pci_gpu;             ///< The address of an NVIDIA GPU on the bus, if there is one.
  std::string pci_driver;          ///< The kernel driver that has it, such as "nouveau".
};

}  // namespace convguard::detail::os
