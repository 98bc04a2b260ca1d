// Where plans are timed: tensors like the caller's in all but their addresses, a workspace and two events.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <convguard/detail/execution/stream_state.hpp>
#include <convguard/detail/gpu/resources.hpp>
#include <convguard/detail/verify/verification.hpp>

namespace convguard::detail {

/// Its memory counts against the cap, leaves the headroom free, and goes back to the device with it.
class timing_buffers {
 public:
  explicit timing_buffers(stream_state& on)
      : on_(on),
        tensors_(on.shared->budget, on.stream, std::nullopt),
        extra_(on.shared->budget, on.stream, std::nullopt) {}
  timing_buffers(const timing_buffers&) = delete;
  timing_buffers& operator=(const timing_buffers&) = delete;

  ~timing_buffers() {
    tensors_.release();
    extra_.release();
    static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(explicit_stream(on_.stream))));
    if (!on_.shared->budget.source().retains()) on_.shared->budget.source().trim();
  }

  /// Makes the tensors, or says why not. Throws `call_failure`.
  std::optional<shortage> lay_out(const problem& canonical_problem) {
    std::array<std::size_t, all_roles.size()> offsets{};
    std::size_t bytes = 0;
    for (const role r : all_roles) {
      const tensor_desc* t = find_tensor(canonical_problem, r);
      if (t == nullptr) continue;
      offsets[index(r)] = bytes + t->alignment % full_alignment;
      bytes = round_to_block(offsets[index(r)] + t->span_bytes());
    }
    if (std::optional<shortage> refused = tensors_.grow(bytes, headroom::keep)) return refused;
    char* const base = static_cast<char*>(tensors_.data());
    for (const role r : all_roles) {
      if (find_tensor(canonical_problem, r) != nullptr) at_[index(r)] = base + offsets[index(r)];
    }
    if (canonical_problem.residual_is_output)
      at_[index(role::residual)] = at_[index(output_role(canonical_problem.direction))];
    bytes_ = bytes;
    fill();
    for (event_owner& event : events_) event = make_event();
    return std::nullopt;
  }

  /// The stream's own workspace serves where it can, and never grows for a plan that may lose. A lent one
  /// always can, since it sets the limit.
  std::optional<shortage> make_room_for(const plan& p) {
    if (p.workspace_bytes() <= on_.memory.size()) return std::nullopt;
    return extra_.grow(p.workspace_bytes(), headroom::keep);
  }

  /// Milliseconds for each of `launches` in a row, after `make_room_for`. Throws `call_failure`.
  double time(plan& p, int launches) {
    void* const memory = p.workspace_bytes() <= on_.memory.size() ? on_.memory.data() : extra_.data();
    in_launch_ = false;
    CONVGUARD_DETAIL_CUDA(cudaEventRecord(events_[0].get(), explicit_stream(on_.stream))).check();
    in_launch_ = true;
    for (int i = 0; i < launches; ++i) p.launch(on_.handle.get(), on_.stream, at_, memory);
    in_launch_ = false;
    CONVGUARD_DETAIL_CUDA(cudaEventRecord(events_[1].get(), explicit_stream(on_.stream))).check();
    CONVGUARD_DETAIL_CUDA(cudaEventSynchronize(events_[1].get())).check();
    float milliseconds = 0;
    CONVGUARD_DETAIL_CUDA(cudaEventElapsedTime(&milliseconds, events_[0].get(), events_[1].get())).check();
    return static_cast<double>(milliseconds) / launches;
  }

  /// Runs `p` on fresh noise, after `make_room_for`, and describes an element of its output that is wrong.
  /// Throws `call_failure`.
  std::optional<std::string> find_fault(plan& p, const problem& canonical_problem) {
    in_launch_ = false;
    fill();
    // All tensors hold one repeating pattern, so a single stretch of it on the CPU stands for them all.
    std::size_t longest = 0;
    for (const role r : all_roles) {
      if (const tensor_desc* t = find_tensor(canonical_problem, r))
        longest = std::max(longest, t->span_bytes());
    }
    std::vector<char> pattern(seed_bytes + longest), result(canonical_problem.output().span_bytes());
    download(pattern.data(), tensors_.data(), std::min(bytes_, seed_bytes));
    for (std::size_t done = seed_bytes; done < pattern.size(); done *= 2)
      std::copy_n(pattern.data(), std::min(done, pattern.size() - done), pattern.data() + done);
    addresses before{};
    for (const role r : all_roles) {
      if (at_[index(r)] != nullptr)
        before[index(r)] =
            pattern.data() + (address_of(at_[index(r)]) - address_of(tensors_.data())) % seed_bytes;
    }
    time(p, 1);
    download(result.data(), at_[index(output_role(canonical_problem.direction))], result.size());
    return find_mismatch(canonical_problem, before, result.data(), arithmetic_of(p));
  }

  /// Whether it was the plan that made `time` throw, as opposed to the clock.
  [[nodiscard]] bool plan_failed() const { return in_launch_; }

 private:
  static constexpr std::size_t seed_bytes = std::size_t{1} << 16;

  void download(void* to, const void* from, std::size_t bytes) const {
    cudaStream_t stream = explicit_stream(on_.stream);
    CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream)).check();
    CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(stream)).check();
  }

  /// With noise, since a card that multiplies zeros draws less power and clocks higher than it will in use.
  /// Every 16 bits begin with a sign and 01110, which makes small, normal numbers in every floating-point
  /// type.
  void fill() {
    char* const base = static_cast<char*>(tensors_.data());
    const std::size_t bytes = bytes_;
    const std::size_t first = std::min(bytes, seed_bytes);
    noise_.resize((first + 1) / 2);
    std::uint32_t state = 1;
    for (std::uint16_t& bits : noise_) {
      state = state * 1664525 + 1013904223;
      bits = static_cast<std::uint16_t>((state >> 16 & 0x83ff) | 0x3800);
    }
    cudaStream_t stream = explicit_stream(on_.stream);
    CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(base, noise_.data(), first, cudaMemcpyHostToDevice, stream))
        .check();
    for (std::size_t done = first; done < bytes; done *= 2) {
      const std::size_t count = std::min(done, bytes - done);
      CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(base + done, base, count, cudaMemcpyDeviceToDevice, stream))
          .check();
    }
  }

  stream_state& on_;
  workspace tensors_;
  workspace extra_;
  std::vector<std::uint16_t> noise_;
  std::size_t bytes_ = 0;
  addresses at_{};
  std::array<event_owner, 2> events_;
  bool in_launch_ = false;
};

}  // namespace convguard::detail
