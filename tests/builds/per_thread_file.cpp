// The one file of `mixed_streams` that is compiled with a per-thread default stream.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <convguard/context.hpp>

convguard::context made_with_per_thread_stream() { return convguard::context(); }
convguard::context sibling_with_per_thread_stream(const convguard::context& of) {
  return of.sibling(nullptr);
}
