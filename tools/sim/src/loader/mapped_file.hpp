// An ELF file, for what the loader does not tell of it.
#pragma once

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

namespace sim {

/// All zero if the table is too short.
template <class Entry>
Entry table_entry(std::string_view table, std::size_t index) {
  Entry entry{};
  if (index < table.size() / sizeof entry)
    std::memcpy(&entry, table.data() + index * sizeof entry, sizeof entry);
  return entry;
}

class mapped_file {
 public:
  /// An empty path stands for the program.
  explicit mapped_file(const std::string& path) {
    const int file = openat(AT_FDCWD, path.empty() ? "/proc/self/exe" : path.c_str(), O_RDONLY | O_CLOEXEC);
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

  /// All zero if there is none of that name.
  [[nodiscard]] ElfW(Shdr) header_of(std::string_view section) const {
    const auto header = table_entry<ElfW(Ehdr)>(bytes_, 0);
    const auto all = part(header.e_shoff, header.e_shnum * sizeof(ElfW(Shdr)));
    const auto names = table_entry<ElfW(Shdr)>(all, header.e_shstrndx);
    for (std::size_t i = 0; i < header.e_shnum; ++i) {
      const auto each = table_entry<ElfW(Shdr)>(all, i);
      const auto name = part(names.sh_offset + each.sh_name, section.size() + 1);
      if (name.substr(0, name.find('\0')) == section) return each;
    }
    return {};
  }

  [[nodiscard]] std::string_view contents_of(std::string_view section) const {
    const auto header = header_of(section);
    return part(header.sh_offset, header.sh_size);
  }

 private:
  /// As much of the range as the file has.
  [[nodiscard]] std::string_view part(std::size_t offset, std::size_t size) const {
    return bytes_.substr(std::min(offset, bytes_.size()), size);
  }

  std::string_view bytes_;
};

}  // namespace sim
