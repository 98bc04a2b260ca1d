// Asking whether a stream is being captured into a graph.
#pragma once

#include <convguard/core/null_stream.hpp>
#include <convguard/detail/gpu/cuda_status.hpp>

namespace convguard::detail {

struct capture {
  enum class state {
    none,
    active,
    /// The capture has been invalidated; or this is the legacy stream, whose use would invalidate another's.
    unusable,
  };
  state now = state::none;
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;

  explicit operator bool() const { return now != state::none; }
};

inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  for (int tries = 1;; ++tries) {
    const cuda_result asked = CONVGUARD_DETAIL_CUDA(cudaStreamIsCapturing(explicit_stream(stream), &status));
    // The legacy stream answers so while a stream that synchronises with it captures.
    if (asked.error() == cudaErrorStreamCaptureImplicit) return true;
    if (!asked.should_retry(tries)) return status != cudaStreamCaptureStatusNone;
  }
}

/// The legacy stream cannot be captured.
inline bool can_capture(cudaStream_t stream) { return explicit_stream(stream) != cudaStreamLegacy; }

inline capture capture_of(cudaStream_t stream) {
  if (!is_capturing(stream)) return {};
  capture found{capture::state::unusable};
  if (!can_capture(stream)) return found;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  CONVGUARD_DETAIL_RETRIED(cudaStreamGetCaptureInfo(stream, &status, &found.id, &found.graph));
  if (status == cudaStreamCaptureStatusActive) found.now = capture::state::active;
  return found;
}

}  // namespace convguard::detail
