#include "binary.hpp"

#if defined(_WIN32)

namespace doctor {
binary read_binary(const std::string& path) { return {path, 0, {}, {}, {}}; }
gpu_code read_gpu_code(const std::string& /*path*/) { return {}; }
void* load_empty_library(const run_paths& /*paths*/, const std::vector<std::string>& /*linked*/) {
  return nullptr;
}
}  // namespace doctor

#else

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <map>

#include <convguard/detail/os/system.hpp>

#include "nvidia_libraries.hpp"

namespace doctor {
namespace {

using namespace convguard::detail;

class mapped_file {
 public:
  explicit mapped_file(const std::string& path) {
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status {};
    if (descriptor < 0) return;
    const auto size = fstat(descriptor, &status) == 0 ? static_cast<std::size_t>(status.st_size) : 0;
    const void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start != MAP_FAILED) bytes_ = {static_cast<const char*>(start), size};
    close(descriptor);
  }
  mapped_file(const mapped_file&) = delete;
  mapped_file& operator=(const mapped_file&) = delete;
  ~mapped_file() {
    if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  }

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

// A file may be damaged, so whatever lies past its end reads as zero, or as empty.
template <class Record>
Record record_at(std::string_view bytes, std::size_t offset) {
  Record record{};
  if (offset <= bytes.size() && bytes.size() - offset >= sizeof record)
    std::memcpy(&record, bytes.data() + offset, sizeof record);
  return record;
}

std::string_view part_of(std::string_view bytes, std::size_t offset, std::size_t size) {
  return bytes.substr(std::min(offset, bytes.size()), size);
}

std::string_view text_at(std::string_view bytes, std::size_t offset) {
  bytes = part_of(bytes, offset, bytes.size());
  return bytes.substr(0, bytes.find('\0'));
}

const Elf64_Ehdr& own_header() {
  static const auto header = record_at<Elf64_Ehdr>(os::read_file("/proc/self/exe", sizeof(Elf64_Ehdr)), 0);
  return header;
}

std::string_view section_named(std::string_view bytes, std::string_view name) {
  const auto header = record_at<Elf64_Ehdr>(bytes, 0);
  const auto section = [&](std::size_t index) {
    return record_at<Elf64_Shdr>(bytes, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto contents = [bytes](const Elf64_Shdr& of) { return part_of(bytes, of.sh_offset, of.sh_size); };
  const std::string_view names = contents(section(header.e_shstrndx));
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    if (text_at(names, section(i).sh_name) == name) return contents(section(i));
  }
  return {};
}

std::vector<std::string> folders_in(std::string_view list, std::string_view origin) {
  std::vector<std::string> folders;
  while (!list.empty()) {
    std::string folder(take_until(list, ":"));
    for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
      if (starts_with(folder, token)) folder.replace(0, token.size(), origin);
    }
    std::error_code error;
    const std::string plain = std::filesystem::weakly_canonical(folder + "/.", error).parent_path();
    if (os::exists(folder))
      folder = os::real_path(folder);
    else if (!error)
      folder = plain;
    if (std::find(folders.begin(), folders.end(), folder) == folders.end()) folders.push_back(folder);
  }
  return folders;
}

void read_dynamic_section(binary& read, std::string_view entries, std::string_view strings) {
  for (std::size_t at = 0; at < entries.size(); at += sizeof(Elf64_Dyn)) {
    const auto entry = record_at<Elf64_Dyn>(entries, at);
    if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_RPATH && entry.d_tag != DT_RUNPATH) continue;
    const std::string_view text = text_at(strings, entry.d_un.d_val);
    if (entry.d_tag == DT_NEEDED) {
      add_line(read.linked, {text});
    } else {
      (entry.d_tag == DT_RPATH ? read.paths.rpath : read.paths.runpath) =
          folders_in(text, os::folder_of(read.path));
    }
  }
  if (!read.paths.runpath.empty()) read.paths.rpath.clear();
}

/// Every name that is sought begins with "cu" or "libcu", so one pass finds them all.
void read_mentions(binary& read, std::string_view constants) {
  constexpr std::size_t longest = 32;
  for (std::size_t at = constants.find("cu"); at != std::string_view::npos;
       at = constants.find("cu", at + 2)) {
    const bool is_file = at >= 3 && constants.substr(at - 3, 3) == "lib";
    const std::string_view text = text_at(constants.substr(is_file ? at - 3 : at, longest), 0);
    const auto is_entry_point = [text](const nvidia_library& library) {
      return library.entry_point != nullptr && text == library.entry_point;
    };
    const std::size_t suffix = text.find(".so");
    const bool wanted = is_file
                            ? library_named(text) != nullptr && suffix != std::string_view::npos &&
                                  text.find_first_not_of(".0123456789", suffix + 3) == std::string_view::npos
                            : std::any_of(nvidia_libraries.begin(), nvidia_libraries.end(), is_entry_point);
    if (wanted && std::find(read.mentions.begin(), read.mentions.end(), text) == read.mentions.end())
      add_line(read.mentions, {text});
  }
}

/// A header, one segment that holds the whole file, and the least that the loader wants to find in it.
std::string empty_library(const run_paths& paths, const std::vector<std::string>& linked) {
  struct {
    Elf64_Ehdr header;
    std::array<Elf64_Phdr, 3> segments;
    Elf64_Sym no_symbol;
    std::array<Elf64_Word, 4> hash_table;
  } start{own_header(), {}, {}, {1, 1, 0, 0}};
  std::string strings(1, '\0');
  std::vector<Elf64_Dyn> entries;
  const auto add_text = [&](Elf64_Sxword tag, const std::string& text) {
    entries.push_back({tag, {strings.size()}});
    strings.append(text).push_back('\0');
  };
  for (const std::string& name : linked) add_text(DT_NEEDED, name);
  std::string folders;
  for (const std::string& folder : paths.searched()) append(folders, {folders.empty() ? "" : ":", folder});
  if (!folders.empty()) add_text(paths.runpath.empty() ? DT_RPATH : DT_RUNPATH, folders);

  const std::size_t table_size = (entries.size() + 6) * sizeof(Elf64_Dyn);
  const std::size_t size = sizeof start + table_size + strings.size();
  entries.insert(entries.end(), {{DT_STRTAB, {sizeof start + table_size}},
                                 {DT_STRSZ, {strings.size()}},
                                 {DT_SYMTAB, {offsetof(decltype(start), no_symbol)}},
                                 {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                 {DT_HASH, {offsetof(decltype(start), hash_table)}},
                                 {DT_NULL, {0}}});
  const auto page = static_cast<Elf64_Xword>(sysconf(_SC_PAGESIZE));
  start.segments = {
      {{PT_LOAD, PF_R | PF_W, 0, 0, 0, size, size, page},
       {PT_DYNAMIC, PF_R | PF_W, sizeof start, sizeof start, sizeof start, table_size, table_size, 8},
       {PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 16}}};
  start.header.e_type = ET_DYN;
  start.header.e_entry = start.header.e_shoff = start.header.e_shnum = start.header.e_shstrndx = 0;
  start.header.e_phoff = sizeof start.header;
  start.header.e_phnum = start.segments.size();
  return std::string(reinterpret_cast<const char*>(&start), sizeof start)
      .append(reinterpret_cast<const char*>(entries.data()), table_size)
      .append(strings);
}

}  // namespace

binary read_binary(const std::string& path) {
  binary read{path, 0, {}, {}, {}};
  const mapped_file file(path);
  const std::string_view bytes = file.bytes();
  const auto header = record_at<Elf64_Ehdr>(bytes, 0);
  if (!starts_with(bytes, ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_machine != own_header().e_machine)
    return read;
  read.bytes = bytes.size();
  read_dynamic_section(read, section_named(bytes, ".dynamic"), section_named(bytes, ".dynstr"));
  read_mentions(read, section_named(bytes, ".rodata"));
  return read;
}

// NVIDIA does not document this layout, so whatever does not fit it counts as no code, which fits any card.
gpu_code read_gpu_code(const std::string& path) {
  constexpr std::uint32_t magic = 0xba55ed50;
  constexpr std::size_t container_header = 16, size_at = 8, image_header_at = 4, capability_at = 28;
  constexpr int sample = 200;
  const mapped_file file(path);
  std::string_view rest = section_named(file.bytes(), ".nv_fatbin");
  // Each source file has a container, with an image for each capability.
  std::map<std::pair<bool, int>, int> containers_with;
  int containers = 0;
  for (; containers < sample && record_at<std::uint32_t>(rest, 0) == magic; ++containers) {
    std::string_view images = part_of(rest, container_header, record_at<std::uint64_t>(rest, size_at));
    rest = part_of(rest, container_header + images.size(), rest.size());
    rest = part_of(rest, rest.find_first_not_of('\0'), rest.size());
    std::set<std::pair<bool, int> > kinds;
    while (const auto header = record_at<std::uint32_t>(images, image_header_at)) {
      kinds.emplace(record_at<std::uint16_t>(images, 0) == 1, record_at<int>(images, capability_at));
      images = part_of(part_of(images, header, images.size()), record_at<std::uint64_t>(images, size_at),
                       images.size());
    }
    for (const auto& kind : kinds) ++containers_with[kind];
  }
  gpu_code code;
  for (const auto& [kind, count] : containers_with) {
    if (count > containers / 4) (kind.first ? code.ptx : code.machine_code).insert(kind.second);
  }
  return code;
}

void* load_empty_library(const run_paths& paths, const std::vector<std::string>& linked) {
  // The file stays open: the loader would take a later one with the same number for this one.
  const auto descriptor = static_cast<int>(syscall(SYS_memfd_create, "convguard", 0));
  const std::string contents = empty_library(paths, linked);
  if (write(descriptor, contents.data(), contents.size()) != static_cast<ssize_t>(contents.size()))
    return nullptr;
  return os::load_library(concat({"/proc/self/fd/", descriptor})).handle;
}

}  // namespace doctor

#endif
