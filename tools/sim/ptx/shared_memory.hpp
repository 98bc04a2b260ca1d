// A block's shared memory. It remembers who has touched each two bytes since the last barrier, so a race is
// found in whichever order the threads happen to run.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "ptx/program.hpp"

namespace sim::ptx {

inline constexpr unsigned warp_size = 32;
template <class T>
using lanes = std::array<T, warp_size>;
using mask = std::uint32_t;
inline constexpr mask all_lanes = ~mask{0};

template <class Visit>
void for_each_lane(mask active, Visit visit) {
  for (; active != 0; active &= active - 1) visit(static_cast<unsigned>(__builtin_ctz(active)));
}

class shared_memory {
 public:
  /// Where its addresses begin, so that an address of another space is none of them.
  static constexpr std::uint64_t base = 0x100000;
  /// Stands for all the threads of a warp, when it is not known which of them makes an access.
  static constexpr unsigned whole_warp(unsigned thread) { return 1024 + thread / warp_size; }

  explicit shared_memory(std::size_t bytes) : bytes_(bytes), writer_(bytes / 2 + 1), reader_(bytes / 2 + 1) {}

  void begin_block() {
    if (now_ > std::uint32_t{1} << 31) {
      std::fill(writer_.begin(), writer_.end(), now_ = 0);
      std::fill(reader_.begin(), reader_.end(), 0);
    }
    pass_barrier();
    block_start_ = now_;
  }
  void pass_barrier() { now_ += stamps_of_a_phase; }

  /// `Bytes` bytes at an address that is a multiple of `alignment`.
  template <std::size_t Bytes, bool Writes>
  std::byte* reach(std::uint64_t address, unsigned thread, std::size_t alignment = Bytes) {
    const std::uint64_t at = address - base;
    if (at >= bytes_.size() || at + Bytes > bytes_.size()) fail("out-of-bounds", at, "lies outside it");
    if (at % alignment != 0) fail("misaligned", at, "is misaligned");
    const std::uint32_t now = now_, start = block_start_, me = now + thread,
                        several = now + stamps_of_a_phase - 1;
    std::uint32_t* const writer = &writer_[at / 2];
    std::uint32_t* const reader = &reader_[at / 2];
    std::array<std::uint32_t, (Bytes + 1) / 2> wrote, read;
    std::copy_n(writer, wrote.size(), wrote.begin());
    std::copy_n(reader, read.size(), read.begin());
    std::uint32_t races = 0, is_unwritten = 0;
    for (std::size_t i = 0; i < wrote.size(); ++i) {
      const bool other_has_read = read[i] >= now && read[i] != me;
      races |= (wrote[i] >= now && wrote[i] != me) || (Writes && other_has_read) ? 1U : 0U;
      is_unwritten |= !Writes && wrote[i] < start ? 1U : 0U;
      read[i] = other_has_read && !Writes ? several : me;
    }
    std::copy(read.begin(), read.end(), Writes ? writer : reader);
    if (races != 0) fail("race", at, "meets another thread's, with no barrier between them");
    if (is_unwritten != 0) fail("unwritten", at, "reads what the block never wrote");
    return &bytes_[at];
  }

 private:
  static constexpr std::uint32_t stamps_of_a_phase = 2048;

  [[noreturn]] [[gnu::noinline]] static void fail(const char* kind, std::uint64_t at, const char* fault) {
    throw kernel_fault{kind, "an access to byte " + std::to_string(static_cast<std::int64_t>(at)) +
                                 " of shared memory " + fault};
  }

  std::vector<std::byte> bytes_;
  std::vector<std::uint32_t> writer_, reader_;  // the phase between two barriers, plus the thread
  std::uint32_t now_ = 0, block_start_ = 0;
};

/// How many turns the banks need for accesses that are served together. Those to one word take one.
inline unsigned bank_conflict(std::vector<std::uint64_t> words) {
  std::sort(words.begin(), words.end());
  words.erase(std::unique(words.begin(), words.end()), words.end());
  std::array<unsigned, 32> in_bank{};
  for (const std::uint64_t word : words) ++in_bank[word % in_bank.size()];
  return *std::max_element(in_bank.begin(), in_bank.end());
}

}  // namespace sim::ptx
