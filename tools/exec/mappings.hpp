// The process's memory map, from the kernel. Reading it needs neither the loader's locks nor the heap.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "libraries.hpp"

namespace convguard::preload {

struct mapping {
  const char* begin = nullptr;
  const char* end = nullptr;  ///< Null if it was not found.
  bool is_cudnn = false;
};

inline mapping mapping_at(const void* address) noexcept {
  const auto* const wanted = static_cast<const char*>(address);
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  // These are small, since `abort` may be called on a signal's own stack.
  std::array<char, 512> block{};
  std::array<char, 40> range{}, name{};  // the start of a line, and what follows its last slash
  std::size_t column = 0, in_name = 0;
  mapping found;
  for (ssize_t count = 0; found.end == nullptr && (count = read(maps, block.data(), block.size())) > 0;) {
    for (const char c : std::string_view(block.data(), static_cast<std::size_t>(count))) {
      if (column + 1 < range.size()) range[column++] = c;
      if (in_name < name.size()) name[in_name++] = c;
      if (c == '/') in_name = 0;
      if (c != '\n') continue;
      char* rest = nullptr;
      const std::uintptr_t begin = std::strtoul(range.data(), &rest, 16),
                           end = std::strtoul(rest + 1, nullptr, 16);
      if (begin <= number && number < end)
        found = {wanted - (number - begin), wanted + (end - number), is_cudnn({name.data(), in_name})};
      column = in_name = 0;
    }
  }
  close(maps);
  return found;
}

}  // namespace convguard::preload
