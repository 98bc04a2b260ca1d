// A cuDNN handle on one stream, with its workspace and the plans that it has made.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <convguard/core/borrow.hpp>
#include <convguard/core/choice.hpp>
#include <convguard/core/null_stream.hpp>
#include <convguard/core/shape.hpp>
#include <convguard/options.hpp>

namespace convguard {

class context;

namespace detail {
struct context_state;
/// A copy, which keeps the state alive if a callback destroys the context.
std::shared_ptr<context_state> state_of(const context& gpu);
}  // namespace detail

/// Everything that convolutions on one stream need. It serves one thread at a time, and refuses a second;
/// other threads and streams each take a `sibling`. Every call leaves the current device, a lent handle's
/// stream and CUDA's last error as it found them. Any call on a context that was moved from throws
/// `usage_error`.
class context {
 public:
  /// Checks the installation and creates the handle, with retries. Throws `environment_error`,
  /// `handle_error`, `memory_error` or `usage_error`, and then holds nothing.
  explicit context(const options& settings = {});

  context(context&&) noexcept = default;
  context& operator=(context&&) noexcept = default;

  /// A context for another stream of the same device. It has its own handle and workspace, and shares the
  /// options, the memory cap and what was learned about each problem. Any thread may ask for one at any time.
  /// Throws what the constructor does.
  [[nodiscard]] context sibling(const host_resources& host) const;
  /// The same, lending only a stream. Throws the same.
  [[nodiscard]] context sibling(cudaStream_t stream) const {
    return sibling({stream, nullptr, std::nullopt});
  }

  /// CUDA's number for its device.
  [[nodiscard]] int device() const;
  /// The stream on which it queues its work now.
  [[nodiscard]] cudaStream_t stream() const;
  /// For your other cuDNN calls. If the context made the handle, do not change its stream. It is null if
  /// cuDNN did not start, under `policy.finish_without_cudnn`.
  [[nodiscard]] cudnnHandle_t handle() const;
  /// What it has done so far.
  [[nodiscard]] convguard::counters counters() const;
  /// The sums over this context and its siblings, those that are gone too. Any thread and any callback may
  /// ask.
  [[nodiscard]] convguard::counters total_counters() const;
  /// The device memory of this context and its siblings. Any thread and any callback may ask.
  [[nodiscard]] memory_usage memory() const;

  /// The plan that `p` would get if memory sufficed. It allocates nothing on the device and launches nothing.
  /// Throws `invalid_problem`, or `selection_error` or `environment_error` if cuDNN is at fault.
  [[nodiscard]] plan_info plan(const problem& p) const;

  /// The workspace that serves all of `problems` at full speed, with their own beta and with 0 and 1, without
  /// allocating it. Of `how`, the numerical policy counts. Throws what `plan` does.
  [[nodiscard]] std::size_t largest_workspace(const std::vector<problem>& problems,
                                              const call_options& how) const;
  /// The same under the context's own policy. Throws the same.
  [[nodiscard]] std::size_t largest_workspace(const std::vector<problem>& problems) const;

  /// The same for every batch size from `first` to `last`: a larger batch does not always need more. Throws
  /// the same.
  [[nodiscard]] std::size_t largest_workspace(const problem& p, std::int64_t first, std::int64_t last) const;

  /// Waits for the stream. Throws `execution_error` if work on it has failed, and `usage_error` during a
  /// capture.
  void synchronize() const;

  /// Waits for the stream, gives the workspace back to the device, and returns how much went. Graphs that are
  /// alive keep theirs. Throws what `synchronize` does.
  std::size_t trim();

 private:
  friend std::shared_ptr<detail::context_state> detail::state_of(const context& gpu);

  explicit context(std::shared_ptr<detail::context_state> opened) : state_(std::move(opened)) {}

  std::shared_ptr<detail::context_state> state_;
};

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/context.hpp>
#endif
#endif
