// The drop-ins as calls that throw: `checked::convolution_forward(handle, &alpha, ...)`.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/compat/check.hpp>
#include <convguard/compat/drop_ins.hpp>

namespace convguard {
namespace detail {

/// Takes exactly the parameters of `DropIn`, so that 0 and NULL convert as they do there.
template <auto DropIn, class = decltype(DropIn)>
struct throwing;

template <auto DropIn, class... Parameters>
struct throwing<DropIn, cudnnStatus_t (*)(Parameters...)> {
  void operator()(Parameters... arguments) const {
    call_site("a drop-in call", nullptr, 0).check(DropIn(arguments...));
  }
};

}  // namespace detail

namespace checked {

inline constexpr detail::throwing<&convguardCreate> create{};
inline constexpr detail::throwing<&convguardConvolutionForward> convolution_forward{};
inline constexpr detail::throwing<&convguardConvolutionBackwardData> convolution_backward_data{};
inline constexpr detail::throwing<&convguardConvolutionBackwardFilter> convolution_backward_filter{};
inline constexpr detail::throwing<&convguardConvolutionBiasActivationForward>
    convolution_bias_activation_forward{};

}  // namespace checked
}  // namespace convguard
#endif
