// The driver's cache of compiled kernels. It cannot be checked from outside, only bypassed.
#pragma once

#include <string>

#include <convguard/detail/diagnosis/facts_text.hpp>

namespace convguard::detail {

inline bool is_kernel_cache_off(const facts& known) {
  const std::string* const setting = variable_value(known, "CUDA_CACHE_DISABLE");
  return setting != nullptr && *setting == "1";
}

CONVGUARD_COLD inline std::string kernel_cache_advice(const facts& known) {
  const std::string* const folder = variable_value(known, "CUDA_CACHE_PATH");
  // No command removes a folder that the user chose: it may hold more than the cache.
  return concat({"run with CUDA_CACHE_DISABLE=1, and if that helps, clear the corrupt kernel cache",
                 folder != nullptr && !folder->empty()
                     ? concat({" in ", shell_quoted(*folder), " (CUDA_CACHE_PATH)"})
                 : contains(known.driver.path, ".dll") ? " in %APPDATA%\\NVIDIA\\ComputeCache"
                                                       : ": rm -r ~/.nv/ComputeCache"});
}

}  // namespace convguard::detail
