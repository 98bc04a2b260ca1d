// One block of device memory for the work of one stream, grown on demand.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include <convguard/detail/base/text.hpp>
#include <convguard/detail/gpu/memory_budget.hpp>

namespace convguard::detail {

/// What cudaMalloc gives. An engine that finds less can fault on a misaligned address, and that is sticky.
inline constexpr std::size_t block_alignment = 256;

constexpr std::size_t round_to_block(std::size_t bytes) {
  return (bytes + block_alignment - 1) / block_alignment * block_alignment;
}

/// The part of `whole` from its first aligned address on.
inline memory_span aligned_part(memory_span whole) {
  const std::size_t skipped =
      std::min(whole.bytes, round_to_block(address_of(whole.data)) - address_of(whole.data));
  return {static_cast<char*>(whole.data) + skipped, whole.bytes - skipped};
}

/// Why a workspace did not grow.
struct shortage {
  enum class source {
    cap,
    estimate,    ///< of what the device can spare
    allocation,  ///< by CUDA or the caller's allocator
  };
  attempt refusal;
  source by = source::allocation;
};

class workspace {
 public:
  workspace(std::shared_ptr<memory_budget> budget, cudaStream_t stream)
      : budget_(std::move(budget)), stream_(stream) {}
  workspace(const workspace&) = delete;
  workspace& operator=(const workspace&) = delete;
  /// Programs often destroy their stream first.
  ~workspace() { release_without_stream(stream_); }

  [[nodiscard]] memory_span span() const { return aligned_part(block_); }
  [[nodiscard]] std::size_t size() const { return span().bytes; }

  /// The most that it could grow to now.
  [[nodiscard]] std::size_t room(headroom margin) const {
    return std::max(size(), std::min(room_under_cap(), budget_->room_on_device(margin, block_.bytes)));
  }

  /// Makes it at least `bytes` long, or says why not and keeps its size if it can.
  CONVGUARD_COLD std::optional<shortage> grow(std::size_t bytes, headroom margin) {
    const std::size_t before = size();
    if (bytes <= before) return std::nullopt;
    if (bytes > room_under_cap()) return refusal(bytes, shortage::source::cap, room(margin));
    const std::size_t on_device = budget_->room_on_device(margin, block_.bytes);
    if (bytes > on_device) return refusal(bytes, shortage::source::estimate, on_device);
    std::optional<shortage> failed = replace(bytes);
    if (failed && before > 0) replace(before);
    return failed;
  }

  /// Gives the block back in the order of its stream, which must exist and must not be capturing.
  void release() noexcept {
    if (block_.data == nullptr) return;
    budget_->source().deallocate(block_.data, block_.bytes, stream_);
    budget_->unclaim(std::exchange(block_, {}).bytes);
  }

  /// The same after waiting for the device, unless the block `is_idle`. The caller's allocator is told that
  /// it comes back on `stream`. After a fork and at exit, the block is left to the operating system.
  void release_without_stream(cudaStream_t stream, bool is_idle = false) noexcept {
    if (block_.data == nullptr || !origin_.process().alive()) return;
    const bool was_reset = origin_.was_reset();
    origin_.on_device([&] {
      // A leak is better than freeing what may be in use.
      if (!is_idle && !was_reset && !wait_for_device()) return;
      if (!was_reset || budget_->source().survives_reset())
        budget_->source().deallocate_idle(block_.data, block_.bytes, stream);
      budget_->unclaim(std::exchange(block_, {}).bytes);
    });
  }

 private:
  [[nodiscard]] std::size_t room_under_cap() const {
    const std::size_t room = budget_->room_under_cap();
    return room + std::min(block_.bytes, unlimited - room);
  }

  static shortage refusal(std::size_t bytes, shortage::source by, std::size_t room) {
    const char* const what = by == shortage::source::cap ? "the cap leaves " : "the device can spare ";
    shortage result{own_step("allocate", {what, format_bytes(room)}), by};
    result.refusal.workspace_bytes = bytes;
    return result;
  }

  /// The old block goes first, so that growing never needs room for both.
  CONVGUARD_COLD std::optional<shortage> replace(std::size_t bytes) {
    // The caller's allocator may align less than CUDA does. The second request leaves room to make up for it.
    for (const std::size_t asked : {bytes, bytes + block_alignment}) {
      release();
      if (!budget_->claim(asked)) return refusal(asked, shortage::source::cap, budget_->room_under_cap());
      try {
        block_ = {budget_->source().allocate(asked, stream_), asked};
      } catch (call_failure& failure) {
        budget_->unclaim(asked);
        failure.what_failed.workspace_bytes = asked;
        return shortage{failure.what_failed};
      } catch (...) {
        budget_->unclaim(asked);
        throw;
      }
      origin_ = device_origin::here();
      if (size() >= bytes) break;
    }
    budget_->note_peak();
    return std::nullopt;
  }

  std::shared_ptr<memory_budget> budget_;
  cudaStream_t stream_;
  memory_span block_;
  device_origin origin_;
};

}  // namespace convguard::detail
