// The legacy calls that come before a convolution: the search for an algorithm, and the size of its
// workspace. Where cuDNN's answer would end the program, they answer that no workspace is needed. cuDNN then
// refuses the convolution, and the ladder serves it.
#pragma once

#include <bitset>
#include <cstddef>

#include <convguard/detail/compat/legacy_fallback.hpp>

namespace convguard::detail {

/// Whether the program can expect to allocate `bytes` on the current device. True if that is unknown.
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
  const std::shared_ptr<allocator> callers = drop_in_options::all().given().allocator;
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

/// The convolution's math type, if the ladder can take it over after cuDNN has answered `status`.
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

/// Returns cuDNN's status, and leaves a report if that is a failure.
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

/// Guards a query of the workspace's size. `own` is the cuDNN function that takes the arguments after it.
template <class Own, class A, class B, class Out, class Algorithm>
cudnnStatus_t guard_size(const char* name, Own own, cudnnHandle_t handle, A a, B b,
                         cudnnConvolutionDescriptor_t convolution, Out out, Algorithm algorithm,
                         std::size_t* bytes) {
  const cudnnStatus_t status = own(handle, a, b, convolution, out, algorithm, bytes);
  const legacy_descriptors layer = name_descriptors(a, b, convolution, out);
  const bool expects_refusal = is_probing(layer, algorithm) && is_refusal(status);
  const bool goes_without = status == CUDNN_STATUS_SUCCESS
                                ? goes_without_workspace(handle, layer, algorithm, *bytes)
                                : bytes != nullptr && !expects_refusal && ladder_takes(layer, status);
  if (!goes_without) return pass_on(name, status);
  *bytes = 0;
  return CUDNN_STATUS_SUCCESS;
}

/// Amends the answer of a search, which is `status`, `*count` and `results`. Only the first result is ever
/// changed, since programs take that one. A search that `has_workspace` ran in memory that the program holds
/// already.
template <class Result>
cudnnStatus_t amend_search(const char* name, cudnnHandle_t handle, const legacy_descriptors& layer,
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

/// Guards a ranking or a timed search. `own` is the cuDNN function that takes the arguments after it.
template <class Own, class A, class B, class Out, class Result>
cudnnStatus_t guard_search(const char* name, Own own, cudnnHandle_t handle, A a, B b,
                           cudnnConvolutionDescriptor_t convolution, Out out, int wanted, int* count,
                           Result* results) {
  const cudnnStatus_t status = own(handle, a, b, convolution, out, wanted, count, results);
  return amend_search(name, handle, name_descriptors(a, b, convolution, out), status, wanted, count, results,
                      false);
}

}  // namespace convguard::detail
