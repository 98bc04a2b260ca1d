#include "loader/symbol_table.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace sim {

namespace {

class mapped_file {
 public:
  explicit mapped_file(const std::string& path) {
    const int file = openat(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    const auto size = static_cast<std::size_t>(std::max<off_t>(lseek(file, 0, SEEK_END), 0));
    const void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (start != MAP_FAILED) bytes_ = {static_cast<const char*>(start), size};
  }
  ~mapped_file() {
    if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  }
  mapped_file(const mapped_file&) = delete;
  mapped_file& operator=(const mapped_file&) = delete;

  /// As much of the range as the file has.
  [[nodiscard]] std::string_view part(std::size_t offset, std::size_t size) const {
    return bytes_.substr(std::min(offset, bytes_.size()), size);
  }

 private:
  std::string_view bytes_;
};

// All zero if the table is too short.
template <class Entry>
Entry table_entry(std::string_view table, std::size_t index) {
  Entry entry{};
  if (index < table.size() / sizeof entry)
    std::memcpy(&entry, table.data() + index * sizeof entry, sizeof entry);
  return entry;
}

std::vector<function_symbol> list_functions(std::string_view symbols, std::string_view names) {
  std::vector<function_symbol> functions;
  for (std::size_t i = 0; i < symbols.size() / sizeof(ElfW(Sym)); ++i) {
    const auto symbol = table_entry<ElfW(Sym)>(symbols, i);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    const auto rest = names.substr(std::min<std::size_t>(symbol.st_name, names.size()));
    functions.push_back({std::string{rest.substr(0, rest.find('\0'))}, symbol.st_value, symbol.st_size});
  }
  std::sort(functions.begin(), functions.end(),
            [](const auto& a, const auto& b) { return a.offset < b.offset; });
  return functions;
}

}  // namespace

std::vector<function_symbol> functions_if_marked(const std::string& path, std::string_view marker) {
  const mapped_file file{path};
  const auto header = table_entry<ElfW(Ehdr)>(file.part(0, sizeof(ElfW(Ehdr))), 0);
  const auto sections = file.part(header.e_shoff, header.e_shnum * sizeof(ElfW(Shdr)));
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const auto table = table_entry<ElfW(Shdr)>(sections, i);
    if (table.sh_type != SHT_SYMTAB) continue;
    const auto strings = table_entry<ElfW(Shdr)>(sections, table.sh_link);
    const auto names = file.part(strings.sh_offset, strings.sh_size);
    if (memmem(names.data(), names.size(), marker.data(), marker.size()) == nullptr) break;
    return list_functions(file.part(table.sh_offset, table.sh_size), names);
  }
  return {};
}

}  // namespace sim
