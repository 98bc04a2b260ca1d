#include "ending.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include <convguard/detail/compat/refused_descriptor.hpp>
#include <convguard/detail/report/failure.hpp>

#include "driver.hpp"
#include "libraries.hpp"
#include "outcome.hpp"
#include "report_sink.hpp"
#include "tally.hpp"

namespace convguard::preload {
namespace {

/// Something that the program did, which counts until its next convolution.
template <class Value>
class since_last_convolution {
 public:
  void set(Value value) {
    convolutions_ = convolutions_seen.load();
    value_ = value;
  }
  [[nodiscard]] Value get() const { return convolutions_ == convolutions_seen ? value_.load() : Value{}; }

 private:
  std::atomic<std::uint64_t> convolutions_{0};
  std::atomic<Value> value_{};
};

std::atomic<pid_t> user_of_cudnn{0};  // a child of vfork shares our memory
std::atomic<bool> has_exit_handler{false}, has_closing_line{false};
since_last_convolution<const char*> failed_query, refused_call;
since_last_convolution<const detail::refused_argument*> refused_argument;
since_last_convolution<std::size_t> queries, largest_workspace;

/// The allocation itself is not seen. Either the runtime still has its failure, or it would fail now.
bool could_not_allocate(std::size_t bytes) noexcept try {
  void* const runtime = loaded_module("libcudart");
  void* const peek =
      runtime != nullptr ? deviceless::unreplaced_symbol(runtime, "cudaPeekAtLastError") : nullptr;
  if (peek != nullptr && reinterpret_cast<int (*)()>(peek)() == cudaErrorMemoryAllocation) return true;
  std::size_t free = 0, total = 0;
  return DRIVER(cuMemGetInfo_v2)(&free, &total) == cudaSuccess && free < bytes;
} catch (const std::bad_alloc&) {
  return false;
}

__attribute__((noinline)) void name_guard_queries(ending how) {
  constexpr std::size_t mib = std::size_t{1} << 20;
  const std::size_t bytes = largest_workspace.get();
  fixed_line line;
  if (const char* const query = failed_query.get()) {
    line.add("the program ends after %s failed", query);
  } else if (bytes > 0 && (how == ending::abort || (how == ending::exit && could_not_allocate(bytes)))) {
    line.add("the program ends without having used the workspace of %zu MiB that cuDNN asked for",
             (bytes - 1) / mib + 1);
  } else {
    return;
  }
  line.add("; if that is why, convguard-exec --guard-queries lets it go on");
  line.say_at_end();
}

__attribute__((noinline)) void explain_refusal() {
  const char* const call = refused_call.get();
  const detail::refused_argument* const argument = refused_argument.get();
  if (call == nullptr || argument == nullptr) return;
  fixed_line line;
  line.add("the program ends after %s refused %s; to fix: %s", call, argument->name, argument->remedy);
  line.say_at_end();
}

}  // namespace

void note_cudnn_in_use() noexcept {
  if (user_of_cudnn != 0) return;
  has_closing_line = is_under_exec() && !is_turned_on("CONVGUARD_QUIET");
  user_of_cudnn = getpid();
  if (has_exit_handler.exchange(true)) return;
  on_exit([](int status, void* /*unused*/) { conclude(ending::exit, status); }, nullptr);
  std::at_quick_exit([] { conclude(ending::immediate_exit); });
}

bool cudnn_is_in_use() noexcept { return user_of_cudnn != 0; }

void note_query(const char* call, cudnnStatus_t status, std::size_t bytes) noexcept {
  queries.set(queries.get() + 1);
  // The guarded queries pass a bad parameter on as well.
  failed_query.set(status != CUDNN_STATUS_SUCCESS && !detail::is_bad_param(status) ? call : nullptr);
  if (status == CUDNN_STATUS_SUCCESS) largest_workspace.set(std::max(bytes, largest_workspace.get()));
}

void note_descriptor(const char* call, cudnnStatus_t status, const char* reason) noexcept {
  if (status == CUDNN_STATUS_SUCCESS) {
    // The program has found a value that does.
    if (refused_call.get() == call) refused_call.set(nullptr);
    return;
  }
  const saved_last_error own;
  note_cudnn_in_use();
  refused_argument.set(detail::find_refused_argument(call, status, reason != nullptr ? reason : own.text()));
  refused_call.set(call);
}

void forget_parent() noexcept {
  user_of_cudnn = 0;
  reset_tally();
  failed_query.set(nullptr);
  refused_call.set(nullptr);
  queries.set(0);
  largest_workspace.set(0);
}

void conclude(ending how, int status) noexcept {
  if (pid_t self = getpid(); !user_of_cudnn.compare_exchange_strong(self, -1)) return;
  explain_refusal();
  // One that ends well after several queries has merely made a survey.
  if (status != 0 || queries.get() <= 1) name_guard_queries(how);
  if (has_closing_line) say_closing_line();
}

}  // namespace convguard::preload
