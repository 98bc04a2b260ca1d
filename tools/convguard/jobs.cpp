#include "jobs.hpp"

#include <algorithm>
#include <utility>

#include <convguard/core/shape.hpp>
#include <convguard/detail/problem/validate.hpp>

#include "replay.hpp"

namespace convguard::cli {
namespace {

std::vector<shape_row> rows_of(const request& asked) try {
  if (asked.shapes_file) return read_shapes(*asked.shapes_file);
  return {shape_row{0, {}, {}, {}, {0}, {}, {1}, {1}, 1, {}}};
} catch (const shapes_error& fault) {
  detail::refuse(cause::invalid_usage, {fault.what()},
                 {"give --shapes a CSV file with columns such as n,c,h,w,k,r,s,pad,stride"});
}

// What the command line says of the policy overrules what was recorded.
policy policy_for(const policy& recorded, const request& asked) {
  policy rules = asked.policy;
  if (!asked.limit_is_given) rules.workspace_limit = recorded.workspace_limit;
  for (const detail::policy_flag& flag : detail::policy_flags) {
    if (rules.*flag.member == policy{}.*flag.member) rules.*flag.member = recorded.*flag.member;
  }
  return rules;
}

std::vector<job> recorded_jobs(const std::string& file, const request& asked,
                               std::vector<std::string>& warnings) try {
  const recording found = read_recording(file);
  warnings = found.warnings;
  std::vector<job> jobs;
  for (const recorded_call& call : found.calls) {
    job& work = jobs.emplace_back(job{{}, call.what.direction, policy_for(call.rules, asked), call.what});
    work.row.line = call.line;
    work.row.name = call.label;
  }
  return jobs;
} catch (const shapes_error& fault) {
  detail::refuse(cause::invalid_usage, {fault.what()},
                 {"give --replay a file that CONVGUARD_LOG wrote, or the JSON of an error in a convolution"});
}

// A list describes layers, so its epilogues are those of the forward pass.
layer layer_of(const job& work, const request& asked) {
  layer described;
  for (const layer_value& value : work.row.settings) {
    if (work.way == direction::forward || !value.setting->is_epilogue)
      value.setting->set(described, value.text);
  }
  const auto names_activation = [](const layer_value& value) {
    const std::string_view name = value.setting->name;
    return name == "relu" || name == "activation";
  };
  if (std::any_of(asked.settings.begin(), asked.settings.end(), names_activation)) {
    described.relu = false;
    described.activation = activation::none;
    described.activation_parameter = 0;
  }
  for (const layer_value& value : asked.settings) value.setting->set(described, value.text);
  return described;
}

void add_epilogue(problem& p, const layer& l) {
  const dtype wide = detail::row_of(l.type).compute;
  const dims& output = p.output().shape;
  p.alpha = l.alpha;
  p.beta = l.beta;
  if (l.channel_scale) p.scale = tensor(wide, {output[1]}).desc();
  if (l.bias || l.bias_per_sample) {
    p.bias = tensor(l.bias_type.value_or(detail::is_integer(l.type) ? wide : l.type),
                    l.bias_per_sample ? dims{output[0], output[1]} : dims{output[1]})
                 .desc();
  }
  if (l.residual || l.residual_after || l.residual_in_place) p.residual = p.output();
  p.residual_after = l.residual_after;
  p.residual_is_output = l.residual_in_place;
  if (l.relu && l.activation != activation::none && l.activation != activation::relu)
    p.refused = epilogue::surplus::activation;
  p.activation = l.relu && l.activation == activation::none ? activation::relu : l.activation;
  p.activation_parameter = l.activation_parameter;
}

// Output padding of a stride or more lies past the last filter, and has no part in a gradient.
void leave_out_unreached(problem& p) {
  const std::size_t rank = p.x.shape.size();
  dims pad_end;
  for (std::size_t axis = 2; axis < rank; ++axis) {
    const detail::axis_geometry a = detail::along(p.geometry, axis);
    const std::int64_t reached = a.end_of_last_filter(p.y.shape[axis], p.w.shape[axis]);
    const bool overruns = reached > 0 && a.output(p.x.shape[axis], p.w.shape[axis]) != p.y.shape[axis];
    if (overruns) p.x.shape[axis] = std::min(p.x.shape[axis], reached);
    pad_end.push_back(overruns ? reached - p.x.shape[axis] : a.pad_end);
  }
  p.geometry.pad_end = pad_end;
}

geometry geometry_of(const shape_row& row, const request& asked, const layer& l) {
  return {asked.pad.value_or(row.pad),
          asked.pad_end.value_or(asked.pad ? dims{} : dims(row.pad_end)),
          asked.stride.value_or(row.stride),
          asked.dilation.value_or(row.dilation),
          asked.groups.value_or(row.groups),
          l.flip_filter ? filter_mode::convolution : filter_mode::cross_correlation};
}

}  // namespace

std::vector<job> jobs_of(const request& asked, std::vector<std::string>& warnings) {
  if (asked.replay_file) return recorded_jobs(*asked.replay_file, asked, warnings);
  std::vector<job> jobs;
  for (const shape_row& row : rows_of(asked)) {
    for (const direction way : asked.directions) jobs.push_back({row, way, asked.policy, std::nullopt});
  }
  return jobs;
}

problem problem_of(const job& work, const request& asked) {
  if (work.recorded) return detail::validate(*work.recorded), *work.recorded;
  const layer l = layer_of(work, asked);
  const geometry g = geometry_of(work.row, asked, l);
  const dims input = asked.shapes_file ? work.row.input : asked.input;
  dims filter = asked.shapes_file ? work.row.filter : asked.filter;
  if (asked.shapes_file) {
    // A file counts the channels of all groups, so --groups regroups them.
    const std::int64_t grouped = l.transposed ? std::exchange(filter[0], input[1]) : input[1];
    if (g.group_count > 0) filter[1] = std::max<std::int64_t>(grouped / g.group_count, 1);
  }
  if (!l.transposed &&
      std::any_of(l.output_pad.begin(), l.output_pad.end(), [](auto pad) { return pad != 0; }))
    detail::invalid({"only a transposed convolution has output padding"},
                    {"set transposed, or leave output-pad out"});
  if (!asked.shapes_file && !l.bias && !l.bias_per_sample && l.bias_type)
    detail::invalid({"there is a type for the bias, but no bias"}, {"add --bias, or leave --bias-type out"});
  const dims output =
      l.transposed ? transposed_output_shape(input, filter, g, l.output_pad) : output_shape(input, filter, g);

  const auto describe = [&l](const dims& shape) { return tensor(l.type, shape, l.layout).desc(); };
  problem p;
  p.direction = work.way;
  p.x = describe(input);
  p.w = describe(filter);
  p.y = describe(output);
  p.geometry = g;
  if (l.transposed) {
    // It is the backward-data pass of a convolution, and so its own is that convolution.
    std::swap(p.x, p.y);
    p.is_transposed = work.way == direction::forward;
    if (work.way != direction::backward_filter)
      p.direction = p.is_transposed ? direction::backward_data : direction::forward;
    if (!p.is_transposed) leave_out_unreached(p);
  }
  detail::find_tensor(p, detail::output_role(p.direction))->type = l.out_type.value_or(l.type);
  add_epilogue(p, l);
  detail::validate(p);
  return p;
}

}  // namespace convguard::cli
