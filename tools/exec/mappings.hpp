// The process's memory map, from the kernel. Reading it needs neither the loader's locks nor the heap.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <utility>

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
  std::array<char, 4096> block{};
  std::array<char, PATH_MAX + 128> line{};
  std::size_t length = 0;
  mapping found;
  for (ssize_t count = 0; found.end == nullptr && (count = read(maps, block.data(), block.size())) > 0;) {
    for (const char c : std::string_view(block.data(), static_cast<std::size_t>(count))) {
      if (c != '\n' && length + 1 < line.size()) line[length++] = c;
      if (c != '\n') continue;
      line[length] = '\0';
      const std::string_view text(line.data(), std::exchange(length, 0));
      char* rest = nullptr;
      const std::uintptr_t begin = std::strtoul(line.data(), &rest, 16),
                           end = std::strtoul(rest + 1, nullptr, 16);
      if (begin <= number && number < end)
        found = {wanted - (number - begin), wanted + (end - number), is_cudnn(text)};
    }
  }
  close(maps);
  return found;
}

}  // namespace convguard::preload
