// The entries of a cache file that list engines which gave wrong results. Their text is fixed.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <convguard/detail/planning/bans.hpp>
#include <convguard/detail/tuning/cache_index.hpp>

namespace convguard::detail {

/// Such as "38/f16" or "10/f16/fused".
inline std::string engine_word(const engine_id& engine) {
  return concat({engine.number, "/", to_string(engine.type), engine.fused ? "/fused" : ""});
}

inline engine_id read_engine_word(std::string_view word) {
  engine_id engine{parse_number<std::int64_t>(take_until(word, "/")).value_or(-1)};
  const std::string_view type = take_until(word, "/");
  for (const dtype_row& row : dtype_table) engine.type = type == row.name ? row.type : engine.type;
  engine.fused = word == "fused";
  return engine;
}

/// The `layer_key` of the problem that ends an entry's key. The policy and the limit before it do not count.
inline std::string layer_in_key(std::string_view key) {
  std::string_view words = key.substr(key.rfind(cache_separator) + cache_separator.size());
  const std::string_view way = take_until(words, " ");
  std::map<std::string_view, std::string_view> fields;
  while (!words.empty()) {
    std::string_view word = take_until(words, " ");
    const std::string_view name = take_until(word, "=");
    if (name == "x" || name == "w") take_until(word, ":");  // a tensor's type
    fields[name] = take_until(word, "/");
  }
  return layer_key(way, fields["x"], fields["w"], fields["stride"], fields["dilation"]);
}

/// Bans the engines that the table lists for this machine.
inline void add_wrong_engines(const cache_index& table, const std::string& machine, ban_table& bans) {
  constexpr int most_in_entry = 256;
  for (const std::string& key : table.wrong_engine_keys()) {
    if (!starts_with(key, concat({machine, cache_separator}))) continue;
    const std::string layer = layer_in_key(key);
    std::string_view words = table.find(key)->choice;
    for (int i = 0; i < most_in_entry && !words.empty(); ++i)
      bans.add_wrong(layer, read_engine_word(take_until(words, " ")));
  }
}

}  // namespace convguard::detail
