#include "driver/cubin.hpp"

#include <elf.h>

#include <cstring>

namespace sim {

namespace {

constexpr int cuda_object = 13;  // the symbol type of a variable in relocatable code

// An image need not be aligned.
template <class Entry>
Entry image_entry(const char* table, std::size_t index) {
  Entry entry{};
  std::memcpy(&entry, table + index * sizeof entry, sizeof entry);
  return entry;
}

}  // namespace

std::optional<module_variables> cubin_variables(const char* image) {
  if (std::strncmp(image, ELFMAG, SELFMAG) != 0 || image[EI_CLASS] != ELFCLASS64) return std::nullopt;
  const auto header = image_entry<Elf64_Ehdr>(image, 0);
  const auto section = [&](std::size_t index) {
    return image_entry<Elf64_Shdr>(image + header.e_shoff, index);
  };
  module_variables variables;
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const auto table = section(index);
    if (table.sh_type != SHT_SYMTAB) continue;
    const char* const names = image + section(table.sh_link).sh_offset;
    for (std::size_t i = 0; i < table.sh_size / sizeof(Elf64_Sym); ++i) {
      const auto symbol = image_entry<Elf64_Sym>(image + table.sh_offset, i);
      const int type = ELF64_ST_TYPE(symbol.st_info);
      const bool defined = symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < header.e_shnum;
      if ((type != STT_OBJECT && type != cuda_object) || !defined || symbol.st_size == 0) continue;
      auto& variable = variables[names + symbol.st_name];
      variable.bytes = symbol.st_size;
      if (const auto home = section(symbol.st_shndx); home.sh_type == SHT_PROGBITS)
        variable.initial.assign(image + home.sh_offset + symbol.st_value, symbol.st_size);
    }
  }
  return variables;
}

}  // namespace sim
