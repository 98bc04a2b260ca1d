// Defines what <convguard/calls.hpp> declares.
#pragma once

#include <convguard/calls.hpp>
#include <convguard/detail/execution/launch.hpp>

namespace convguard {
namespace detail {

inline const plan_info& convolve(context& gpu, const problem& p, const tensor& first, const tensor& second,
                                 const tensor& output, const epilogue& e, std::string_view label) {
  return convolve(*state_of(gpu), {&p, label}, buffers_of_call(p, first, second, output, e));
}

}  // namespace detail

CONVGUARD_DETAIL_API const plan_info& forward(context& gpu, const tensor& x, const tensor& w, const tensor& y,
                                              const geometry& g, const epilogue& e, std::string_view label) {
  return detail::convolve(gpu, problem::forward(x, w, y, g, e), x, w, y, e, label);
}

CONVGUARD_DETAIL_API const plan_info& backward_data(context& gpu, const tensor& dy, const tensor& w,
                                                    const tensor& dx, const geometry& g, const epilogue& e,
                                                    std::string_view label) {
  return detail::convolve(gpu, problem::backward_data(dy, w, dx, g, e), dy, w, dx, e, label);
}

CONVGUARD_DETAIL_API const plan_info& backward_filter(context& gpu, const tensor& x, const tensor& dy,
                                                      const tensor& dw, const geometry& g, const epilogue& e,
                                                      std::string_view label) {
  return detail::convolve(gpu, problem::backward_filter(x, dy, dw, g, e), x, dy, dw, e, label);
}

CONVGUARD_DETAIL_API const plan_info& transposed(context& gpu, const tensor& x, const tensor& w,
                                                 const tensor& y, const geometry& g, const epilogue& e,
                                                 std::string_view label) {
  return detail::convolve(gpu, problem::transposed(x, w, y, g, e), x, w, y, e, label);
}

CONVGUARD_DETAIL_API const plan_info& backward_bias(context& gpu, const tensor& dy, const tensor& db,
                                                    const epilogue& e, std::string_view label) {
  const detail::addresses at{dy.data(), nullptr, db.data()};
  return detail::enter(*detail::state_of(gpu), {nullptr, label, &at},
                       [&](const detail::call& c) -> const plan_info& {
                         return detail::launch_cached(c, detail::channel_sum_of(dy, db, e));
                       });
}

CONVGUARD_DETAIL_API plan_info run(context& gpu, const problem& p, const buffers& data,
                                   std::string_view label) {
  const std::shared_ptr<detail::context_state> state = detail::state_of(gpu);
  const plan_info& ran = detail::convolve(*state, {&p, label}, data);
  try {
    return ran;
  } catch (const std::bad_alloc&) {
    throw memory_error(detail::spare_error(true));
  }
}

CONVGUARD_DETAIL_API const plan_info& run_with(context& gpu, const call_options& how, const problem& p,
                                               const buffers& data, std::string_view label) {
  return detail::convolve(*detail::state_of(gpu), {&p, label, nullptr, &how}, data);
}

}  // namespace convguard
