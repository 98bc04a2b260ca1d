// The legacy calls that come before a convolution: the search for an algorithm, and the size of its
// workspace. Where cuDNN's answer would end the program, they answer that no workspace is needed. cuDNN then
// refuses the convolution, and the ladder serves it.
#pragma once

#include <bitset>
#include <cstddef>

#include <convguard/detail/compat/legacy_fallback.hpp>

namespace convguard::detail {

/// Whether the program can expect to get `bytes` on the current device. If there is no telling, it can.
CONVGUARD_DETAIL_OPAQUE inline bool workspace_fits(cudnnHandle_t handle, std::size_t bytes) noexcept try {
  constexpr std::size_t page = std::size_t{2} << 20;
  if (bytes == 0) return true;
  const relaxed_capture_scope relaxed;
  const device_memory now = query_memory();
  if (bytes > now.total) return false;
  if (bytes + page <= now.free) return true;
  // Only a trial tells of the last page, of the program's own pool, or of a GPU that shares the machine's
  // memory.
  cudaStream_t stream = stream_of(handle);
  if (is_capturing(stream)) return bytes <= now.free;
  const std::shared_ptr<allocator> callers = drop_in_options::all().wishes().allocator;
  const memory_source source(current_device(), callers ? callers : plain_allocator::instance(), false);
  try {
    source.deallocate(source.allocate(bytes, stream), bytes, stream);
    return true;
  } catch (const call_failure&) {
    return false;
  }
} catch (const std::exception&) {
  return true;
}

/// The math type of a convolution that the ladder can take over after cuDNN has answered `status`.
CONVGUARD_DETAIL_OPAQUE inline std::optional<cudnnMathType_t> ladder_takes(const legacy_descriptors& layer,
                                                                           cudnnStatus_t status) noexcept
    try {
  const bool blames_installation = status > 0 && status < CUDNN_STATUS_BAD_PARAM;
  if (is_bad_param(status) || blames_installation || known_failures::all().inherited()) return std::nullopt;
  const translation read(layer);
  if (read.uncovered != nullptr) return std::nullopt;
  validate(read.what);
  const relaxed_capture_scope relaxed;
  return check_device().sticky == cudaSuccess ? std::optional(read.math) : std::nullopt;
} catch (const std::exception&) {
  return std::nullopt;
}

/// Leaves the report for a query whose failure stands.
CONVGUARD_DETAIL_OPAQUE inline cudnnStatus_t pass_on(const char* name, cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return status;
  return without_exceptions([&]() -> cudnnStatus_t { raise_for_caller(unread_failure(status, name), {}); },
                            [&](report& r) { return r.label = name, status; });
}

/// Whether to say that an algorithm needs no workspace. `bytes` is what it does need. A
/// program may allocate by one answer and pass on a later one, so the first stands, whatever is free by then.
CONVGUARD_DETAIL_OPAQUE inline bool goes_without_workspace(cudnnHandle_t handle,
                                                           const legacy_descriptors& layer, int algorithm,
                                                           std::size_t bytes) noexcept try {
  known_failures& answers = known_failures::sized();
  if (bytes == 0 || answers.inherited()) return false;
  translation read(layer);
  if (read.uncovered != nullptr) return false;
  read.math = {};  // programs set it between a search and the query for its choice
  const legacy_call of_any_size{"", handle, layer, {}, nullptr, nullptr, algorithm, 0};
  legacy_call of_this_size = of_any_size;
  of_this_size.workspace_bytes = bytes;
  if (answers.find(of_any_size, read)) return true;
  if (answers.find(of_this_size, read)) return false;
  const bool goes_without = !workspace_fits(handle, bytes) && ladder_takes(layer, CUDNN_STATUS_SUCCESS);
  answers.set(goes_without ? of_any_size : of_this_size, read, verdict{});
  return goes_without;
} catch (const std::exception&) {
  return false;
}

/// Notes a query. A program that asks about a third algorithm for one layer, with no convolution in between,
/// is choosing among them, and so expects refusals.
CONVGUARD_DETAIL_OPAQUE inline bool is_probing(const legacy_descriptors& layer, int algorithm) noexcept try {
  constexpr std::size_t algorithms = 0xff;
  const translation read(layer);
  if (read.uncovered != nullptr) return false;
  const std::size_t which = problem_hash{}(read.what) & ~algorithms, before = latest_queries;
  const std::size_t asked = ((before & ~algorithms) == which ? before : which) | std::size_t{1}
                                                                                     << (algorithm & 7);
  latest_queries = asked;
  return std::bitset<8>(asked).count() >= 3;
} catch (const std::exception&) {
  return false;
}

/// `status` and `*bytes` are cuDNN's answer.
inline cudnnStatus_t guard_size(const char* name, cudnnHandle_t handle, const legacy_descriptors& layer,
                                int algorithm, cudnnStatus_t status, std::size_t* bytes) {
  const bool expects_refusal = is_probing(layer, algorithm) && is_refusal(status);
  const bool goes_without = status == CUDNN_STATUS_SUCCESS
                                ? goes_without_workspace(handle, layer, algorithm, *bytes)
                                : bytes != nullptr && !expects_refusal && ladder_takes(layer, status);
  if (!goes_without) return pass_on(name, status);
  *bytes = 0;
  return CUDNN_STATUS_SUCCESS;
}

/// `status`, `*count` and `results` are cuDNN's answer. Only the first result is ever changed, since programs
/// take that one. The search that `has_workspace` ran in memory that the program holds already.
template <class Result>
cudnnStatus_t guard_search(const char* name, cudnnHandle_t handle, const legacy_descriptors& layer,
                           cudnnStatus_t status, int wanted, int* count, Result* results,
                           bool has_workspace) {
  if (wanted < 1 || count == nullptr || results == nullptr) return pass_on(name, status);
  if (status == CUDNN_STATUS_SUCCESS && *count > 0 && results->status == CUDNN_STATUS_SUCCESS) {
    if (!has_workspace && goes_without_workspace(handle, layer, results->algo, results->memory))
      results->memory = 0;
    return status;
  }
  const std::optional<cudnnMathType_t> math = ladder_takes(layer, status);
  if (!math) return pass_on(name, status);
  *count = 1;
  *results = {};
  // The plainest algorithm that is deterministic.
  results->algo = static_cast<decltype(results->algo)>(layer.way == direction::forward ? 0 : 1);
  results->determinism = CUDNN_DETERMINISTIC;
  results->mathType = *math;
  return CUDNN_STATUS_SUCCESS;
}

/// `way` is a convguardDirection_t.
CONVGUARD_DETAIL_OPAQUE inline cudnnStatus_t prepare_legacy(cudnnHandle_t handle, int way,
                                                            legacy_descriptors layer, int algorithm,
                                                            cudnnTensorDescriptor_t bias,
                                                            cudnnActivationDescriptor_t activation) {
  constexpr const char* name = "convguardPrepareConvolution";
  const bool fused = bias != nullptr || activation != nullptr;
  if (way < CONVGUARD_FORWARD || way > (fused ? CONVGUARD_FORWARD : CONVGUARD_BACKWARD_FILTER))
    return pass_on(name, CUDNN_STATUS_BAD_PARAM);
  layer.way = static_cast<direction>(way);
  legacy_call call{name, handle,  layer, {},      nullptr, nullptr,   algorithm,
                   0,    nullptr, fused, layer.y, bias,    activation};
  call.has_scales = false;
  return legacy_fallback(call).prepare();
}

}  // namespace convguard::detail
