// Where files disagree about the null stream, the legacy one serves, however the context is made.
#include <memory>
#include <type_traits>

#include <convguard/context.hpp>
#include <convguard/resources.hpp>

// It must take no extra argument, which would show in a pointer to a member.
static_assert(std::is_invocable_v<decltype(&convguard::stream::synchronize), convguard::stream>);
static_assert(std::is_invocable_v<decltype(&convguard::event::record), convguard::event, cudaStream_t>);
static_assert(
    std::is_invocable_v<decltype(&convguard::device_buffer::download<float>), convguard::device_buffer>);

convguard::context made_with_per_thread_stream();
std::unique_ptr<convguard::context> on_heap_with_per_thread_stream();
convguard::context sibling_with_per_thread_stream(const convguard::context& of);

int main() {
  const convguard::context here;
  const convguard::context there = made_with_per_thread_stream();
  const bool right = here.stream() == nullptr && there.sibling(nullptr).stream() == nullptr &&
                     there.stream() == nullptr && sibling_with_per_thread_stream(here).stream() == nullptr &&
                     std::make_unique<convguard::context>()->stream() == nullptr &&
                     on_heap_with_per_thread_stream()->stream() == nullptr;
  return right ? 0 : 1;
}
