#include <convguard/detail/diagnosis/symptom.hpp>

#include "problems.hpp"

#include <iostream>
#include <sstream>
#include <stdexcept>

namespace kit {

cg::problem read_problem(const std::string& line) {
  std::istringstream in(line);
  std::string way, type, layout;
  std::int64_t n = 0, c = 0, h = 0, w = 0, k = 0, r = 0, s = 0, groups = 0;
  cg::dims pad{0, 0}, stride{0, 0};
  in >> way >> type >> layout >> n >> c >> h >> w >> k >> r >> s;
  if (!(in >> pad[0] >> pad[1] >> stride[0] >> stride[1] >> groups) || groups < 1)
    throw std::runtime_error("this line is not a problem");
  const auto g = cg::geometry{}.padding(pad).end_padding(pad).stride(stride).dilation({1, 1}).groups(groups);
  const auto view = [&](const cg::dims& shape) {
    return cg::tensor(type == "f16" ? cg::dtype::f16 : cg::dtype::f32, shape,
                      layout == "nhwc" ? cg::layout::nhwc : cg::layout::nchw);
  };
  const cg::dims input{n, c, h, w}, filter{k, c / groups, r, s};
  cg::problem p =
      cg::problem::forward(view(input), view(filter), view(cg::output_shape(input, filter, g)), g);
  if (way == "backward-data") p.direction = cg::direction::backward_data;
  if (way == "backward-filter") p.direction = cg::direction::backward_filter;
  return p;
}

int answer_each(const std::function<void(const cg::problem&, json&)>& answer) {
  std::cout << "ready\n" << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    json row;
    row.begin_object().text("problem", line);
    try {
      json answered = row;
      answer(read_problem(line), answered);
      print(answered);
    } catch (const std::exception& failure) {
      print(row.text("failure", first_line(failure)));
      std::cerr << line << ": " << failure.what() << '\n';
      if (cg::detail::is_sticky(cudaDeviceSynchronize())) return 1;
      static_cast<void>(cudaGetLastError());
    }
  }
  return 0;
}

void print(json& object) { std::cout << object.end_object().str() << '\n' << std::flush; }

cg::options limited_to(std::size_t workspace_bytes) {
  cg::options settings;
  settings.policy.workspace_limit = workspace_bytes;
  return settings;
}

std::string summary(const cg::plan_info& plan) {
  return cg::detail::concat(
      {"engine ", plan.engine, ", ", plan.rung, ", ", plan.slices, " slices, ", plan.workspace_bytes, " B"});
}

std::string first_line(const std::exception& failure) {
  const std::string text = failure.what();
  return text.substr(0, text.find('\n'));
}

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace kit
