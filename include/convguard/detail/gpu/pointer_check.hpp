// Telling device pointers from CPU pointers, without asking CUDA twice about one place.
#pragma once

#include <array>
#include <cstdint>

#include <convguard/core/tensor.hpp>
#include <convguard/detail/gpu/device.hpp>

namespace convguard::detail {

class pointer_check {
 public:
  /// Whether kernels on the current device can use `pointer`.
  bool reachable(const void* pointer) {
    // CUDA reserves device addresses in whole 2 MiB pages, so an answer holds for its page.
    const std::uintptr_t page = (address_of(pointer) >> 21) + 1;
    return place_of(page) == page || ask(pointer, page);
  }

 private:
  static constexpr int table_bits = 12;

  /// Where `page` is, or else the free place where it belongs. Allocations tend to lie a power of two apart,
  /// so the low bits alone would collide.
  std::uintptr_t& place_of(std::uintptr_t page) {
    auto at = static_cast<std::size_t>(std::uint64_t{page} * 0x9e3779b97f4a7c15 >> (64 - table_bits));
    while (pages_[at] != page && pages_[at] != 0) at = (at + 1) % pages_.size();
    return pages_[at];
  }

  void remember(std::uintptr_t page) {
    if (++known_ > pages_.size() / 2) {
      pages_ = {};
      known_ = 1;
    }
    place_of(page) = page;
  }

  CONVGUARD_COLD bool ask(const void* pointer, std::uintptr_t page) {
    cudaPointerAttributes found{};
    CONVGUARD_DETAIL_RETRIED(cudaPointerGetAttributes(&found, pointer));
    if (found.type == cudaMemoryTypeUnregistered) {
      // Grace Hopper and its like read ordinary CPU memory at full speed.
      return device_attribute(current_device(), cudaDevAttrPageableMemoryAccessUsesHostPageTables) != 0;
    }
    if (found.devicePointer == nullptr) {
      // On a new thread no context is current, and CUDA then gives no device address. This makes one current.
      query_memory();
      CONVGUARD_DETAIL_RETRIED(cudaPointerGetAttributes(&found, pointer));
    }
    if (found.devicePointer != pointer) return false;
    // Pinned CPU memory shares its page with ordinary memory.
    if (found.type != cudaMemoryTypeHost) remember(page);
    return true;
  }

  std::array<std::uintptr_t, std::size_t{1} << table_bits> pages_{};
  std::size_t known_ = 0;
};

}  // namespace convguard::detail
