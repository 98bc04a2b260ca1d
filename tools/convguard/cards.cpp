#include "cards.hpp"

#include <nlohmann/json.hpp>

#include <cstddef>
#include <fstream>
#include <stdexcept>
#include <string_view>

#include <convguard/detail/base/text.hpp>

namespace convguard::cli {
namespace {

struct built_in_card {
  std::string_view name, description;
};

constexpr built_in_card built_in_cards[] = {
#include "built_in_cards.inc"
};

std::string description_of(const std::string& name_or_file) {
  for (const built_in_card& known : built_in_cards) {
    if (known.name == detail::lowercase(name_or_file)) return std::string(known.description);
  }
  constexpr std::streamsize longest = 1 << 16;  // a description has under 1 KiB
  std::ifstream file(name_or_file, std::ios::binary);
  std::string text(longest, '\0');
  file.read(text.data(), longest);
  if (!file.is_open() || file.bad()) {
    throw std::invalid_argument("'" + name_or_file + "' is neither a readable file nor one of " +
                                built_in_card_names());
  }
  text.resize(static_cast<std::size_t>(file.gcount()));
  return text;
}

}  // namespace

std::string built_in_card_names() {
  std::string names;
  for (const built_in_card& known : built_in_cards)
    detail::append(names, {names.empty() ? "" : ", ", known.name});
  return names;
}

card load_card(const std::string& name_or_file) {
  try {
    const auto json = nlohmann::json::parse(description_of(name_or_file));
    // The planner names whatever is missing or of the wrong kind.
    const auto version = json.find("deviceVer"), name = json.find("deviceName"),
               memory = json.find("totalGlobalMem");
    return {name != json.end() && name->is_string() ? name->get<std::string>() : name_or_file,
            version != json.end() && version->is_number_integer() ? version->get<int>() / 10 : 0, json.dump(),
            memory != json.end() && memory->is_number_unsigned() ? memory->get<std::size_t>() : 0};
  } catch (const nlohmann::json::exception& fault) {
    std::string_view why = fault.what();
    detail::take_until(why, " ");  // the exception's own number
    throw std::invalid_argument(detail::concat({name_or_file, " is no device description: ", why}));
  }
}

}  // namespace convguard::cli
