// Owners of cuDNN's legacy descriptors. Each converts to its raw type, so existing calls take it unchanged.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/compat/check.hpp>
#include <convguard/detail/gpu/owner.hpp>
#include <convguard/detail/report/installation.hpp>

namespace convguard {
namespace detail {

inline void destroy_tensor_descriptor(cudnnTensorDescriptor_t raw) noexcept {
  cudnnDestroyTensorDescriptor(raw);
}
inline void destroy_activation_descriptor(cudnnActivationDescriptor_t raw) noexcept {
  cudnnDestroyActivationDescriptor(raw);
}
inline void destroy_filter_descriptor(cudnnFilterDescriptor_t raw) noexcept {
  cudnnDestroyFilterDescriptor(raw);
}
inline void destroy_convolution_descriptor(cudnnConvolutionDescriptor_t raw) noexcept {
  cudnnDestroyConvolutionDescriptor(raw);
}

/// Move-only. Its destructor never throws, and is safe at exit and in a forked child.
template <class Raw, auto Create, void (*Destroy)(Raw) noexcept>
class legacy_descriptor {
 public:
  /// A new descriptor, for cuDNN's own functions to set. Throws `error`.
  legacy_descriptor() {
    preflight();  // this may be the first call into cuDNN
    Raw raw = nullptr;
    call_site("creating a descriptor", nullptr, 0).check(Create(&raw));
    owner_ = raw_owner(raw);
  }
  legacy_descriptor(borrow_t /*unused*/, Raw raw) noexcept : owner_(borrow, raw) {}

  [[nodiscard]] Raw get() const noexcept { return owner_.get(); }
  operator Raw() const noexcept { return get(); }

 private:
  using raw_owner = owner<Raw, Destroy, process_origin>;
  raw_owner owner_;
};

}  // namespace detail

using tensor_descriptor = detail::legacy_descriptor<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor,
                                                    detail::destroy_tensor_descriptor>;
using filter_descriptor = detail::legacy_descriptor<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor,
                                                    detail::destroy_filter_descriptor>;
using convolution_descriptor =
    detail::legacy_descriptor<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
                              detail::destroy_convolution_descriptor>;
using activation_descriptor =
    detail::legacy_descriptor<cudnnActivationDescriptor_t, cudnnCreateActivationDescriptor,
                              detail::destroy_activation_descriptor>;

}  // namespace convguard
#endif
