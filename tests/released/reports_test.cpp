// Exceptions, outcomes, and the fields of a report in JSON.
// CMakeLists.txt says what may change here.
#include "support.hpp"

#include <nlohmann/json.hpp>

#include <array>
#include <stdexcept>

namespace {

template <class Error>
void check_exception() {
  static_assert(std::is_convertible_v<Error*, cg::error*> && only_explicitly<Error, cg::report>);
  static_assert(std::is_nothrow_copy_constructible_v<Error>);
  cg::report r;
  r.cause = cg::cause::device_busy;
  const Error failure(r);
  const std::runtime_error& base = failure;
  CHECK((failure.cause() == r.cause && failure.report().cause == r.cause));
  CHECK(base.what() == cg::to_string(r));
  CHECK_FALSE(cg::outcome(failure).ok());
}

/// The report may have more fields than these.
void check_json(const cg::report& r, const char* expected) {
  const string text = cg::to_json(r);
  CHECK(text.find('\n') == string::npos);
  const nlohmann::json found = nlohmann::json::parse(text).flatten(),
                       wanted = nlohmann::json::parse(expected).flatten();
  for (const auto& item : wanted.items()) {
    INFO(item.key());
    REQUIRE(found.contains(item.key()));
    CHECK((found.at(item.key()) == item.value()));
  }
}

}  // namespace

TEST_CASE("exceptions and outcomes") {
  check_exception<cg::error>();
  check_exception<cg::environment_error>();
  check_exception<cg::handle_error>();
  check_exception<cg::invalid_problem>();
  check_exception<cg::selection_error>();
  check_exception<cg::memory_error>();
  check_exception<cg::execution_error>();
  check_exception<cg::usage_error>();
  static_assert(only_explicitly<bool, cg::outcome>);
  CHECK((cg::outcome().ok() && static_cast<bool>(cg::try_call([] {}))));
  const cg::outcome refused = cg::try_call([] { return cg::output_shape({1, 2, 3}, {1, 1, 1}); });
  REQUIRE(!refused);
  CHECK(refused.report().kind == cg::error_kind::invalid_problem);
  CHECK_THROWS_AS(cg::try_call([] { throw std::logic_error("the host's"); }), std::logic_error);
}

TEST_CASE("a report as JSON") {
  check_json({}, R"({"problem": null, "memory": {"workspace_limit": null, "cap_bytes": null}})");
  alignas(16) std::array<char, 32> place{};
  const cg::tensor t(&place[8], cg::dtype::f16, {1, 2, 3}), other(place.data(), cg::dtype::f16, {1, 2, 3});
  cg::report r{{cg::cause::out_of_memory, "a \"b\"", "c", {"d"}}, cg::error_kind::memory, "e"};
  r.problem = cg::problem::transposed(
      t, t, t, cg::geometry{}.padding(1).end_padding(2).stride(3).dilation(4).groups(5).flip_filter(),
      cg::epilogue{}.alpha(0.5).beta(1.5).bias(other).residual(other, 2.5).relu());
  r.attempts = {{"f", 1, "g", "h", "i", 2, 3}};
  r.other_findings = {{cg::cause::cudnn_mixed, "j", "k", {"l"}}};
  r.memory = {4, 5, 6, 7};
  r.output_touched = true;
  check_json(r, R"({
    "ok": false, "error": "memory_error", "cause": "out-of-memory", "message": "a \"b\"", "remedy": "c",
    "evidence": ["d"], "label": "e", "output_touched": true,
    "problem": {
      "direction": "backward-data", "transposed": true,
      "x": {"type": "f16", "shape": [1, 2, 3], "strides": [6, 3, 1], "alignment": 8},
      "w": {"type": "f16"}, "y": {"type": "f16"}, "bias": {"type": "f16"}, "residual": {"type": "f16"},
      "pad": [1], "pad_end": [2], "stride": [3], "dilation": [4], "groups": 5, "flip_filter": true,
      "alpha": 0.5, "beta": 1.5, "residual_scale": 2.5, "residual_is_output": false, "relu": true},
    "attempts": [{"call": "f", "status": 1, "status_name": "g", "reason": "h", "rung": "i", "engine": 2,
                  "workspace_bytes": 3}],
    "other_findings": [{"cause": "cudnn-mixed", "message": "j", "remedy": "k", "evidence": ["l"]}],
    "memory": {"needed_bytes": 4, "held_bytes": 5, "workspace_limit": 6, "cap_bytes": 7}})");
}

TEST_CASE("the facts as JSON") {
  using facts = cg::facts;
  cg::report r;
  r.facts.driver = {true, "a", "b", "c", "d", "e", 1, 2, 3};
  r.facts.runtime = {4, 5, "f"};
  r.facts.cudnn = {true, 6, 7, 8, "g", 9, true, {}, {"h"}};
  for (int i = 0; i < 5; ++i)
    r.facts.cudnn.libraries.push_back(
        {"i", "j", "k", "l", "m", static_cast<facts::need>(i), static_cast<facts::library_state>(i)});
  r.facts.devices = {{"n", "o", 75, facts::compute_mode::shared, true, 10, 11, true, {{12, "p", 13}}},
                     {"", "", 0, facts::compute_mode::exclusive},
                     {"", "", 0, facts::compute_mode::prohibited}};
  r.facts.device_in_use = 1;
  r.facts.copies = {{"q", "r", "s", "t", true}};
  r.facts.variables = {{"U", "v"}};
  r.facts.host = {"w", "x", "y", 14, true, false};
  r.facts.gaps = {"z"};
  check_json(r, R"({"facts": {
    "driver": {"examined": true, "path": "a", "origin": "b", "error": "c", "release": "d",
               "kernel_module": "e", "cuda_version": 1, "start_error": 2, "installed_devices": 3},
    "runtime": {"header_version": 4, "version": 5, "path": "f"},
    "cudnn": {"examined": true, "header_version": 6, "version": 7, "cuda_version": 8, "path": "g",
              "load_status": 9, "lacks_precompiled_engines": true, "searched": ["h"], "libraries": [
      {"name": "i", "path": "j", "release": "k", "error": "l", "lacking": "m",
       "needed_by": "everything", "state": "ok"},
      {"needed_by": "precompiled-engines", "state": "missing"},
      {"needed_by": "legacy-calls", "state": "damaged"},
      {"needed_by": "runtime-compilation", "state": "other-release"},
      {"needed_by": "nothing", "state": "lacks-dependency"}]},
    "devices": [
      {"name": "n", "pci_bus_id": "o", "compute_capability": 75, "mode": "shared", "has_context": true,
       "total_bytes": 10, "free_bytes": 11, "holders": [{"pid": 12, "name": "p", "bytes": 13}]},
      {"mode": "exclusive", "free_bytes": null}, {"mode": "prohibited"}],
    "device_in_use": 1, "variables": {"U": "v"}, "gaps": ["z"],
    "copies": [{"what": "q", "source": "r", "path": "s", "release": "t", "in_use": true}],
    "host": {"name": "w", "rank": "x", "container": "y", "pid": 14, "wsl": true, "forked": false}}})");
}
