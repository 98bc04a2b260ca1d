// The address space: where blocks are placed, and what an address refers to.
#pragma once

#include <memory>
#include <string>

#include "core/world.hpp"

namespace sim {

inline constexpr std::size_t block_alignment = 256;

/// Makes a block and gives it an address. Its memory is not charged to anyone.
block& add_block(world& w, memory_kind kind, int device, std::size_t bytes,
                 std::size_t alignment = block_alignment);
/// Forgets a block, and returns its memory to its pool or device.
void remove_block(world& w, const std::shared_ptr<block>& gone);

std::shared_ptr<block> block_at(const world& w, const void* address);
/// Whether the address is one of a device's, allocated or not.
bool is_device_address(const void* address);

/// The block that `address` is the start of. Null for one that outlived a reset of the simulator.
std::shared_ptr<block> block_to_free(world& w, const void* address);

/// The operand at `address`. Anything but live memory throughout is a fault, and ends the call with `status`.
operand resolve(const world& w, const char* noun, const void* address, const footprint& shape, access mode,
                cudaError_t status);

/// Gives back what a pool holds above `keep`, as far as the host knows it to be unused.
void trim(world& w, pool& from, std::size_t keep);

}  // namespace sim
