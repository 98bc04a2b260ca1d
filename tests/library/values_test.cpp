// The values of core/, which need no device.
#include <algorithm>
#include <cmath>
#include <limits>
#include <new>
#include <random>
#include <vector>

#include <convguard/detail/problem/problem_map.hpp>

#include "library/harness.hpp"

namespace test {

TEST_CASE("sizes are read and written as people do") {
  using cg::detail::format_bytes;
  using cg::detail::parse_bytes;
  CHECK(parse_bytes("4096") == 4096U);
  CHECK(parse_bytes(" 64 mib ") == 64 * mib);
  CHECK(parse_bytes("1.5GB") == 1536 * mib);
  for (const char* bad : {"", "-1", "MiB", "1.5", "64 MiBs", "1,5G", "1e3", "99999999999T", "1..2K"})
    CHECK_FALSE(parse_bytes(bad));
  CHECK(format_bytes(131) == "131 B");
  CHECK(format_bytes(25837584) == "24.6 MiB");
  CHECK(format_bytes(5011 * mib) == "5011 MiB");
  CHECK(format_bytes(80 * gib) == "80 GiB");
}

TEST_CASE("text stays text whatever bytes it holds") {
  CHECK(cg::detail::printable("caf\xc3\xa9 \xff\x1b[0m\xed\xa0\x80") ==
        "caf\xc3\xa9 \\xff\\x1b[0m\\xed\\xa0\\x80");
}

TEST_CASE("16-bit numbers survive a round trip, and narrowing rounds to nearest even") {
  const cg::detail::half_format format(GENERATE(cg::dtype::f16, cg::dtype::bf16));
  int wrong = 0;
  for (std::uint16_t bits = 0; std::isfinite(format.decode(static_cast<std::uint16_t>(bits + 1))); ++bits) {
    const auto next = static_cast<std::uint16_t>(bits + 1);
    const double low = format.decode(bits);
    const double gap = format.decode(next) - low;
    wrong += format.encode(low) != bits || format.encode(-low) != (bits | 0x8000) ||
             format.encode(low + 0.49 * gap) != bits || format.encode(low + 0.51 * gap) != next ||
             format.encode(low + gap / 2) != (bits % 2 == 0 ? bits : next);
  }
  CHECK(wrong == 0);
  CHECK(std::isinf(format.decode(format.encode(1e300))));
  CHECK(std::isnan(format.decode(format.encode(std::numeric_limits<double>::quiet_NaN()))));
  CHECK(cg::detail::half_format(cg::dtype::f16).decode(0x7bff) == 65504);
  CHECK(cg::detail::half_format(cg::dtype::f16).decode(1) == 0x1p-24);
  CHECK(cg::detail::half_format(cg::dtype::bf16).decode(0xbfc0) == -1.5);
}

TEST_CASE("output shapes") {
  const auto g = cg::geometry{}.padding({1, 0}).end_padding({0, 2}).stride(2).dilation({1, 2});
  CHECK(cg::output_shape({4, 6, 9, 10}, {8, 3, 3, 3}, g.groups(2)) == cg::dims{4, 8, 4, 4});
  CHECK(cg::transposed_output_shape({4, 8, 4, 4}, {8, 3, 3, 3}, g.groups(2)) == cg::dims{4, 6, 8, 9});
  CHECK(cg::output_shape({0, 1, 5}, {2, 1, 5}) == cg::dims{0, 2, 1});
  CHECK_THROWS_AS(cg::output_shape({1, 1, 4}, {1, 1, 5}), cg::invalid_problem);
  CHECK_THROWS_AS(cg::transposed_output_shape({1, 2, 4}, {3, 1, 5}), cg::invalid_problem);
  CHECK_THROWS_AS(cg::transposed_output_shape({1, 1, 1}, {1, 1, 1}, cg::geometry{}.padding(1)),
                  cg::invalid_problem);
}

TEST_CASE("tensors that are called apart share no element") {
  problem_source source(3);
  int apart_though_interleaved = 0;
  for (int i = 0; i < 3000; ++i) {
    const cg::dims whole{2, 6, 3};
    const cg::dims strides =
        cg::detail::packed_strides(whole, source.one_in(2) ? cg::layout::nhwc : cg::layout::nchw);
    std::array<cg::tensor_desc, 2> t;
    std::array<std::int64_t, 2> start{};
    std::vector<int> uses(80);
    for (std::size_t k = 0; k < 2; ++k) {
      t[k] = cg::tensor(cg::dtype::f32, {source.between(1, 2), source.between(1, 3), source.between(1, 3)},
                        strides)
                 .desc();
      start[k] = source.between(0, 30);
      cg::detail::for_each_position(t[k].shape, [&](const cg::dims& at) {
        ++uses.at(static_cast<std::size_t>(start[k] + cg::detail::offset_of(t[k], at)));
      });
    }
    const auto address = [&](std::size_t k) { return static_cast<std::uintptr_t>(4096 + 4 * start[k]); };
    if (cg::detail::may_overlap(t[0], address(0), t[1], address(1))) continue;
    REQUIRE(std::count(uses.begin(), uses.end(), 2) == 0);
    apart_though_interleaved += address(0) < address(1) && address(1) < address(0) + t[0].span_bytes();
  }
  CHECK(apart_though_interleaved > 50);
}

TEST_CASE("the map of problems agrees with a plain list, in a fixed order and at random") {
  const std::size_t capacity = GENERATE(1U, 2U, 5U);
  cg::detail::problem_map<int> map(capacity);
  std::vector<int> latest_last;
  std::minstd_rand random(1);
  for (int step = 0, key = 0; step < 2000; ++step) {
    key = random() % 4 == 0 ? static_cast<int>(random() % 8) : (key + 1) % 4;
    // Keys that differ only in beta share a shortcut.
    const cg::problem p = with_beta(cg::with_batch(small_layer(), 1 + key / 2), key % 2);
    const auto listed = std::find(latest_last.begin(), latest_last.end(), key);
    const int* const found = map.find(p);
    REQUIRE((found != nullptr ? *found : -1) == (listed != latest_last.end() ? key : -1));
    if (found == nullptr) map.insert(p, key);
    if (found != nullptr || latest_last.size() == capacity)
      latest_last.erase(found != nullptr ? listed : latest_last.begin());
    latest_last.push_back(key);
  }
}

TEST_CASE("the map of problems loses nothing when an insertion fails") {
  struct value {
    explicit value(bool fails) : fails_to_move(fails) {}
    // NOLINTNEXTLINE(performance-noexcept-move-constructor)
    value(value&& other) : fails_to_move(other.fails_to_move) {
      if (fails_to_move) throw std::bad_alloc();
    }
    bool fails_to_move;
  };
  const auto key = [](std::int64_t batch) { return cg::with_batch(small_layer(), batch); };
  cg::detail::problem_map<value> map(2);
  for (const int batch : {1, 2}) map.insert(key(batch), value(false));
  for (const int batch : {1, 2, 1}) REQUIRE(map.find(key(batch)) != nullptr);
  CHECK_THROWS_AS(map.insert(key(3), value(true)), std::bad_alloc);
  CHECK(map.find(key(1)) != nullptr);
  CHECK(map.find(key(2)) != nullptr);
  CHECK(map.find(key(3)) == nullptr);
}

}  // namespace test
