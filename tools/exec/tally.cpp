#include "tally.hpp"

#include <array>
#include <cinttypes>

#include <convguard/detail/compat/legacy_fallback.hpp>

#include "report_sink.hpp"

namespace convguard::preload {
namespace {

constexpr std::array reasons{
    "in a graph that does more than a convolution and a simple epilogue",
    "in a plan that cuDNN does not describe as expected",
    "with overridden shapes, or addresses that were not seen",
    "with types, strides or an activation that the fallback lacks",
    "in a second copy of cuDNN",
};
std::array<std::atomic<std::uint64_t>, reasons.size()> unguarded{};
std::atomic<bool> has_other_release{false};

}  // namespace

void count_beyond(beyond why) noexcept {
  unguarded[static_cast<std::size_t>(why)].fetch_add(1, std::memory_order_relaxed);
}

void note_other_release() noexcept { has_other_release = true; }

void reset_tally() noexcept {
  convolutions_seen = failures_left_to_program = detail::calls_cured = detail::calls_verified = 0;
  for (std::atomic<std::uint64_t>& count : unguarded) count = 0;
  has_other_release = false;
}

void say_closing_line() noexcept {
  std::uint64_t all_unguarded = 0;
  for (const std::atomic<std::uint64_t>& count : unguarded) all_unguarded += count;
  const std::uint64_t seen = convolutions_seen, left = failures_left_to_program;
  fixed_line line;
  line.add(
      "%" PRIu64 " convolution%s seen, %" PRIu64 " cured, %" PRIu64 " verified, %" PRIu64 " beyond the guard",
      seen, seen == 1 ? "" : "s", detail::calls_cured.load(), detail::calls_verified.load(), all_unguarded);
  const char* separator = ": ";
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    if (const std::uint64_t count = unguarded[i])
      line.add("%s%" PRIu64 " %s", std::exchange(separator, "; "), count, reasons[i]);
  }
  if (left > 0) line.add("; %" PRIu64 " failed while the program had other plans to choose from", left);
  if (has_other_release)
    line.add("; the calls of a cuDNN other than 9 are beyond the guard, and not counted");
  line.say_at_end();
}

}  // namespace convguard::preload
