// Owners of cuDNN's legacy descriptors. Each converts to its raw type, so existing calls take it unchanged.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/compat/check.hpp>
#include <convguard/detail/gpu/owner.hpp>

namespace convguard {
namespace detail {

/// Move-only. Its destructor never throws, and is safe at exit and in a forked child.
template <class Raw, auto Create, auto Destroy>
class legacy_descriptor {
 public:
  /// A new descriptor, for cuDNN's own functions to set. Throws `error`.
  legacy_descriptor() {
    check_installation();  // this may be the first call into cuDNN
    Raw raw = nullptr;
    call_site("creating a descriptor", nullptr, 0).check(Create(&raw));
    owner_ = raw_owner(raw);
  }
  legacy_descriptor(borrow_t /*unused*/, Raw raw) noexcept : owner_(borrow, raw) {}

  [[nodiscard]] Raw get() const noexcept { return owner_.get(); }
  operator Raw() const noexcept { return get(); }

 private:
  static void destroy(Raw raw) noexcept { Destroy(raw); }
  using raw_owner = owner<Raw, destroy, process_origin>;
  raw_owner owner_;
};

}  // namespace detail

using tensor_descriptor = detail::legacy_descriptor<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor,
                                                    cudnnDestroyTensorDescriptor>;
using filter_descriptor = detail::legacy_descriptor<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor,
                                                    cudnnDestroyFilterDescriptor>;
using convolution_descriptor =
    detail::legacy_descriptor<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
                              cudnnDestroyConvolutionDescriptor>;
using activation_descriptor =
    detail::legacy_descriptor<cudnnActivationDescriptor_t, cudnnCreateActivationDescriptor,
                              cudnnDestroyActivationDescriptor>;

}  // namespace convguard
#endif
