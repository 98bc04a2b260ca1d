#include "loader/runtime_functions.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "loader/mapped_file.hpp"

namespace sim {

namespace {

bool holds(std::string_view bytes, std::string_view text) {
  return !bytes.empty() && memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
}

std::vector<function_symbol> from_symbol_table(const mapped_file& file) {
  const auto symbols = file.contents_of(".symtab"), names = file.contents_of(".strtab");
  std::vector<function_symbol> functions;
  for (std::size_t i = 0; i < symbols.size() / sizeof(ElfW(Sym)); ++i) {
    const auto symbol = table_entry<ElfW(Sym)>(symbols, i);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    const auto rest = names.substr(std::min<std::size_t>(symbol.st_name, names.size()));
    functions.push_back({std::string{rest.substr(0, rest.find('\0'))}, symbol.st_value, symbol.st_size});
  }
  std::sort(functions.begin(), functions.end(),
            [](const auto& a, const auto& b) { return a.offset < b.offset; });
  // A short function is followed by padding.
  for (std::size_t i = 0; i + 1 < functions.size(); ++i)
    functions[i].bytes = std::max(functions[i].bytes, functions[i + 1].offset - functions[i].offset);
  return functions;
}

/// Each function of the runtime hands its own name to profilers, and so can be told without symbols.
class stripped_module {
 public:
  stripped_module(const mapped_file& file, std::uintptr_t base)
      : file_(file),
        base_(base),
        constants_(file.header_of(".rodata")),
        pointers_(file.header_of(".data.rel.ro")) {
    // The table for unwinding has a header of three words, and then two words for each function.
    const auto table = file.contents_of(".eh_frame_hdr");
    const auto origin = file.header_of(".eh_frame_hdr").sh_addr;
    for (std::size_t word = 3; word < table.size() / 4; word += 2)
      starts_.push_back(origin + static_cast<std::uintptr_t>(table_entry<std::int32_t>(table, word)));
  }

  /// The module's own code may use those names too, so only the longest row of neighbours counts.
  [[nodiscard]] std::vector<function_symbol> runtime_functions() const {
    constexpr std::size_t widest_gap = 32;
    std::vector<function_symbol> longest, row;
    std::size_t last = 0;
    for (const auto& [index, name] : named_functions()) {
      if (index > std::exchange(last, index) + widest_gap) row.clear();
      row.push_back({std::string{name}, starts_[index], starts_[index + 1] - starts_[index]});
      if (row.size() > longest.size()) longest = row;
    }
    return longest;
  }

 private:
  /// By their place in `starts_`. CUDA 12 loads a name with `lea`, and CUDA 11 a pointer to it with `movq`.
  [[nodiscard]] std::map<std::size_t, std::string_view> named_functions() const {
    constexpr unsigned char lea = 0x8d, movq = 0x7e;
    const auto code = file_.contents_of(".text");
    const auto origin = file_.header_of(".text").sh_addr;
    std::map<std::size_t, std::string_view> named;
    for (std::size_t at = 0; at + 6 <= code.size(); ++at) {
      const auto opcode = static_cast<unsigned char>(code[at]);
      const bool is_relative = (code[at + 1] & 0xc7) == 5;
      if (!is_relative || (opcode != lea && opcode != movq)) continue;
      const auto distance = table_entry<std::int32_t>(code.substr(at + 2), 0);
      const std::uintptr_t target = origin + at + 6 + static_cast<std::uintptr_t>(distance);
      const std::string_view name = name_at(opcode == lea ? target : pointer_at(target));
      if (name.empty()) continue;
      const auto next = std::upper_bound(starts_.begin(), starts_.end(), origin + at);
      if (next != starts_.begin() && next != starts_.end()) named.emplace(next - starts_.begin() - 1, name);
    }
    return named;
  }

  [[nodiscard]] const char* in_memory(std::uintptr_t offset) const {
    return reinterpret_cast<const char*>(base_ + offset);  // NOLINT(performance-no-int-to-ptr)
  }

  [[nodiscard]] std::uintptr_t pointer_at(std::uintptr_t offset) const {
    if (offset - pointers_.sh_addr >= pointers_.sh_size) return 0;
    const std::string_view rest{in_memory(offset), pointers_.sh_addr + pointers_.sh_size - offset};
    return table_entry<std::uintptr_t>(rest, 0) - base_;
  }

  /// Empty unless it is named as a function of the runtime.
  [[nodiscard]] std::string_view name_at(std::uintptr_t offset) const {
    if (offset - constants_.sh_addr >= constants_.sh_size) return {};
    const std::string_view rest{in_memory(offset), constants_.sh_addr + constants_.sh_size - offset};
    return is_runtime_function(rest.substr(0, 6)) ? rest.substr(0, rest.find('\0')) : std::string_view{};
  }

  const mapped_file& file_;
  std::uintptr_t base_;
  ElfW(Shdr) constants_, pointers_;
  std::vector<std::uintptr_t> starts_;
};

}  // namespace

std::vector<function_symbol> runtime_functions_in(const loaded_module& module) {
  const mapped_file file{module.path};
  // The runtime's private names tell it from a framework's stubs, which must still load the shared one.
  if (holds(file.contents_of(".strtab"), "libcudart_static_")) return from_symbol_table(file);
  // Few others import this function, so most modules are spared the search of their constants.
  if (!holds(file.contents_of(".dynstr"), "mkfifo") || !holds(file.contents_of(".rodata"), "/cudart.shm"))
    return {};
  return stripped_module{file, module.base}.runtime_functions();
}

}  // namespace sim
