// Choosing a legacy algorithm within a workspace limit, as cuDNN did until version 8.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>

#include <convguard/compat.h>
#include <convguard/detail/compat/legacy_fallback.hpp>

namespace convguard::detail {

inline std::size_t limit_for(convguardPreference_t preference, std::size_t given) {
  if (preference == CONVGUARD_NO_WORKSPACE) return 0;
  if (preference == CONVGUARD_PREFER_FASTEST) return unlimited;
  if (preference != CONVGUARD_SPECIFY_WORKSPACE_LIMIT) {
    invalid({"the preference is ", static_cast<int>(preference)}, {"use a value of convguardPreference_t"});
  }
  return given;
}

/// Reports that nothing fits. `least` is the smallest workspace of any algorithm, or `unlimited` if there is
/// none.
inline report no_algorithm(const translation& read, std::size_t least, std::size_t limit) {
  report r;
  if (read.uncovered == nullptr) r.problem = read.what;
  r.kind = error_kind::selection;
  r.cause = cause::unsupported_problem;
  r.message = "cuDNN has no legacy algorithm for this convolution";
  r.remedy = "pass any algorithm to convguard's drop-in call, which falls back if that algorithm fails";
  if (least != unlimited) {
    r.kind = error_kind::memory;
    r.cause = cause::out_of_memory;
    r.message = concat({"every algorithm needs at least ", format_bytes(least),
                        ", but the workspace limit is ", format_bytes(limit)});
    r.remedy = concat({"raise the limit to ", least, " bytes, or ", r.remedy});
    r.memory.needed_bytes = least;
    r.memory.workspace_limit = limit;
  }
  return r;
}

/// `rank` is cuDNN's heuristic, whose name is `heuristic`, and `measure` is its workspace query.
template <class Result, class Rank, class Measure, class A, class B, class Out, class Algorithm>
cudnnStatus_t select_algorithm(const char* heuristic, Rank rank, Measure measure, cudnnHandle_t handle, A a,
                               B b, cudnnConvolutionDescriptor_t convolution, Out out,
                               convguardPreference_t preference, std::size_t given_limit, Algorithm* chosen) {
  cudnnStatus_t ranked = CUDNN_STATUS_SUCCESS;
  std::optional<translation> translated;
  const auto select = [&] {
    require_handle(handle);  // the heuristic would crash
    if (chosen == nullptr)
      invalid({"algo is a null pointer"}, {"pass the address of a variable to receive the algorithm"});
    const std::size_t limit = limit_for(preference, given_limit);
    const translation& read = translated.emplace(name_descriptors(a, b, convolution, out));
    if (read.uncovered == nullptr) validate(read.what);

    std::array<Result, 32> results{};  // room for each algorithm under each math type
    int count = 0;
    ranked = rank(handle, a, b, convolution, out, static_cast<int>(results.size()), &count, results.data());
    if (ranked != CUDNN_STATUS_SUCCESS) raise_for_caller(cudnn_failure(ranked, heuristic), {});
    // The ranking and its sizes cover other math types too, but the algorithm will run under the caller's.
    std::size_t least = unlimited;
    for (const bool same_math : {true, false}) {
      for (const Result* r = results.data(); r != results.data() + count; ++r) {
        std::size_t bytes = 0;
        if (r->status != CUDNN_STATUS_SUCCESS || (r->mathType == read.math) != same_math) continue;
        if (measure(handle, a, b, convolution, out, r->algo, &bytes) != CUDNN_STATUS_SUCCESS) continue;
        least = std::min(least, bytes);
        if (bytes > limit) continue;
        *chosen = r->algo;
        return CUDNN_STATUS_SUCCESS;
      }
    }
    fail(no_algorithm(read, least, limit));
  };
  const auto judge = [&](report& r) {
    r.label = heuristic;
    if (ranked != CUDNN_STATUS_SUCCESS) return ranked;
    return r.cause == cause::invalid_problem ? CUDNN_STATUS_BAD_PARAM : CUDNN_STATUS_NOT_SUPPORTED;
  };
  return without_exceptions(select, judge, &translated);
}

}  // namespace convguard::detail
