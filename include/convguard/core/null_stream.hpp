// What a null stream from the caller means.
//
// It is the legacy default stream, or the thread's own in a file compiled with
// CUDA_API_PER_THREAD_DEFAULT_STREAM. The linker keeps one copy of each inline function and template, so no
// call can tell which kind of file made it. Instead each file notes its kind as the program starts. If they
// disagree the legacy stream serves, since it is ordered with both.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>

namespace convguard::detail {

inline constexpr unsigned legacy_files = 1, per_thread_files = 2;
inline std::atomic<unsigned> kinds_of_files{0};

#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
[[maybe_unused]] static const unsigned kind_of_this_file = kinds_of_files |= per_thread_files;
#elif !defined(CONVGUARD_IMPLEMENTATION) && !defined(CONVGUARD_DETAIL_DROP_INS_APART)
[[maybe_unused]] static const unsigned kind_of_this_file = kinds_of_files |= legacy_files;
#endif

inline bool null_stream_is_per_thread() {
  return kinds_of_files.load(std::memory_order_relaxed) == per_thread_files;
}

/// For each stream that the caller passes. Inside the library null means the legacy stream, as in cuDNN.
inline cudaStream_t callers_stream(cudaStream_t stream) {
  return stream == nullptr && null_stream_is_per_thread() ? cudaStreamPerThread : stream;
}

/// For each stream that goes to the CUDA runtime, which may have been compiled either way.
inline cudaStream_t explicit_stream(cudaStream_t stream) {
  return stream != nullptr ? stream : cudaStreamLegacy;
}

}  // namespace convguard::detail
