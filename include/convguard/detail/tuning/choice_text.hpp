// Choices as text, such as "slices=4x1x1 repacked engine=38,k2=0,k13=1". Cache files hold it, so it
// is fixed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <convguard/detail/planning/choice.hpp>

namespace convguard::detail {

struct rewrite_word {
  std::string_view word;
  bool recipe::*flag;
};
inline constexpr std::array<rewrite_word, 6> rewrite_words{{{"repacked", &recipe::repacked},
                                                            {"padded", &recipe::padded},
                                                            {"unfused", &recipe::unfused},
                                                            {"widened", &recipe::widened},
                                                            {"flattened", &recipe::flattened},
                                                            {"builtin", &recipe::builtin}}};

CONVGUARD_COLD inline std::string write_choice(const choice& c) {
  const recipe& r = c.recipe;
  std::string text = concat({"slices=", r.batch_slices, "x", r.spatial_slices, "x", r.channel_slices});
  if (r.cross_slices > 1) append(text, {" cross=", r.cross_slices});
  if (r.phases > 1) append(text, {" phases=", r.phases});
  for (const rewrite_word& rewrite : rewrite_words) {
    if (r.*rewrite.flag) append(text, {" ", rewrite.word});
  }
  for (const engine_choice& engine : c.engines) {
    append(text, {" engine=", engine.engine});
    for (const knob& k : engine.knobs) append(text, {",k", k.type, "=", k.value});
  }
  return text;
}

/// Nothing for any text that `write_choice` would not write, or with numbers that no release of cuDNN comes
/// near.
inline std::optional<choice> read_choice(const std::string_view text) {
  constexpr std::int64_t largest = 1 << 20;
  constexpr std::size_t most_knobs = 24;
  // A number that is missing or too large reads as another one, and so fails the comparison at the end.
  const auto number = [](std::string_view digits, std::int64_t least) {
    const std::int64_t value = parse_number<std::int64_t>(digits).value_or(least);
    return value >= least && value <= largest ? value : least;
  };
  choice c;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view word = take_until(rest, " ");
    const std::string_view name = take_until(word, "=");
    for (const rewrite_word& rewrite : rewrite_words) {
      if (name == rewrite.word) c.recipe.*rewrite.flag = true;
    }
    if (name == "cross") c.recipe.cross_slices = number(word, 1);
    if (name == "phases") c.recipe.phases = number(word, 1);
    if (name == "slices") {
      for (const auto slices : {&recipe::batch_slices, &recipe::spatial_slices, &recipe::channel_slices})
        c.recipe.*slices = number(take_until(word, "x"), 1);
    } else if (name == "engine") {
      engine_choice& engine = c.engines.emplace_back();
      engine.engine = number(take_until(word, ","), 0);
      while (!word.empty() && engine.knobs.size() < most_knobs) {
        take_until(word, "k");
        const auto type = static_cast<int>(number(take_until(word, "="), 0));
        engine.knobs.push_back({type, number(take_until(word, ","), -largest)});
      }
    }
  }
  if (write_choice(c) != text) return std::nullopt;
  return c;
}

}  // namespace convguard::detail
