// The addresses in the program's variant packs, which cuDNN does not give back.
#pragma once

#include <cudnn.h>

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
    void* workspace = nullptr;
    bool is_finalized = false;
    bool has_more = false;  ///< Such as other shapes than the plan's.
  };

  /// After cuDNN has taken an attribute of a pack's.
  void note(const void* pack, cudnnBackendAttributeName_t name, std::int64_t count, const void* values) {
    row* const r = row_for(pack);
    if (r == nullptr) return;
    switch (name) {
      case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: r->uid_count = copy(count, values, r->uids); break;
      case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS: r->address_count = copy(count, values, r->addresses); break;
      case CUDNN_ATTR_VARIANT_PACK_WORKSPACE: r->workspace = *static_cast<void* const*>(values); break;
      default: r->has_more = true; break;
    }
  }

  /// For any descriptor. False if it is no pack.
  bool note_finalized(const void* descriptor) {
    const std::size_t at = place_of(descriptor, descriptor);
    if (at != nowhere) rows_[at].is_finalized = true;
    return at != nowhere;
  }

  /// Null unless all is known of it.
  [[nodiscard]] const row* find(const void* pack) const {
    const std::size_t at = pack != nullptr ? place_of(pack, pack) : nowhere;
    return at != nowhere && rows_[at].is_finalized && !rows_[at].has_more ? &rows_[at] : nullptr;
  }

  /// For any descriptor that is about to be destroyed. False if it is no pack.
  bool forget(const void* descriptor) {
    const std::size_t at = place_of(descriptor, descriptor);
    if (at != nowhere) owners_[at].store(nullptr, std::memory_order_release);
    return at != nowhere;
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

  row* row_for(const void* pack) {
    std::size_t at = place_of(pack, pack);
    while (at == nowhere) {
      const std::size_t free = place_of(pack, nullptr);
      if (free == nowhere) return nullptr;
      if (const void* nobody = nullptr;
          owners_[free].compare_exchange_strong(nobody, pack, std::memory_order_acquire))
        rows_[at = free] = {};
    }
    return &rows_[at];
  }

  template <class T>
  static std::size_t copy(std::int64_t count, const void* values, std::array<T, row::most>& list) {
    const std::size_t kept =
        static_cast<std::size_t>(count) <= row::most ? static_cast<std::size_t>(count) : 0;
    for (std::size_t i = 0; i < kept; ++i) list[i] = static_cast<const T*>(values)[i];
    return kept;
  }

  alignas(64) std::array<std::atomic<const void*>, nowhere> owners_{};
  std::array<row, nowhere> rows_{};
};

}  // namespace convguard::preload
