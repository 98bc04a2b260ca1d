#include "jobs.hpp"

#include <algorithm>

#include <convguard/core/shape.hpp>
#include <convguard/detail/util/validate.hpp>

namespace convguard::cli {
namespace {

std::vector<shape_row> rows_of(const request& asked) try {
  if (asked.shapes_file) return read_shapes(*asked.shapes_file);
  return {shape_row{0, {}, {}, {}, {0}, {}, {1}, {1}, 1}};
} catch (const shapes_error& fault) {
  detail::refuse(cause::invalid_usage, {fault.what()},
                 {"give --shapes a CSV file with columns such as n,c,h,w,k,r,s,pad,stride"});
}

geometry geometry_of(const shape_row& row, const request& asked) {
  return {asked.pad.value_or(row.pad),
          asked.pad_end.value_or(asked.pad ? dims{} : dims(row.pad_end)),
          asked.stride.value_or(row.stride),
          asked.dilation.value_or(row.dilation),
          asked.groups.value_or(row.groups),
          asked.flip_filter ? filter_mode::convolution : filter_mode::cross_correlation};
}

}  // namespace

std::vector<job> jobs_of(const request& asked) {
  std::vector<job> jobs;
  for (const shape_row& row : rows_of(asked)) {
    for (const direction way : asked.directions) jobs.push_back({row, way});
  }
  return jobs;
}

problem problem_of(const job& work, const request& asked) {
  const geometry g = geometry_of(work.row, asked);
  const dims input = asked.shapes_file ? work.row.input : asked.input;
  dims filter = asked.shapes_file ? work.row.filter : asked.filter;
  // A file counts the channels of all groups, so --groups regroups them.
  if (asked.shapes_file && g.group_count > 0) filter[1] = std::max<std::int64_t>(input[1] / g.group_count, 1);

  const dims output = output_shape(input, filter, g);
  const auto describe = [&asked](const dims& shape) {
    return tensor(asked.type, shape, asked.layout).desc();
  };
  problem p;
  p.direction = work.way;
  p.x = describe(input);
  p.w = describe(filter);
  p.y = describe(output);
  p.geometry = g;
  p.alpha = asked.alpha;
  p.beta = asked.beta;
  if (asked.bias) p.bias = describe({p.output().shape[1]});
  if (asked.residual) p.residual = p.output();
  p.relu = asked.relu;
  detail::validate(p);
  return p;
}

}  // namespace convguard::cli
