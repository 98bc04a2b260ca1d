// The legacy calls that come before a convolution: the search for an algorithm, and the size of its
// workspace. Where cuDNN's answer would end the program, they ask for less workspace or none. cuDNN then
// refuses the convolution, and the ladder serves it.
#pragma once

#include <bitset>
#include <cmath>
#include <cstddef>

#include <convguard/detail/compat/legacy_fallback.hpp>

namespace convguard::detail {

/// Whether the program can expect to allocate `bytes` on the current device.
inline bool workspace_fits(cudnnHandle_t handle, std::size_t bytes, const device_memory& now,
                           const std::shared_ptr<allocator>& callers) {
  constexpr std::size_t page = std::size_t{2} << 20;
  if (bytes > now.total) return false;
  if (bytes + page <= now.free) return true;
  // Only a trial tells of the last page, of the program's own pool, or of memory shared with the CPU.
  cudaStream_t stream = stream_of(handle);
  if (is_capturing(stream)) return bytes <= now.free;
  const memory_source source(current_device(), callers ? callers : plain_allocator::instance(), false);
  try {
    source.deallocate(source.allocate(bytes, stream), bytes, stream);
    return true;
  } catch (const call_failure&) {
    return false;
  }
}

/// What a query may ask for in place of `bytes`, which is those unless they are too many. A program may size
/// its workspace first and allocate it after all its tensors. So unless it has set a limit or an allocator,
/// it is asked for only a small share of what is free.
inline std::size_t affordable(cudnnHandle_t handle, std::size_t bytes) {
  constexpr std::size_t share = 32;
  const auto settings = drop_in_options::all().settings();
  const relaxed_capture_scope relaxed;
  const device_memory now = query_memory();
  std::size_t cap = settings->policy.workspace_limit;
  if (cap == unlimited && !settings->allocator)
    cap = (is_integrated(current_device()) ? now.total : now.free) / share;
  const std::size_t capped = std::min(bytes, cap);
  return workspace_fits(handle, capped, now, settings->allocator) ? capped
                                                                  : std::min(capped - 1, now.free / share);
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

/// The size to give for an algorithm that needs `bytes`. If those are too many, the program's `first_choice`
/// is said to need none. Any other is said to need all that is affordable, so that it looks no cheaper than
/// its rivals. A program may allocate by one answer and pass on a later one, so the first answer stands.
CONVGUARD_DETAIL_OPAQUE inline std::size_t size_to_answer(cudnnHandle_t handle,
                                                          const legacy_descriptors& layer, int algorithm,
                                                          std::size_t bytes, bool first_choice) noexcept try {
  known_failures& answers = known_failures::sized();
  if (bytes == 0 || answers.inherited()) return bytes;
  translation read(layer);
  if (read.uncovered != nullptr) return bytes;
  read.math = {};  // programs set it between a search and the query for its choice
  const legacy_call of_any_size{"", handle, layer, {}, nullptr, nullptr, algorithm, 0};
  legacy_call of_this_size = of_any_size;
  of_this_size.workspace_bytes = bytes;
  if (const std::optional<verdict> lowered = answers.find(of_any_size, read))
    return std::min(bytes, lowered->answered_bytes);
  if (answers.find(of_this_size, read)) return bytes;
  verdict answer;
  answer.answered_bytes = affordable(handle, bytes);
  const bool is_lowered = answer.answered_bytes < bytes && ladder_takes(layer, CUDNN_STATUS_SUCCESS);
  if (first_choice) answer.answered_bytes = 0;
  answers.set(is_lowered ? of_any_size : of_this_size, read, answer);
  return is_lowered ? answer.answered_bytes : bytes;
} catch (const std::exception&) {
  return bytes;
}

CONVGUARD_DETAIL_OPAQUE inline bool has_lowered_size(const legacy_descriptors& layer) noexcept try {
  if (known_failures::sized().inherited()) return false;
  translation read(layer);
  read.math = {};
  for (int algorithm = 0; read.uncovered == nullptr && algorithm < 8; ++algorithm) {
    if (known_failures::sized().find({"", nullptr, layer, {}, nullptr, nullptr, algorithm, 0}, read))
      return true;
  }
  return false;
} catch (const std::exception&) {
  return false;
}

/// Notes a query, and returns how many algorithms have been asked about for this layer since the last
/// convolution.
CONVGUARD_DETAIL_OPAQUE inline std::size_t count_query(const legacy_descriptors& layer,
                                                       int algorithm) noexcept try {
  constexpr std::size_t algorithms = 0xff;
  const translation read(layer);
  if (read.uncovered != nullptr) return 0;
  const std::size_t which = problem_hash{}(read.what) & ~algorithms, before = latest_queries;
  const std::size_t asked = ((before & ~algorithms) == which ? before : which) | std::size_t{1}
                                                                                     << (algorithm & 7);
  latest_queries = asked;
  return std::bitset<8>(asked).count();
} catch (const std::exception&) {
  return 0;
}

/// Guards a query of the workspace's size. `own` is the cuDNN function that takes the arguments after it.
template <class Own, class A, class B, class Out, class Algorithm>
cudnnStatus_t guard_size(const char* name, Own own, cudnnHandle_t handle, A a, B b,
                         cudnnConvolutionDescriptor_t convolution, Out out, Algorithm algorithm,
                         std::size_t* bytes) {
  const cudnnStatus_t status = own(handle, a, b, convolution, out, algorithm, bytes);
  const legacy_descriptors layer = name_descriptors(a, b, convolution, out);
  const std::size_t asked = count_query(layer, algorithm);
  if (status == CUDNN_STATUS_SUCCESS)
    return *bytes = size_to_answer(handle, layer, algorithm, *bytes, asked <= 1), status;
  // A program that asks about a third algorithm is choosing among them, and so expects refusals.
  if (bytes == nullptr || (asked >= 3 && is_refusal(status)) || !ladder_takes(layer, status))
    return pass_on(name, status);
  *bytes = 0;
  return CUDNN_STATUS_SUCCESS;
}

/// A program that sized its search's workspace by an answer that we lowered has kept the fast algorithms out
/// of that search. So cuDNN's own first choice, which `rank` gives, comes first if it needs more than
/// `bytes`.
template <class Result, class Rank, class A, class B, class Out>
void promote_best(Rank rank, cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t convolution,
                  Out out, std::size_t bytes, int wanted, int& count, Result* results) {
  Result best{};
  int ranked = 0;
  if (count < 1 || !has_lowered_size(name_descriptors(a, b, convolution, out)) ||
      rank(handle, a, b, convolution, out, 1, &ranked, &best) != CUDNN_STATUS_SUCCESS || ranked < 1 ||
      best.status != CUDNN_STATUS_SUCCESS || best.memory <= bytes)
    return;
  Result* const end =
      std::remove_if(results, results + count, [&](const Result& r) { return r.algo == best.algo; });
  const float time = std::nextafter(results->time, 0.0F);
  count = std::min(wanted, static_cast<int>(end - results) + 1);
  std::copy_backward(results, results + count - 1, results + count);
  *results = best;
  results->time = time;
  results->memory = 0;
}

/// Amends the answer of a search, which is `status`, `*count` and `results`. A search that `has_workspace`
/// ran in memory that the program holds already.
template <class Result>
cudnnStatus_t amend_search(const char* name, cudnnHandle_t handle, const legacy_descriptors& layer,
                           cudnnStatus_t status, int wanted, int* count, Result* results,
                           bool has_workspace) {
  if (wanted < 1 || count == nullptr || results == nullptr) return pass_on(name, status);
  if (status == CUDNN_STATUS_SUCCESS && *count > 0 && results->status == CUDNN_STATUS_SUCCESS) {
    for (Result* r = results; !has_workspace && r != results + *count; ++r) {
      if (r->status == CUDNN_STATUS_SUCCESS)
        r->memory = size_to_answer(handle, layer, r->algo, r->memory, r == results);
    }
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
