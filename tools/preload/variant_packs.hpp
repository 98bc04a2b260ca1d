// The addresses in the program's variant packs, which cuDNN does not give back.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace convguard::preload {

/// Frameworks make a pack for each launch, so this takes no lock and allocates nothing. Only the thread that
/// is using a pack touches its row. A pack that finds no free row is not recorded, and its launch cannot be
/// taken over.
class variant_packs {
 public:
  struct row {
    static constexpr std::size_t most = 6;  // a convolution has no more tensors

    [[nodiscard]] std::optional<void*> address_of(std::int64_t uid) const {
      for (std::size_t i = 0; i < std::min(uid_count, address_count); ++i) {
        if (uids[i] == uid) return addresses[i];
      }
      return std::nullopt;
    }

    std::size_t uid_count = 0, address_count = 0;
    std::array<std::int64_t, most> uids{};
    std::array<void*, most> addresses{};
  };

  void set_uids(const void* pack, std::int64_t count, const void* values) {
    set(pack, &row::uids, &row::uid_count, count, values);
  }
  void set_addresses(const void* pack, std::int64_t count, const void* values) {
    set(pack, &row::addresses, &row::address_count, count, values);
  }

  [[nodiscard]] const row* find(const void* pack) const {
    const std::size_t at = place_of(pack, pack);
    return at != nowhere ? &rows_[at] : nullptr;
  }

  /// For any descriptor that is about to be destroyed.
  void forget(const void* descriptor) {
    if (const std::size_t at = place_of(descriptor, descriptor); at != nowhere)
      owners_[at].store(nullptr, std::memory_order_release);
  }

 private:
  static constexpr std::size_t ways = 8, sets = 512,
                               nowhere = ways * sets;  // a set's owners are one cache line

  /// Of the row in the set of `pack` that `owner` has.
  [[nodiscard]] std::size_t place_of(const void* pack, const void* owner) const {
    const auto first = static_cast<std::size_t>(
                           std::uint64_t{reinterpret_cast<std::uintptr_t>(pack)} * 0x9e3779b97f4a7c15 >> 55) *
                       ways;
    for (std::size_t at = first; at < first + ways; ++at) {
      if (owners_[at].load(std::memory_order_relaxed) == owner) return at;
    }
    return nowhere;
  }

  template <class T>
  void set(const void* pack, std::array<T, row::most> row::*list, std::size_t row::*size, std::int64_t count,
           const void* values) {
    std::size_t at = place_of(pack, pack);
    while (at == nowhere) {
      const std::size_t free = place_of(pack, nullptr);
      if (free == nowhere) return;
      if (const void* nobody = nullptr;
          !owners_[free].compare_exchange_strong(nobody, pack, std::memory_order_acquire))
        continue;
      at = free;
      rows_[at].uid_count = rows_[at].address_count = 0;
    }
    const std::size_t kept =
        rows_[at].*size = static_cast<std::size_t>(count) <= row::most ? static_cast<std::size_t>(count) : 0;
    for (std::size_t i = 0; i < kept; ++i) (rows_[at].*list)[i] = static_cast<const T*>(values)[i];
  }

  alignas(64) std::array<std::atomic<const void*>, nowhere> owners_{};
  std::array<row, nowhere> rows_{};
};

}  // namespace convguard::preload
