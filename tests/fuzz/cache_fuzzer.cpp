// The cache reader takes any bytes, and what it took survives being written and read again.
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <convguard/core/report.hpp>
#include <convguard/detail/tuning/cache_index.hpp>
#include <convguard/detail/tuning/choice_text.hpp>

#include "require.hpp"

namespace {

using namespace convguard::detail;
using convguard::unlimited;

/// Mutation would hardly ever get past a checksum.
std::string with_sound_checksums(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::string_view line = bare_line(take_until(text, "\n"));
    const std::string_view body = line.substr(0, line.rfind(cache_separator));
    append(out, {body, cache_separator, checksum_of(body), "\n"});
  }
  return out;
}

void examine(std::string_view text) {
  static_cast<void>(author_of(text));
  cache_index whole;
  whole.absorb(text);
  for (const auto* row : whole.in_order()) {
    if (const auto c = read_choice(row->second.choice))
      require(c->recipe.slices() >= 1, "slices are positive and do not overflow");
  }

  const std::string written = whole.to_text(unlimited);
  cache_index again;
  const std::size_t first = again.absorb(std::string_view(written).substr(0, written.size() / 2));
  again.absorb(std::string_view(written).substr(first));
  require(again.damaged_lines() == 0 && again.to_text(unlimited) == written,
          "a file reads back, in any parts");
  constexpr std::size_t room = 400;
  require(whole.to_text(room).size() <= room, "a file keeps to its size");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  examine(text);
  examine(with_sound_checksums(text));
  return 0;
}
