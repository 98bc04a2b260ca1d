#include "core/memory.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iterator>

namespace sim {

namespace {

constexpr std::size_t page_bytes = 2 * mib;
// Unallocated addresses after each block, so that a small overrun does not land in its neighbour.
constexpr std::size_t moat_bytes = 4096;

// Addresses that no access is allowed to. They are never given back, so no host memory ever has them.
struct arena {
  std::map<std::uintptr_t, std::uintptr_t> regions;
  std::uintptr_t cursor = 0;
};

std::array<arena, max_devices>& arenas() {
  static auto* const all = new std::array<arena, max_devices>;
  return *all;
}

void grow(arena& space, std::size_t at_least) {
  const std::size_t bytes = std::max(8 * gib, round_up(at_least, page_bytes));
  // The system call itself, since a sanitizer's mmap would prepare shadow memory for all of it.
  const long start = syscall(SYS_mmap, nullptr, bytes + page_bytes, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == -1) throw cuda_failure{cudaErrorMemoryAllocation};
  const std::uintptr_t begin = round_up(static_cast<std::uintptr_t>(start), page_bytes);
  space.regions.emplace(begin, begin + bytes);
}

// Next fit, so that a freed address stays invalid for as long as possible.
std::uintptr_t place(const world& w, arena& space, std::size_t bytes, std::size_t alignment) {
  const auto padded = [](std::size_t size) { return round_up(size, block_alignment) + moat_bytes; };
  for (;; grow(space, padded(bytes) + alignment)) {
    for (const std::uintptr_t from : {space.cursor, std::uintptr_t{0}}) {
      for (const auto& [begin, end] : space.regions) {
        std::uintptr_t at = round_up(std::max(begin, from), alignment);
        for (auto next = w.blocks.lower_bound(at); next != w.blocks.end() && next->first < at + padded(bytes);
             ++next) {
          at = std::max(at, round_up(next->first + padded(next->second->bytes), alignment));
        }
        if (at + padded(bytes) > end) continue;
        space.cursor = at + padded(bytes);
        return at;
      }
    }
  }
}

}  // namespace

block& add_block(world& w, memory_kind kind, int device, std::size_t bytes, std::size_t alignment) {
  auto made = std::make_shared<block>();
  made->kind = kind;
  made->device = device;
  made->bytes = bytes;
  if (made->host_visible()) {
    made->storage = make_storage(bytes);
    made->base = address_of(made->storage.get());
    if (bytes <= 64 * mib) operand{made, 0, footprint{bytes}}.spoil();
  } else {
    made->base = place(w, arenas()[static_cast<std::size_t>(device)], bytes, alignment);
  }
  w.orphans.erase(made->base);
  ++w.counts.allocations;
  return *(w.blocks[made->base] = made);
}

void remove_block(world& w, const std::shared_ptr<block>& gone) {
  gone->live = false;
  (gone->owner ? gone->owner->used : w.device_at(gone->device).own_bytes) -= gone->charged;
  // A destroyed pool lingers until its last block is freed.
  const auto listed = [&](const auto& entry) { return entry.second == gone->owner; };
  if (gone->owner && std::none_of(w.pools.begin(), w.pools.end(), listed)) {
    gone->owner->pending.clear();
    trim(w, *gone->owner, 0);
  }
  w.blocks.erase(gone->base);
}

std::shared_ptr<block> block_at(const world& w, const void* address) {
  const auto after = w.blocks.upper_bound(address_of(address));
  if (after == w.blocks.begin()) return nullptr;
  const auto& candidate = std::prev(after)->second;
  return address_of(address) - candidate->base < candidate->bytes ? candidate : nullptr;
}

bool is_device_address(const void* address) {
  return std::any_of(arenas().begin(), arenas().end(), [&](const arena& space) {
    const auto after = space.regions.upper_bound(address_of(address));
    return after != space.regions.begin() && address_of(address) < std::prev(after)->second;
  });
}

std::shared_ptr<block> block_to_free(world& w, const void* address) {
  const auto found = w.blocks.find(address_of(address));
  if (found != w.blocks.end()) return found->second;
  if (w.orphans.erase(address_of(address)) != 0) return nullptr;
  w.refuse("bad-free", "the address was freed, lost in a reset, or is not the start of an allocation",
           cudaErrorInvalidValue);
}

operand resolve(const world& w, const char* noun, const void* address, const footprint& shape, access mode,
                cudaError_t status) {
  auto memory = block_at(w, address);
  if (!memory && is_device_address(address)) {
    w.refuse("dead-memory", std::string{noun} + " lies in device memory that is not allocated", status);
  }
  if (!memory)
    w.refuse("host-pointer", std::string{noun} + " is not in memory that the device can reach", status);
  const std::size_t offset = address_of(address) - memory->base;
  if (shape.span() > memory->bytes - offset) {
    w.refuse("out-of-bounds",
             std::string{noun} + " spans " + std::to_string(shape.span()) +
                 " bytes, but its allocation has " + std::to_string(memory->bytes - offset) +
                 " from there on",
             status);
  }
  return {std::move(memory), offset, shape, mode};
}

void trim(world& w, pool& from, std::size_t keep) {
  auto& pending = from.pending;
  pending.erase(std::remove_if(pending.begin(), pending.end(),
                               [&](const pool::pending_free& freed) { return w.host.covers(freed.when); }),
                pending.end());
  if (keep >= from.reserved) return;
  std::size_t busy = from.used;
  for (const auto& freed : pending) busy += freed.bytes;
  const std::size_t kept = std::min(from.reserved, round_up(std::max(busy, keep), w.setup.pool_chunk_bytes));
  w.device_at(from.device).own_bytes -= from.reserved - kept;
  from.reserved = kept;
}

}  // namespace sim
