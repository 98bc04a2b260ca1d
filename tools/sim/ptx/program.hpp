// An interpreter of PTX, written from NVIDIA's manual. It knows the instructions that compilers make of
// integer and floating-point code, with shared memory, barriers, shuffles and WMMA, for grids and blocks of
// one dimension.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sim::ptx {

/// PTX that the interpreter does not know, or that is not valid.
struct unreadable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Something that a kernel must not do. `kind` is one of the simulator's kinds of fault.
struct kernel_fault {
  const char* kind;
  std::string what;
};

class global_memory {
 public:
  /// The bytes at an address, which is a multiple of their number. It throws if they may not be touched.
  virtual std::byte* reach(std::uint64_t address, std::size_t bytes, bool writes) = 0;

 protected:
  ~global_memory() = default;
};

/// What predicts a kernel's speed. An instruction counts once for each warp that executes it.
struct profile {
  std::uint64_t instructions = 0, multiply_adds = 0;
  std::uint64_t loaded_bytes = 0;  ///< From global memory. What several threads of a warp load counts once.
  std::uint64_t sector_bytes = 0;  ///< Of the 32-byte sectors that those loads touch.
  unsigned bank_conflict = 1;      ///< The most words that one access to shared memory wants from one bank.
};

struct launch {
  const void* parameters;
  unsigned blocks, threads;
  global_memory& memory;
  ptx::profile* profile = nullptr;
};

struct code;
struct block_state;

/// One kernel. It serves one thread at a time.
class program {
 public:
  /// Throws `unreadable`.
  explicit program(std::string_view text);
  ~program();

  [[nodiscard]] const std::string& entry() const;
  [[nodiscard]] std::size_t parameter_bytes() const;
  /// The oldest compute capability that runs it.
  [[nodiscard]] int target() const;

  /// Each warp runs until it meets a barrier. Throws `kernel_fault`, and whatever the memory throws.
  void run_block(const launch& how, unsigned block);

 private:
  std::unique_ptr<code> code_;
  std::unique_ptr<block_state> state_;
};

}  // namespace sim::ptx
