#include "replay.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>
#include <stdexcept>

#include <convguard/detail/base/text.hpp>

#include "shapes.hpp"
#include "shapes_table.hpp"

namespace convguard::cli {
namespace {

using detail::concat;
using nlohmann::json;

template <class Table>
const auto& row_for(const Table& table, const json& object, const char* field) {
  for (const auto& row : table) {
    if (object.at(field) == row.name) return row;
  }
  throw std::invalid_argument(concat({"its ", field, " is ", object.at(field).dump(), ", which is unknown"}));
}

std::int64_t whole_number(const json& value) {
  if (!value.is_number_integer()) throw std::invalid_argument(value.dump() + " is no whole number");
  return value.get<std::int64_t>();
}

// JSON has null for NaN and infinity.
double number_in(const json& object, const char* field, double usual) {
  return object.value(field, json(usual)).is_null() ? std::nan("") : object.value(field, usual);
}

dims dims_in(const json& object, const char* field) {
  dims values;
  for (const json& value : object.at(field)) values.push_back(whole_number(value));
  return values;
}

std::optional<tensor_desc> tensor_in(const json& object, const char* field) {
  if (!object.contains(field)) return std::nullopt;
  const json& t = object[field];
  const auto alignment =
      static_cast<std::uint32_t>(std::clamp<std::int64_t>(whole_number(t.at("alignment")), 0, 1024));
  return tensor_desc{row_for(detail::dtype_table, t, "type").type, alignment, dims_in(t, "shape"),
                     dims_in(t, "strides")};
}

// The first release wrote no activation but ReLU.
problem problem_in(const json& object) {
  struct direction_row {
    direction way;
    const char* name = to_string(way);
  };
  static const std::array directions{direction_row{direction::forward},
                                     direction_row{direction::backward_data},
                                     direction_row{direction::backward_filter}};
  problem p;
  p.direction = row_for(directions, object, "direction").way;
  p.is_transposed = object.value("transposed", false);
  for (const auto& [name, t] : {std::pair{"x", &p.x}, {"w", &p.w}, {"y", &p.y}}) {
    if (!object.contains(name)) throw std::invalid_argument(concat({"it has no ", name}));
    *t = tensor_in(object, name).value_or(tensor_desc{});
  }
  p.bias = tensor_in(object, "bias");
  p.residual = tensor_in(object, "residual");
  p.scale = tensor_in(object, "scale");
  p.geometry = {
      dims_in(object, "pad"),
      dims_in(object, "pad_end"),
      dims_in(object, "stride"),
      dims_in(object, "dilation"),
      whole_number(object.at("groups")),
      object.value("flip_filter", false) ? filter_mode::convolution : filter_mode::cross_correlation};
  p.alpha = number_in(object, "alpha", 1);
  p.beta = number_in(object, "beta", 0);
  p.residual_scale = number_in(object, "residual_scale", 1);
  p.residual_is_output = object.value("residual_is_output", false);
  p.residual_after = object.value("residual_after", false);
  p.relu = object.value("relu", false);
  if (!p.relu && object.contains("activation"))
    p.activation = row_for(detail::activation_table, object, "activation").function;
  p.activation_parameter = number_in(object, "activation_parameter", 0);
  return p;
}

// A log tells the policy. An error by itself tells only its limits.
policy policy_in(const json& event) {
  policy rules;
  const auto lower_limit = [&](const char* object, const char* field) {
    const json bytes = event.value(object, json::object()).value(field, json());
    if (bytes.is_null()) return;
    if (!bytes.is_number_unsigned())
      throw std::invalid_argument(concat({"its ", field, " is ", bytes.dump()}));
    rules.workspace_limit = std::min(rules.workspace_limit, bytes.get<std::size_t>());
  };
  lower_limit("policy", "workspace_limit");
  lower_limit("memory", "workspace_limit");
  lower_limit("memory", "cap_bytes");
  const json flags = event.value("policy", json::object());
  for (const detail::policy_flag& flag : detail::policy_flags)
    rules.*flag.member = flags.value(flag.name, rules.*flag.member);
  return rules;
}

class recording_reader {
 public:
  explicit recording_reader(const std::string& file) : file_(file) {}

  // A value may take one line or several, as after `jq`. Where none can be read, it goes on at the next line.
  recording read(const std::string& text) && {
    std::istringstream stream(text);
    std::size_t line = 1;
    for (std::size_t at = 0, counted = 0; (at = text.find_first_not_of(" \t\n,", at)) != std::string::npos;) {
      line += static_cast<std::size_t>(
          std::count(text.data() + std::exchange(counted, at), text.data() + at, '\n'));
      const std::size_t line_end = std::min(text.find('\n', at), text.size());
      // A launcher such as mpirun may begin each line with the rank.
      const std::size_t brace = text.find('{', at);
      const bool is_list = text[at] == '[' && text.find_first_not_of(" \t\n", at + 1) == brace;
      at = line_end;
      if (!is_list && brace >= line_end) {
        pass_over(line);
        continue;
      }
      stream.clear();
      stream.seekg(static_cast<std::streamoff>(is_list ? counted : brace));
      try {
        json value;
        stream >> value;
        at = static_cast<std::size_t>(stream.tellg());
        for (const json& event : is_list ? value : json::array({std::move(value)})) take(event, line);
      } catch (const json::exception&) {
        pass_over(line);
      }
    }
    if (found_.calls.empty()) throw shapes_error(file_ + ": it records no convolution");
    if (unread_ > 0) {
      found_.warnings.push_back(
          concat({file_, ", line ", first_unread_, unread_ > 1 ? concat({" and ", unread_ - 1, " more"}) : "",
                  ": passed over, as it is not whole JSON"}));
    }
    return std::move(found_);
  }

 private:
  void pass_over(std::size_t line) {
    if (unread_++ == 0) first_unread_ = line;
  }

  void take(const json& event, std::size_t line) try {
    if (!event.is_object() || event.value("problem", json()).is_null()) return;
    const recorded_call call{line, event.value("label", event.value("name", "")),
                             problem_in(event["problem"]), policy_in(event)};
    std::string key = concat({event["problem"].dump(), call.rules.workspace_limit});
    for (const detail::policy_flag& flag : detail::policy_flags) key += call.rules.*flag.member ? '+' : '-';
    if (seen_.insert(key).second) found_.calls.push_back(call);
  } catch (const std::exception& fault) {
    std::string_view why = fault.what();
    if (why[0] == '[') detail::take_until(why, " ");  // the exception's own number
    throw shapes_error(
        concat({file_, ", line ", line, ": this is no convolution as convguard writes one: ", why}));
  }

  const std::string& file_;
  recording found_;
  std::set<std::string> seen_;
  std::size_t unread_ = 0, first_unread_ = 0;
};

}  // namespace

recording read_recording(const std::string& file) {
  return recording_reader(file).read(table::decode(read_bytes(file)));
}

}  // namespace convguard::cli
