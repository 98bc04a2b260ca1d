// cuDNN's handles, legacy convolutions, queries and descriptors, guarded. Each function has the parameters of
// cuDNN's.
#pragma once

#include <array>
#include <atomic>
#include <tuple>

#include <convguard/compat/drop_ins.hpp>
#include <convguard/detail/compat/handles.hpp>

#include "caches.hpp"
#include "ending.hpp"
#include "explain.hpp"
#include "fork_safety.hpp"
#include "outcome.hpp"
#include "pool.hpp"
#include "report_sink.hpp"
#include "tally.hpp"

namespace convguard::preload {

/// No check of the installation comes first: what works without us must work with us.
inline cudnnStatus_t create(cudnnHandle_t* handle) {
  const cudnnStatus_t status = cudnnCreate(handle);
  const may_lock inside;
  note_cudnn_in_use();
  if (status != CUDNN_STATUS_SUCCESS) {
    const bool has_emptied = empty_caches();
    if (told(detail::create_handle(handle)) != CUDNN_STATUS_SUCCESS) return status;
    if (is_under_exec())
      say_once("create",
               has_emptied ? "cudnnCreate failed, and succeeded once the program's unused memory was released"
                           : "cudnnCreate failed, and succeeded when it was tried again");
  }
  note_cudnn_started();
  return CUDNN_STATUS_SUCCESS;
}

inline cudnnStatus_t destroy(cudnnHandle_t handle) {
  const may_lock inside;
  detail::forget_handle(handle);
  return cudnnDestroy(handle);
}

/// A program asks for this text when a call has failed, whichever call that was.
inline const char* error_string(cudnnStatus_t status) {
  if (cudnn_is_in_use()) explain_status(status, "a call of cuDNN's");
  return cudnnGetErrorString(status);
}

inline std::atomic<std::uint64_t> descriptors_set{0};

/// Only for the count. Reading the descriptors is slow, so an answer stands until any descriptor is set.
inline bool is_covered(const detail::legacy_call& call) noexcept try {
  static std::array<std::atomic<std::uint64_t>, 1024> answers{};  // a key, with the answer in its lowest bit
  std::uint64_t key = descriptors_set.load(std::memory_order_relaxed);
  for (const void* part : std::array<const void*, 5>{call.name, call.layer.x, call.layer.w,
                                                     call.layer.convolution, call.activation})
    key = (key + detail::address_of(part)) * 0x9e3779b97f4a7c15;
  std::atomic<std::uint64_t>& answer = answers[key >> 54];
  if (const std::uint64_t known = answer; known >> 1 == key >> 1) return (known & 1) != 0;
  const bool covered = detail::translation(call).uncovered == nullptr;
  answer = key >> 1 << 1 | (covered ? 1U : 0U);
  return covered;
} catch (const std::exception&) {
  return true;  // it is invalid, and gets its report
}

/// The workspace that a query asks for, by its last three arguments.
template <class Out, class Algorithm>
std::size_t asked_bytes(Out /*unused*/, Algorithm /*unused*/, const std::size_t* bytes) {
  return *bytes;
}
template <class Result>
std::size_t asked_bytes(int /*unused*/, const int* count, const Result* results) {
  return *count > 0 ? results->memory : 0;
}
template <class Result>
std::size_t asked_bytes(const Result* /*unused*/, void* /*workspace*/, std::size_t /*unused*/) {
  return 0;  // the search ran in the program's own memory
}

template <auto DropIn, class = decltype(DropIn)>
struct legacy;

template <auto DropIn, class... Parameters>
struct legacy<DropIn, cudnnStatus_t (*)(Parameters...)> {
  static cudnnStatus_t convolution(Parameters... arguments) {
    const may_lock inside;
    count_convolution();
    const detail::legacy_call call = detail::name_arguments(arguments...);
    if (!is_covered(call)) count_beyond(beyond::legacy_call);
    if (detail::ignores_identity(call))
      say_once("identity",
               "the program asks for no activation, but cuDNN applies ReLU with this algorithm; "
               "convguard-exec --verify corrects that");
    return told(DropIn(arguments...));
  }

  template <const auto& Own>
  static cudnnStatus_t query(Parameters... arguments) {
    const may_lock inside;
    static const bool is_guarded = is_turned_on("CONVGUARD_GUARD_QUERIES");
    if (is_guarded) {
      const cudnnStatus_t status = DropIn(arguments...);
      // Programs expect a query to be refused at times.
      return detail::is_refusal(status) ? status : told(status);
    }
    const cudnnStatus_t status = Own(arguments...);
    constexpr std::size_t n = sizeof...(Parameters);
    const std::tuple all(arguments...);
    const bool answered = status == CUDNN_STATUS_SUCCESS;
    note_query(Own.name, status,
               answered ? asked_bytes(std::get<n - 3>(all), std::get<n - 2>(all), std::get<n - 1>(all)) : 0);
    return status;
  }
};

template <const auto& Own, class = typename std::decay_t<decltype(Own)>::type>
struct descriptor_call;

template <const auto& Own, class... Parameters>
struct descriptor_call<Own, cudnnStatus_t(Parameters...)> {
  static cudnnStatus_t set(Parameters... arguments) {
    const cudnnStatus_t status = Own(arguments...);
    descriptors_set.fetch_add(1, std::memory_order_relaxed);
    note_descriptor(Own.name, status);
    return status;
  }
};

}  // namespace convguard::preload
