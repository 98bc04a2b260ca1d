// Facts that only the rules need. A report shows them as evidence, so they are no part of the interface.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <convguard/detail/os/host.hpp>

namespace convguard::detail {

/// A whole GPU as NVML sees it, whether or not CUDA does.
struct card {
  int status = 0;  ///< The nvmlReturn_t of asking for it.
  std::string uuid;
  bool in_use = false;
  bool mig = false;
  std::vector<std::string> instances;  ///< The UUIDs of its MIG devices.
  std::size_t free_bytes = ~std::size_t{0};
  unsigned long long uncorrected_errors = 0;  ///< ECC errors since the driver was loaded.
};

struct clues {
  os::host_limits limits;
  os::kernel_view kernel;  ///< Only when the driver does not start: until first use, nodes may be absent.
  int nvml_status = -1;    ///< What nvmlInit answers; -1 without NVML.
  std::vector<card> cards;
  std::string other_driver;  ///< The folder of a driver that the system provides and the loader did not take.
  bool ancestor_uses_gpu = false;
  std::vector<std::string> gaps;
};

}  // namespace convguard::detail
