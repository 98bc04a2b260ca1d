// Defines what <convguard/calls.hpp> declares.
#pragma once

#include <convguard/calls.hpp>
#include <convguard/detail/execution/bias_gradient.hpp>
#include <convguard/detail/execution/launch.hpp>

namespace convguard {
namespace detail {

inline void call(context& gpu, const problem& p, const tensor& first, const tensor& second,
                 const tensor& output, const epilogue& e, std::string_view label) {
  context_state& state = state_of(gpu);
  const auto data = [](const std::optional<tensor>& t) { return t ? t->data() : nullptr; };
  const addresses at =
      addresses_of(arrange(p.direction, first.data(), second.data(), output.data(), data(e.bias_tensor),
                           data(e.residual_tensor), data(e.scale_tensor)),
                   p);
  enter(state, &p, label, [&](stream_state& /*unused*/) {
    if (output.read_only()) {
      invalid({argument_name(p, output_role(p.direction)), " is written, but its pointer is const"},
              {"check the order of the arguments: the output comes last"});
    }
    launch_cached(state, p, at, label);
  });
}

}  // namespace detail

CONVGUARD_DETAIL_API void forward(context& gpu, const tensor& x, const tensor& w, const tensor& y,
                                  const geometry& g, const epilogue& e, std::string_view label) {
  detail::call(gpu, problem::forward(x, w, y, g, e), x, w, y, e, label);
}

CONVGUARD_DETAIL_API void backward_data(context& gpu, const tensor& dy, const tensor& w, const tensor& dx,
                                        const geometry& g, const epilogue& e, std::string_view label) {
  detail::call(gpu, problem::backward_data(dy, w, dx, g, e), dy, w, dx, e, label);
}

CONVGUARD_DETAIL_API void backward_filter(context& gpu, const tensor& x, const tensor& dy, const tensor& dw,
                                          const geometry& g, const epilogue& e, std::string_view label) {
  detail::call(gpu, problem::backward_filter(x, dy, dw, g, e), x, dy, dw, e, label);
}

CONVGUARD_DETAIL_API void transposed(context& gpu, const tensor& x, const tensor& w, const tensor& y,
                                     const geometry& g, const epilogue& e, std::string_view label) {
  detail::call(gpu, problem::transposed(x, w, y, g, e), x, w, y, e, label);
}

CONVGUARD_DETAIL_API void backward_bias(context& gpu, const tensor& dy, const tensor& db, const epilogue& e,
                                        std::string_view label) {
  detail::enter(detail::state_of(gpu), nullptr, label,
                [&](detail::stream_state& on) { detail::bias_gradient(on, dy, db, e, label); });
}

CONVGUARD_DETAIL_API plan_info run(context& gpu, const problem& p, const buffers& data,
                                   std::string_view label) {
  detail::context_state& state = detail::state_of(gpu);
  const detail::addresses at = detail::addresses_of(data, p);
  return detail::enter(state, &p, label, [&](detail::stream_state& /*unused*/) -> plan_info {
    if (detail::suits(p, at)) return detail::launch_cached(state, p, at, label);
    return detail::launch_cached(state, detail::suited(p, at), at, label);
  });
}

CONVGUARD_DETAIL_API void run_with(context& gpu, const call_options& how, const problem& p,
                                   const buffers& data, std::string_view label) {
  detail::launch_with(detail::state_of(gpu), how, p, data, label);
}

}  // namespace convguard
