// The device memory of one stream: one block that all its convolutions use in turn, grown on demand.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <convguard/core/tensor.hpp>
#include <convguard/detail/base/text.hpp>
#include <convguard/detail/gpu/memory_budget.hpp>

namespace convguard::detail {

/// What cudaMalloc gives. An engine that finds less can fault on a misaligned address, and that is sticky.
inline constexpr std::size_t block_alignment = 256;

constexpr std::size_t round_to_block(std::size_t bytes) {
  return (bytes + block_alignment - 1) / block_alignment * block_alignment;
}

/// While somebody keeps a copy of the pointer to a block, its address stays valid.
struct block {
  explicit block(memory_span whole) : allocation(whole) {
    const std::size_t skipped =
        std::min(whole.bytes, round_to_block(address_of(whole.data)) - address_of(whole.data));
    usable = {static_cast<char*>(whole.data) + skipped, whole.bytes - skipped};
  }
  memory_span allocation;
  memory_span usable;
};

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
  /// With `lent`, that is all the memory there is.
  workspace(memory_budget& budget, cudaStream_t stream, const std::optional<memory_span>& lent)
      : budget_(budget), stream_(stream), is_lent_(lent.has_value()) {
    if (lent) current_ = std::make_shared<block>(*lent);
  }
  workspace(const workspace&) = delete;
  workspace& operator=(const workspace&) = delete;

  /// Programs often destroy their stream first, so this waits for the device and leaves the stream alone.
  ~workspace() {
    if (owned_.empty() || !origin_.process().alive()) return;
    const bool was_reset = origin_.was_reset();
    origin_.on_device([&] {
      // CUDA refuses to wait while any stream captures. A leak is then better than freeing what is in use.
      const cudaError_t waited =
          was_reset ? cudaSuccess : CONVGUARD_DETAIL_CUDA(cudaDeviceSynchronize()).error();
      if (waited == cudaErrorStreamCaptureUnsupported) return;
      for (const auto& b : owned_) {
        if (!was_reset || budget_.source().survives_reset()) {
          budget_.source().deallocate_idle(b->allocation.data, b->allocation.bytes, stream_);
        }
        budget_.unclaim(b->allocation.bytes);
      }
    });
  }

  [[nodiscard]] const std::shared_ptr<block>& current() const { return current_; }
  [[nodiscard]] std::size_t size() const { return current_ ? current_->usable.bytes : 0; }
  [[nodiscard]] void* data() const { return current_ ? current_->usable.data : nullptr; }

  /// Until `end_borrowing`, `lent` is all the memory there is.
  void borrow(memory_span lent) {
    if (!set_aside_) set_aside_ = std::make_shared<block>(lent);
    *set_aside_ = block(lent);
    current_.swap(set_aside_);
    was_lent_ = std::exchange(is_lent_, true);
  }
  void end_borrowing() noexcept {
    if (!was_lent_) return;
    current_.swap(set_aside_);
    is_lent_ = *std::exchange(was_lent_, std::nullopt);
  }
  [[nodiscard]] bool is_borrowing() const { return was_lent_.has_value(); }

  /// Only the destructor may follow.
  void forget_stream() noexcept { stream_ = cudaStreamLegacy; }

  /// The most that it could ever hold.
  [[nodiscard]] std::size_t limit() const { return is_lent_ ? size() : budget_.cap(); }

  /// The most that it could grow to now.
  [[nodiscard]] std::size_t room(headroom margin) const {
    if (is_lent_) return size();
    return std::max(size(), std::min(room_under_cap(), budget_.room_on_device(margin, returnable())));
  }

  /// Makes it at least `bytes` long, or says why not and keeps its size if it can.
  std::optional<shortage> grow(std::size_t bytes, headroom margin) {
    if (bytes <= size()) return std::nullopt;
    collect();
    if (is_lent_ || bytes > room_under_cap()) return refusal(bytes, shortage::source::cap, room(margin));
    const std::size_t on_device = budget_.room_on_device(margin, returnable());
    if (bytes > on_device) return refusal(bytes, shortage::source::estimate, on_device);
    // The old block goes first, so that growing never needs room for both.
    const std::size_t before = returnable();
    if (before > 0) release();
    std::optional<shortage> failed = acquire(bytes);
    if (failed && before > 0) acquire(before);
    return failed;
  }

  /// Gives back what it can beyond `bytes`.
  void shrink(std::size_t bytes) {
    if (is_lent_ || (bytes > 0 && size() == bytes)) return collect();
    release();
    // What is left belongs to graphs and stays in any case, so it may as well serve.
    for (const std::shared_ptr<block>& held : owned_) {
      if (bytes > 0 && held->usable.bytes >= bytes) current_ = held;
    }
    grow(bytes, headroom::use);
  }

  /// Gives back, in the stream's order, every block that nobody keeps.
  void release() noexcept {
    if (!is_lent_) current_.reset();
    collect();
  }

 private:
  /// A block is free to go when only `owned_`, and perhaps `current_`, point to it.
  [[nodiscard]] std::size_t returnable() const { return !is_lent_ && current_.use_count() == 2 ? size() : 0; }

  [[nodiscard]] std::size_t room_under_cap() const {
    const std::size_t room = budget_.room_under_cap();
    return room + std::min(returnable(), unlimited - room);
  }

  static shortage refusal(std::size_t bytes, shortage::source by, std::size_t room) {
    shortage result{{}, by};
    result.refusal.call = "allocate";
    result.refusal.reason = concat(
        {by == shortage::source::cap ? "the cap leaves " : "the device can spare ", format_bytes(room)});
    result.refusal.workspace_bytes = bytes;
    return result;
  }

  void collect() noexcept {
    for (std::size_t i = owned_.size(); i-- > 0;) {
      if (owned_[i].use_count() > 1) continue;
      const memory_span allocation = owned_[i]->allocation;
      budget_.source().deallocate(allocation.data, allocation.bytes, stream_);
      budget_.unclaim(allocation.bytes);
      owned_[i].swap(owned_.back());
      owned_.pop_back();
    }
  }

  std::optional<shortage> acquire(std::size_t bytes) {
    // The caller's allocator may align less than CUDA does. The second request leaves room to make up for it.
    for (const std::size_t asked : {bytes, bytes + block_alignment}) {
      collect();
      // Running out of the CPU's memory after this must not lose the device's.
      owned_.reserve(owned_.size() + 1);
      const std::shared_ptr<block> made = std::make_shared<block>(memory_span{});
      if (!budget_.claim(asked)) return refusal(asked, shortage::source::cap, budget_.room_under_cap());
      try {
        *made = block({budget_.source().allocate(asked, stream_), asked});
        owned_.push_back(made);
      } catch (call_failure& failure) {
        budget_.unclaim(asked);
        failure.what_failed.workspace_bytes = asked;
        return shortage{failure.what_failed};
      } catch (...) {
        budget_.unclaim(asked);
        throw;
      }
      if (made->usable.bytes >= bytes) break;
    }
    current_ = owned_.back();
    origin_ = device_origin::here();
    budget_.note_peak();
    return std::nullopt;
  }

  memory_budget& budget_;
  cudaStream_t stream_;
  bool is_lent_;
  std::shared_ptr<block> current_;
  std::optional<bool> was_lent_;
  std::shared_ptr<block> set_aside_;  // our own while we borrow, and otherwise the last that was borrowed
  std::vector<std::shared_ptr<block>> owned_;
  device_origin origin_;
};

}  // namespace convguard::detail
