// The null stream is the legacy default stream, or in files compiled with CUDA_API_PER_THREAD_DEFAULT_STREAM
// the thread's own. The linker keeps one copy of our code, compiled either way. So a public function that can
// meet the null stream is a short wrapper, compiled for each kind of file, that passes the meaning on. Inside
// the library null always means the legacy stream, as it does to cuDNN.
#pragma once

#include <cuda_runtime_api.h>

namespace convguard::detail {

struct null_stream {
  bool per_thread;

  [[nodiscard]] cudaStream_t resolve(cudaStream_t stream) const {
    return stream == nullptr && per_thread ? cudaStreamPerThread : stream;
  }
};

/// For each stream that goes to the CUDA runtime.
inline cudaStream_t explicit_stream(cudaStream_t stream) {
  return stream != nullptr ? stream : cudaStreamLegacy;
}

}  // namespace convguard::detail

#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define CONVGUARD_DETAIL_NULL_STREAM (::convguard::detail::null_stream{true})
#else
#define CONVGUARD_DETAIL_NULL_STREAM (::convguard::detail::null_stream{false})
#endif

// Marks such a wrapper.
#if defined(_MSC_VER)
#define CONVGUARD_DETAIL_PER_FILE __forceinline
#elif defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define CONVGUARD_DETAIL_PER_FILE __attribute__((abi_tag("per_thread")))
#else
#define CONVGUARD_DETAIL_PER_FILE
#endif
