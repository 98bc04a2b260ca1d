// Tensors like the caller's in all but their addresses and contents, on which a plan can be timed or checked
// without touching the caller's.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <convguard/detail/execution/context_state.hpp>
#include <convguard/detail/verify/verification.hpp>

namespace convguard::detail {

/// Their memory counts against the cap, leaves the headroom free, and goes back to the device with them.
class scratch_tensors {
 public:
  /// `stream` must be the handle's. Plans run in `at_hand` where that is large enough.
  scratch_tensors(const context_state& context, cudaStream_t stream, const problem& valid,
                  memory_span at_hand)
      : context_(context),
        stream_(stream),
        p_(canonical(valid)),
        at_hand_(at_hand),
        tensors_(context.shared->budget, stream),
        extra_(context.shared->budget, stream) {}
  scratch_tensors(const scratch_tensors&) = delete;
  scratch_tensors& operator=(const scratch_tensors&) = delete;
  ~scratch_tensors() {
    tensors_.release();
    extra_.release();
    static_cast<void>(CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(explicit_stream(stream_))));
    const memory_source& source = context_.shared->budget->source();
    if (!source.retains()) source.trim();
  }

  /// Makes the tensors, or says why not. Throws `call_failure`.
  CONVGUARD_COLD std::optional<shortage> lay_out() {
    std::array<std::size_t, all_roles.size()> offsets{};
    for (const role r : all_roles) {
      const tensor_desc* t = find_tensor(p_, r);
      if (t == nullptr) continue;
      offsets[index(r)] = bytes_ + t->alignment % full_alignment;
      bytes_ = round_to_block(offsets[index(r)] + t->span_bytes());
    }
    if (std::optional<shortage> refused = tensors_.grow(bytes_, headroom::keep)) return refused;
    for (const role r : all_roles) {
      if (find_tensor(p_, r) != nullptr)
        at_[index(r)] = static_cast<char*>(tensors_.span().data) + offsets[index(r)];
    }
    for (const role r : residual_roles) {
      if (is_in_place(p_, r)) at_[index(r)] = at_[index(output_role(p_.direction))];
    }
    fill();
    return std::nullopt;
  }

  std::optional<shortage> make_room_for(const plan& p) {
    return p.workspace_bytes() <= at_hand_.bytes ? std::nullopt
                                                 : extra_.grow(p.workspace_bytes(), headroom::keep);
  }

  /// These come after `make_room_for`.
  std::optional<launch_error> bind(launcher& runs) { return runs.bind(at_, memory_for(runs)); }
  std::optional<launch_error> launch(launcher& runs) {
    std::optional<launch_error> failed = runs.launch(context_.handle, stream_, at_, memory_for(runs));
    if (failed) failed->touched_output = false;
    return failed;
  }

  /// Launches on fresh noise, and compares the result with the reference. Throws `call_failure`.
  CONVGUARD_COLD std::optional<launch_error> verify(const std::shared_ptr<plan>& checked) {
    fill();
    // All tensors hold one repeating pattern, so a single stretch of it on the CPU stands for them all.
    std::size_t longest = 0;
    for (const role r : all_roles) {
      if (const tensor_desc* t = find_tensor(p_, r)) longest = std::max(longest, t->span_bytes());
    }
    std::vector<char> pattern(seed_bytes + longest), result(p_.output().span_bytes());
    const void* const base = tensors_.span().data;
    download(pattern.data(), base, std::min(bytes_, seed_bytes));
    for (std::size_t done = seed_bytes; done < pattern.size(); done *= 2)
      std::copy_n(pattern.data(), std::min(done, pattern.size() - done), pattern.data() + done);
    addresses before{};
    for (const role r : all_roles) {
      if (at_[index(r)] != nullptr)
        before[index(r)] = pattern.data() + (address_of(at_[index(r)]) - address_of(base)) % seed_bytes;
    }
    launcher runs(checked);
    if (std::optional<launch_error> failed = launch(runs)) return failed;
    download(result.data(), at_[index(output_role(p_.direction))], result.size());
    const worst_element worst =
        compare_with_reference(p_, before, result.data(), arithmetic_of(*checked), usual_products);
    was_conclusive = worst.conclusive;
    return wrong_result(worst.mismatch, false);
  }

  bool was_conclusive = false;  ///< The last `verify` could have shown a fault.

 private:
  static constexpr std::size_t seed_bytes = std::size_t{1} << 16;

  [[nodiscard]] void* memory_for(const launcher& runs) const {
    return runs.workspace_bytes() <= at_hand_.bytes ? at_hand_.data : extra_.span().data;
  }

  void download(void* to, const void* from, std::size_t bytes) const {
    cudaStream_t stream = explicit_stream(stream_);
    CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream)).check();
    CONVGUARD_DETAIL_CUDA(cudaStreamSynchronize(stream)).check();
  }

  /// With noise, since a card that multiplies zeros draws less power and clocks higher than it will in use.
  /// Every 16 bits begin with a sign and 01110, which makes small, normal numbers in every floating-point
  /// type.
  void fill() {
    char* const base = static_cast<char*>(tensors_.span().data);
    const std::size_t bytes = bytes_;
    const std::size_t first = std::min(bytes, seed_bytes);
    noise_.resize((first + 1) / 2);
    std::uint32_t state = 1;
    for (std::uint16_t& bits : noise_) {
      state = state * 1664525 + 1013904223;
      bits = static_cast<std::uint16_t>((state >> 16 & 0x83ff) | 0x3800);
    }
    cudaStream_t stream = explicit_stream(stream_);
    CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(base, noise_.data(), first, cudaMemcpyDefault, stream)).check();
    for (std::size_t done = first; done < bytes; done *= 2) {
      const std::size_t count = std::min(done, bytes - done);
      CONVGUARD_DETAIL_CUDA(cudaMemcpyAsync(base + done, base, count, cudaMemcpyDefault, stream)).check();
    }
  }

  const context_state& context_;
  cudaStream_t stream_;
  const problem p_;
  memory_span at_hand_;
  workspace tensors_;
  workspace extra_;
  std::vector<std::uint16_t> noise_;
  std::size_t bytes_ = 0;
  addresses at_{};
};

}  // namespace convguard::detail
