// The symbol table of an ELF file, which unlike the loader's also names the functions that are not exported.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sim {

struct function_symbol {
  std::string name;
  std::uintptr_t offset;  ///< From the module's base.
  std::size_t bytes;
};

/// The file's functions in the order of their addresses, if the name of any symbol contains `marker`.
/// Otherwise nothing, as for a file that is stripped or cannot be read.
std::vector<function_symbol> functions_if_marked(const std::string& path, std::string_view marker);

}  // namespace sim
