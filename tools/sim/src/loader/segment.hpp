// Which loaded module holds an address.
#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>

namespace sim {

struct segment {
  const char* module = "";  ///< Its path, which is empty for the program itself.
  const char* begin = nullptr;
  const char* end = nullptr;  ///< Null if no module holds the address.
};

/// dladdr would search the module's symbols too, which takes long.
inline segment segment_at(const void* address) {
  segment found{"", static_cast<const char*>(address), nullptr};
  const auto visit = [](dl_phdr_info* module, std::size_t /*unused*/, void* data) {
    segment& wanted = *static_cast<segment*>(data);
    for (const ElfW(Phdr)* header = module->dlpi_phdr; header != module->dlpi_phdr + module->dlpi_phnum;
         ++header) {
      const std::uintptr_t offset =
          reinterpret_cast<std::uintptr_t>(wanted.begin) - (module->dlpi_addr + header->p_vaddr);
      if (header->p_type != PT_LOAD || offset >= header->p_memsz) continue;
      wanted = {module->dlpi_name, wanted.begin - offset, wanted.begin - offset + header->p_memsz};
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(visit, &found);
  return found;
}

}  // namespace sim
