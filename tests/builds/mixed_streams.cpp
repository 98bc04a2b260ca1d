// The file that makes a context decides what the null stream means, whatever the other files say.
#include <type_traits>

#include <convguard/context.hpp>
#include <convguard/resources.hpp>

// It must take no extra argument, which would show in a pointer to a member.
static_assert(std::is_invocable_v<decltype(&convguard::stream::synchronize), convguard::stream>);
static_assert(std::is_invocable_v<decltype(&convguard::event::record), convguard::event, cudaStream_t>);
static_assert(
    std::is_invocable_v<decltype(&convguard::device_buffer::download<float>), convguard::device_buffer>);

convguard::context made_with_per_thread_stream();
convguard::context sibling_with_per_thread_stream(const convguard::context& of);

int main() {
  const convguard::context here;
  const convguard::context there = made_with_per_thread_stream();
  const bool right = here.stream() == nullptr && there.sibling(nullptr).stream() == nullptr &&
                     there.stream() == cudaStreamPerThread &&
                     sibling_with_per_thread_stream(here).stream() == cudaStreamPerThread;
  return right ? 0 : 1;
}
