// Finds the functions of a CUDA runtime that is linked into a module, which does not export them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "loader/libraries.hpp"

namespace sim {

struct function_symbol {
  std::string name;
  std::uintptr_t offset;  ///< From the module's base.
  std::size_t bytes;      ///< Up to the next function.
};

/// Nothing if the module has no such runtime.
std::vector<function_symbol> runtime_functions_in(const loaded_module& module);

}  // namespace sim
