// Errata in cudnn-frontend's JSON, which PyTorch and TensorFlow read. Each rule is translated to one of ours.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <convguard/core/errata.hpp>
#include <convguard/detail/base/json_reader.hpp>
#include <convguard/detail/planning/errata_file.hpp>

namespace convguard::detail {

/// As in the frontend, members with other names are ignored.
class frontend_rule {
 public:
  CONVGUARD_COLD explicit frontend_rule(const json_value& rule) : rule_(rule) {
    read_operation();
    if (const auto engine = integer(rule.member("engine"))) {
      add({"engine=", *engine});
    } else {
      give_up({"its \"engine\" is not a whole number"});
    }
    read_versions();
    read_knobs();
    read_shape("input_shape", "input=");
    read_shape("filter_shape", "filter=");
  }

  std::string conditions;       ///< Ours, as in a line of an errata file.
  std::string obstacle;         ///< Why the rule cannot be applied; empty if it can.
  bool before_cudnn_9 = false;  ///< It is for releases on which convguard does not run.

 private:
  using kind = json_value::kind;

  static std::optional<std::int64_t> integer(const json_value* v) {
    return v != nullptr && v->what == kind::literal ? parse_number<std::int64_t>(v->text) : std::nullopt;
  }

  std::string_view text_of(std::string_view name) const {
    const json_value* v = rule_.member(name);
    return v != nullptr ? v->text : "";
  }

  void give_up(pieces why) {
    if (obstacle.empty()) obstacle = concat(why);
  }

  CONVGUARD_COLD void add(pieces parts) {
    const std::string condition = concat(parts);
    const std::string wrong = so_far_.add(condition);
    if (!wrong.empty()) give_up({"'", condition.substr(0, 80), "' ", wrong});
    append(conditions, {condition, " "});
  }

  CONVGUARD_COLD void read_operation() {
    // Releases of the frontend spell the steps differently: ConvFwd_Add_Add_ReluFwd,
    // ConvFwd_ADD_ADD_RELU_FWD.
    std::string name = lowercase(text_of("operation"));
    name.erase(std::remove(name.begin(), name.end(), '_'), name.end());
    if (name == "convbwddata") return add({"direction=backward-data"});
    if (name == "convbwdfilter") return add({"direction=backward-filter"});
    add({"direction=forward"});
    if (name == "convfwd") return;
    for (const char* fused : {"convfwdadd", "convfwdaddadd", "convfwdaddrelufwd", "convfwdaddaddrelufwd"}) {
      if (name == fused) return add({"fused=yes"});  // these share their engines
    }
    give_up({"convguard runs no operation \"", text_of("operation").substr(0, 80), "\""});
  }

  /// The frontend's range leaves out its end, and -1 leaves it open.
  CONVGUARD_COLD void read_versions() {
    constexpr std::int64_t oldest = 90000, never = 1000000;
    const auto bound = [&](const char* name, std::int64_t unset) {
      const json_value* given = rule_.member(name);
      if (given != nullptr && !integer(given)) give_up({"its \"", name, "\" is not a whole number"});
      const std::int64_t version = integer(given).value_or(-1);
      return static_cast<std::size_t>(version < 0 ? unset : std::clamp(version, oldest, never));
    };
    const std::size_t start = bound("cudnn_version_start", oldest), end = bound("cudnn_version_end", never);
    before_cudnn_9 = end == oldest;
    if (start >= end) return give_up({"its range of versions is empty"});
    add({"cudnn=", version_text(start), "-", end == never ? "" : version_text(end - 1)});
  }

  /// ["k2=4"], or {"k2": "4"} as in some of TensorFlow's rules.
  void read_knobs() {
    const json_value* knobs = rule_.member("knob");
    if (knobs == nullptr) return;
    const auto add_knob = [this](const json_value& k, std::string_view name) {
      const std::string condition = concat({name, name.empty() ? "" : "=", trimmed(k.text)});
      if (condition.substr(0, 1) != "k") give_up({"its knobs are not like \"k2=4\""});
      add({condition});
    };
    if (!knobs->text.empty() && knobs->text != "null") add_knob(*knobs, "");
    for (const json_value& k : knobs->items) add_knob(k, k.name);
  }

  /// -1 stands for any extent.
  CONVGUARD_COLD void read_shape(std::string_view name, const char* key) {
    const json_value* shape = rule_.member(name);
    if (shape == nullptr) return;
    std::vector<std::string> extents;
    extents.reserve(shape->items.size());
    for (const json_value& extent : shape->items)
      extents.emplace_back(extent.text == "-1" ? "*" : extent.text);
    const std::string_view format = name == "input_shape" ? text_of("shape_format") : "NCHW";
    if (format != "NCHW" && format != "NHWC") give_up({"its \"shape_format\" is neither NCHW nor NHWC"});
    if (format == "NHWC" && extents.size() > 2)
      std::rotate(extents.begin() + 1, extents.end() - 1, extents.end());
    std::string joined;
    for (const std::string& extent : extents) append(joined, {joined.empty() ? "" : "x", extent});
    add({key, joined});
  }

  const json_value& rule_;
  erratum so_far_;  // which checks each condition
};

/// Adds the rules that can be applied, and returns a sentence for each that cannot.
CONVGUARD_COLD inline std::vector<std::string> add_frontend_errata(errata& to, std::string_view json,
                                                                   std::string_view source) {
  json_reader reader(errata_text(json, source));
  json_value whole;
  if (!reader.read(whole)) {
    refuse(cause::invalid_usage, {source, " is not valid JSON: see line ", reader.line()},
           {"correct the file"});
  }
  const json_value* rules = whole.member("rules");
  if (rules == nullptr || rules->what != json_value::kind::array)
    refuse(cause::invalid_usage, {source, " has no list of \"rules\""},
           {"write it as cudnn-frontend documents"});

  std::vector<std::string> left_out;
  for (std::size_t i = 0; i < rules->items.size(); ++i) {
    const json_value* id = rules->items[i].member("rule_id");
    const std::string name = printable(concat(
        {"rule ", i + 1, id != nullptr ? concat({" (", id->text.substr(0, 80), ")"}) : "", " of ", source}));
    const frontend_rule rule(rules->items[i]);
    if (rule.before_cudnn_9) continue;
    if (rule.obstacle.empty()) {
      to.add(concat({rule.conditions, "# ", name}), source);
    } else {
      left_out.push_back(concat({name, " is not applied: ", printable(rule.obstacle)}));
    }
  }
  return left_out;
}

}  // namespace convguard::detail
