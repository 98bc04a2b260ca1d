#include "cudnn/convolution.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cudnn/arithmetic.hpp"

namespace sim {

namespace {

constexpr std::size_t launches_logged = 4096;

std::optional<launch_rule> strike_rule(world& w, const convolution& c) {
  for (auto& rule : w.rules.launches) {
    if (rule.times.value_or(1) <= 0 || !rule.where(c)) continue;
    if (rule.times) --*rule.times;
    return rule;
  }
  return std::nullopt;
}

values convolve_and_finish(const convolution& c, const std::vector<pointwise>& epilogue,
                           const std::vector<values>& inputs) {
  values result = convolve(c, inputs[0], inputs[1]);
  for (double& value : result) value *= c.alpha;
  std::size_t next = 2;
  for (const auto& step : epilogue) {
    const double* const other = step.operand ? inputs[next++].data() : nullptr;
    for (std::size_t i = 0; i < result.size(); ++i)
      result[i] = step.apply(result[i], other != nullptr ? other[i] : 0);
  }
  return result;
}

}  // namespace

double pointwise::apply(double value, double other) const {
  value *= scale;
  switch (what) {
    case operation::identity: break;
    case operation::add: return value + operand_scale * other;
    case operation::multiply: return value * operand_scale * other;
    case operation::relu:
      // cuDNN's kernel takes the larger of the two lines, which is no leaky ReLU for a slope above 1.
      value = std::max(value, lower_slope == 0 ? lower : lower + lower_slope * (value - lower));
      return value > upper ? upper : value;
    case operation::sigmoid: return 1 / (1 + std::exp(-value));
    case operation::tanh: return std::tanh(value);
    case operation::elu: return value < 0 ? factor * std::expm1(value) : value;
    case operation::swish: return value / (1 + std::exp(-factor * value));
    case operation::gelu: return value * std::erfc(-value * M_SQRT1_2) / 2;
    case operation::gelu_tanh:
      return value * (1 + std::tanh(M_2_SQRTPI * M_SQRT1_2 * (value + 0.044715 * value * value * value))) / 2;
  }
  return value;
}

bool is_removed(const world& w, const convolution& c) {
  return std::any_of(w.rules.removed.begin(), w.rules.removed.end(),
                     [&](const match& where) { return where(c); });
}

std::optional<std::size_t> inflated_workspace(const world& w, const convolution& c) {
  for (const auto& [where, bytes] : w.rules.inflated) {
    if (where(c)) return bytes;
  }
  return std::nullopt;
}

double made_up_milliseconds(const world& w, const convolution& c) {
  const std::int64_t depth = c.w.elements() / c.w.dims[0];
  const double operations = 2 * static_cast<double>(c.y.elements()) * static_cast<double>(depth);
  const double per_millisecond =
      w.gpu.attributes.at(cudaDevAttrMultiProcessorCount) * (c.tensor_core ? 2e9 : 2e8);
  double milliseconds =
      (0.004 + operations / per_millisecond) * (1 + static_cast<double>(c.engine * 7 % 16) / 32);
  for (const auto& [where, factor] : w.rules.time_factors) milliseconds *= where(c) ? factor : 1;
  return milliseconds;
}

void launch_convolution(cudnn_call_state& state, const cudnn_handle& handle, convolution c,
                        std::vector<pointwise> epilogue) {
  auto& w = state.w();
  c.stream = handle.stream;
  c.device = handle.device;
  const auto rule = strike_rule(w, c);
  if (rule) {
    w.failures.note(state.which());
    expect(rule->what != effect::fail, rule->status, injected_reason);
  }

  kernel job;
  if (c.pass != direction::backward_data) job.inputs.push_back({"x", c.x});
  if (c.pass != direction::backward_filter) job.inputs.push_back({"w", c.w});
  if (c.pass != direction::forward) job.inputs.push_back({"dy", c.y});
  for (auto& step : epilogue) {
    // An addend that is scaled by zero is not read, like an output with beta 0.
    if (step.what == pointwise::operation::add && step.operand_scale == 0) step.operand.reset();
    if (step.operand)
      job.inputs.push_back({"an operand of the epilogue", broadcast(*step.operand, c.output()), true});
  }
  job.output = c.output();
  job.beta = c.beta;
  job.workspace = c.workspace;
  job.workspace_bytes = c.workspace_bytes;
  job.milliseconds = made_up_milliseconds(w, c);
  job.compute = [c, epilogue](std::vector<values>& inputs) {
    return convolve_and_finish(c, epilogue, inputs);
  };
  if (rule) job.defect = rule->what;
  launch(state, handle, std::move(job));

  if (rule) expect(rule->what != effect::fail_after_partial_write, rule->status, injected_reason);
  if (state.late_status() != CUDNN_STATUS_SUCCESS) return;
  ++w.counts.launches;
  if (w.shows_launches)
    std::fprintf(stderr, "convguard-sim: engine %lld\n", static_cast<long long>(c.engine));
  if (c.method != method::direct) ++w.counts.winograd_or_fft_launches;
  if (w.launches.size() == launches_logged) w.launches.pop_front();
  w.launches.push_back(std::move(c));
}

}  // namespace sim
