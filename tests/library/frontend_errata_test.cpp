// The file that CUDNN_ERRATA_JSON_FILE names.
#include <fstream>

#include "library/harness.hpp"

namespace test {
namespace {

/// The options as a context would have them, with `text` in the file.
struct with_errata_file : watched_options {
  explicit with_errata_file(const std::string& text) {
    std::ofstream(path, std::ios::binary) << text;
    rules = cg::detail::effective(*this).errata;
  }
  with_errata_file(const with_errata_file&) = delete;
  with_errata_file& operator=(const with_errata_file&) = delete;
  ~with_errata_file() { std::remove(path); }

  [[nodiscard]] bool bars(const cg::problem& p, std::int64_t engine, std::size_t version = 91900,
                          const std::vector<cg::detail::knob>& knobs = {}) const {
    return cg::detail::find_erratum(rules, {p, engine, version, 90, [&] { return knobs; }}) != nullptr;
  }

  static constexpr const char* path = "frontend_errata_test.json";
  environment_variable variable{"CUDNN_ERRATA_JSON_FILE", path};
  cg::errata rules;
};

std::string file_of(const std::string& rules) { return R"({"version": 1, "rules": [)" + rules + "]}"; }

}  // namespace

TEST_CASE("a frontend rule matches its operation, engine, knobs and versions") {
  const with_errata_file o("\xef\xbb\xbf" + file_of(R"(
    {"rule_id": "a \"quoted\" name", "operation": "ConvBwdData", "engine": 1, "knob": ["k2=4", "k3=0"],
     "cudnn_version_start": 8000, "cudnn_version_end": -1, "comment": {"by": [null, true, 1.5e3]}},)"
                                                    "\r\n"
                                                    R"(
    {"operation": "ConvBwdFilter", "engine": 20, "knob": [], "cudnn_version_start": 91002, "cudnn_version_end": 91500},
    {"operation": "ConvFwd", "engine": 42, "knob": {"k2": "2"}},
    {"operation": "ConvFwd_Add_Add_ReluFwd", "engine": 15}, {"operation": "ConvFwd_ADD", "engine": 16},
    {"operation": "ConvFwd", "engine": 34, "cudnn_version_start": 8700, "cudnn_version_end": 8900})"));
  CHECK(o.notices.empty());
  const cg::problem forward = small_layer(), data = small_layer(cg::direction::backward_data),
                    filter = small_layer(cg::direction::backward_filter), fused = with_bias_and_relu(forward);
  CHECK(o.bars(data, 1, 91900, {{3, 0}, {2, 4}, {5, 1}}));
  CHECK_FALSE(o.bars(data, 1, 91900, {{2, 4}, {3, 1}}));
  CHECK_FALSE(o.bars(data, 10, 91900, {{2, 4}, {3, 0}}));
  CHECK_FALSE(o.bars(forward, 1, 91900, {{2, 4}, {3, 0}}));
  for (const std::size_t version : {91001U, 91002U, 91499U, 91500U})
    CHECK(o.bars(filter, 20, version) == (version >= 91002 && version < 91500));
  CHECK(o.bars(forward, 42, 91900, {{2, 2}}));
  CHECK_FALSE(o.bars(forward, 42, 91900, {{2, 20}}));
  CHECK((o.bars(fused, 15) && o.bars(fused, 16)));
  CHECK_FALSE((o.bars(forward, 15) || o.bars(fused, 42, 91900, {{2, 2}}) || o.bars(forward, 34)));
}

TEST_CASE("a frontend rule matches its shapes, in either format") {
  const with_errata_file o(file_of(R"(
    {"operation": "ConvFwd", "engine": 1, "shape_format": "NCHW", "input_shape": [-1, 3, 8, 9]},
    {"operation": "ConvFwd", "engine": 2, "shape_format": "NHWC", "input_shape": [2, 8, 9, 3]},
    {"operation": "ConvFwd", "engine": 3, "filter_shape": [-1, -1, 3, 3]})"));
  CHECK(o.notices.empty());
  for (const std::int64_t engine : {1, 2, 3}) {
    CHECK(o.bars(layer({2, 3, 8, 9}, {4, 3, 3, 3}), engine));
    CHECK_FALSE(o.bars(layer({2, 3, 9, 8}, {4, 3, 1, 3}), engine));
  }
}

TEST_CASE("a frontend rule that cannot be applied is warned of, and the others hold") {
  const auto [rule, why] = GENERATE(table<std::string, std::string>({
      {R"("operation": "Matmul", "engine": 7)", "Matmul"},
      {R"("operation": "ConvFwd_Mul", "engine": 7)", "ConvFwd_Mul"},
      {R"("engine": 7)", "no operation"},
      {R"("operation": "ConvFwd")", "\"engine\""},
      {R"("operation": "ConvFwd", "engine": "seven")", "\"engine\""},
      {R"("operation": "ConvFwd", "engine": -7)", "engine=-7"},
      {R"("operation": "ConvFwd", "engine": 7, "knob": ["sm=90"])", "knobs"},
      {R"("operation": "ConvFwd", "engine": 7, "knob": ["k2=4 #"])", "k2=4 #"},
      {R"("operation": "ConvFwd", "engine": 7, "knob": 2)", "knobs"},
      {R"("operation": "ConvFwd", "engine": 7, "cudnn_version_end": "9.2")", "cudnn_version_end"},
      {R"("operation": "ConvFwd", "engine": 7, "input_shape": [8, 16, 8, 8])", "shape_format"},
      {R"("operation": "ConvFwd", "engine": 7, "filter_shape": [3, 3])", "shape"},
  }));
  const with_errata_file o(
      file_of(R"({"rule_id": "odd", )" + rule + R"(}, {"operation": "ConvFwd", "engine": 8})"));
  REQUIRE(o.notices.size() == 1);
  CHECK(o.notices[0].kind == cg::notice_kind::warning);
  CHECK_THAT(o.notices[0].message,
             ContainsSubstring("CUDNN_ERRATA_JSON_FILE: rule 1 (odd)") && ContainsSubstring(why));
  CHECK_FALSE(o.bars(small_layer(), 7));
  CHECK(o.bars(small_layer(), 8));
}

TEST_CASE("a frontend file that cannot be read is warned of, and stops nothing") {
  const auto [text, why] = GENERATE(table<std::string, std::string>({
      {"", "not valid JSON"},
      {"{\"rules\": [\n{\"engine\": 1},\n]}", "line 3"},
      {"{\"rules\": []} {}", "not valid JSON"},
      {std::string(100000, '['), "not valid JSON"},
      {"[]", "no list of \"rules\""},
      {std::string("\xff\xfe{\0}\0", 6), "UTF-8"},
  }));
  with_errata_file o(text);
  std::remove(with_errata_file::path);
  CHECK_NOTHROW(cg::detail::effective(o));
  REQUIRE(o.notices.size() == 2);
  CHECK_THAT(o.notices[0].message, ContainsSubstring(with_errata_file::path) && ContainsSubstring(why));
  CHECK_THAT(o.notices[1].message, ContainsSubstring("cannot read"));
}

}  // namespace test
