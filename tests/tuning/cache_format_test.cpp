#include <convguard/detail/tuning/cache_key.hpp>
#include <convguard/detail/tuning/choice_text.hpp>

#include "support.hpp"

using namespace cg::detail;

TEST_CASE("keys and choices are spelt as in version 1") {
  cache_index index;
  const std::string fixture = contents_of(VERSION_1_CACHE);
  CHECK(author_of(fixture) == cache_author::ours);
  CHECK(index.absorb(fixture) == fixture.size());
  CHECK(index.size() == 3);
  CHECK(index.to_text(cg::unlimited) == fixture);

  const cg::tensor x{cg::dtype::f16, {8, 16, 20}, cg::layout::nhwc};
  cg::problem p = cg::problem::forward(
      x, {cg::dtype::f16, {16, 8, 3}, cg::layout::nhwc}, x,
      cg::geometry{}.padding(3).end_padding(1).dilation(2).groups(2).flip_filter(),
      cg::epilogue{}.alpha(0.1).beta(-2).bias({cg::dtype::f16, {16}}).residual(x, 0.5).relu());
  p.x.alignment = 2;
  cg::policy rules;
  rules.deterministic = rules.allow_runtime_compiled = true;
  rules.allow_tf32 = false;
  const cache_entry* entry = index.find(machine_key("NVIDIA A100-SXM4-40GB", 80, 108, 91002) + " | " +
                                        policy_key(rules, cg::unlimited) + " | " + problem_key(p));
  REQUIRE(entry != nullptr);
  CHECK_FALSE(entry->tuned);
  const choice c = read_choice(entry->choice).value();
  CHECK(std::tuple(c.recipe.batch_slices, c.recipe.spatial_slices, c.recipe.channel_slices) ==
        std::tuple(3, 2, 1));
  CHECK((c.recipe.repacked && c.recipe.padded && c.recipe.unfused && c.recipe.widened));
  REQUIRE(c.engines.size() == 2);
  CHECK(c.engines[0].engine == 28);
  REQUIRE(c.engines[0].knobs.size() == 1);
  CHECK((c.engines[0].knobs[0].type == 2 && c.engines[0].knobs[0].value == -1));
}

TEST_CASE("no change to one byte of an entry goes unnoticed") {
  const std::string line = cache_line("gpu | policy | problem", {true, "slices=1x1x1 engine=38,k2=1"});
  for (std::size_t at = 0; at < line.size(); ++at) {
    for (const char other : {'7', ' ', '|', '\n', '\0'}) {
      std::string changed = line;
      changed[at] = other;
      if (trimmed(changed) == trimmed(line)) continue;
      cache_index index;
      index.absorb(changed);
      CAPTURE(changed);
      CHECK(index.size() == 0);
    }
  }
}

TEST_CASE("a file may pass through an editor, or be joined to another") {
  const std::string a = cache_line("a", {true, "first"});
  const std::string b = cache_line("b", {false, "second"});
  const std::string text = concat({"\xef\xbb\xbf", cache_heading, "\r\n\r\n# ours\r\n", trimmed(a), " \r\n",
                                   cache_heading, "\n", cache_line("a", {false, "later"}), trimmed(b)});
  CHECK(author_of(text) == cache_author::ours);
  cache_index index;
  index.absorb(text);
  CHECK(index.damaged_lines() == 0);
  CHECK(index.to_text(cg::unlimited) == concat({cache_heading, "\n", a, b}));
}
