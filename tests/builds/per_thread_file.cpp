// The one file of `mixed_streams` that is compiled with a per-thread default stream.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <memory>

#include <convguard/context.hpp>

std::unique_ptr<convguard::context> on_heap_with_per_thread_stream() {
  return std::make_unique<convguard::context>();
}
convguard::context made_with_per_thread_stream() { return convguard::context(); }
convguard::context sibling_with_per_thread_stream(const convguard::context& of) {
  return of.sibling(nullptr);
}
