// What the guard has seen, and the closing line that tells of it.
#pragma once

#include <atomic>
#include <cstdint>

namespace convguard::preload {

/// Why a convolution passed unguarded.
enum class beyond { graph, unreadable_plan, variant_pack, legacy_call, other_cudnn };

/// Each counts calls. The fallback counts those that it has cured or verified.
inline std::atomic<std::uint64_t> convolutions_seen{0}, failures_left_to_program{0};

inline void count_convolution() { convolutions_seen.fetch_add(1, std::memory_order_relaxed); }
void count_beyond(beyond why) noexcept;

/// For a cuDNN of another major release, whose calls never come here.
void note_other_release() noexcept;

/// In a forked child, which has done nothing yet.
void reset_tally() noexcept;

/// It takes no lock and allocates nothing.
void say_closing_line() noexcept;

}  // namespace convguard::preload
