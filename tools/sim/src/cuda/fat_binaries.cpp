#include "cuda/fat_binaries.hpp"

#include <cstdint>
#include <set>

#include "loader/growing_list.hpp"
#include "loader/mapped_file.hpp"
#include "loader/segment.hpp"

namespace sim {

namespace {

struct module_code {
  std::string path;
  std::set<int> machine_code, ptx;  ///< Compute capabilities.
};
growing_list<module_code> examined_code;

module_code read_code(const std::string& path) {
  struct container {
    std::uint32_t magic;
    std::uint16_t version, header_bytes;
    std::uint64_t bytes;
  };
  struct image {
    std::uint16_t kind, version;
    std::uint32_t header_bytes;
    std::uint64_t bytes;
    std::uint32_t compressed_bytes, name_offset, format_version, capability;
  };
  constexpr std::uint16_t ptx = 1;
  const mapped_file file{path};
  module_code found{path, {}, {}};
  const auto drop = [](std::string_view& text, std::size_t bytes) {
    text.remove_prefix(std::min(bytes, text.size()));
  };
  for (auto rest = file.contents_of(".nv_fatbin"); !rest.empty();) {
    const auto whole = table_entry<container>(rest, 0);
    const bool is_padding = whole.magic != 0xba55ed50;
    drop(rest, is_padding ? 8 : whole.header_bytes);
    if (is_padding) continue;
    for (auto images = rest.substr(0, whole.bytes); table_entry<image>(images, 0).header_bytes != 0;) {
      const auto each = table_entry<image>(images, 0);
      (each.kind == ptx ? found.ptx : found.machine_code).insert(static_cast<int>(each.capability));
      drop(images, each.header_bytes + each.bytes);
    }
    drop(rest, whole.bytes);
  }
  return found;
}

}  // namespace

bool has_code_for(const void* kernel, int compute_capability) {
  const segment home = segment_at(kernel);
  if (home.end == nullptr) return true;
  const auto is_its = [&](const module_code& known) { return known.path == home.module; };
  if (examined_code.find(is_its) == nullptr) examined_code.add(read_code(home.module));
  const module_code& code = *examined_code.find(is_its);
  // Machine code runs on later cards of its own major version, and PTX on any later card.
  const auto same_major = code.machine_code.lower_bound(compute_capability / 10 * 10);
  return (code.machine_code.empty() && code.ptx.empty()) ||
         (same_major != code.machine_code.end() && *same_major <= compute_capability) ||
         (!code.ptx.empty() && *code.ptx.begin() <= compute_capability);
}

}  // namespace sim
