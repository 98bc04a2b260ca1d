// Making and destroying a handle that the caller will own.
#pragma once

#include <convguard/detail/compat/legacy_fallback.hpp>

namespace convguard::detail {

/// Drops the contexts of a handle that is about to be destroyed, or of an old one at a new handle's address.
CONVGUARD_DETAIL_OPAQUE inline void forget_handle(cudnnHandle_t handle) noexcept try {
  if (handle != nullptr) drop_in_contexts::all().forget(handle);
} catch (...) {  // out of CPU memory: its contexts go when newer ones displace them
}

CONVGUARD_DETAIL_OPAQUE inline cudnnStatus_t create_handle(cudnnHandle_t* handle) {
  const auto create = [handle] {
    if (handle == nullptr) invalid({"the handle's address is null"}, {"pass the address of a cudnnHandle_t"});
    *handle = nullptr;
    effective_options settings{drop_in_options::all().given(), log_from_environment()};
    settings.reclaim_hooks.emplace_back(
        [](std::size_t /*unused*/) { drop_in_contexts::all().forget_idle(); });
    *handle = start_cudnn(settings, std::nullopt).release();
    forget_handle(*handle);
    return CUDNN_STATUS_SUCCESS;
  };
  return without_exceptions(create, [](report& r) {
    r.label = "cudnnCreate";
    if (r.cause == cause::invalid_problem) return CUDNN_STATUS_BAD_PARAM;
    const bool cudnn_answered = !r.attempts.empty() && r.attempts.back().call == r.label;
    return cudnn_answered ? static_cast<cudnnStatus_t>(r.attempts.back().status)
                          : CUDNN_STATUS_NOT_INITIALIZED;
  });
}

}  // namespace convguard::detail
