// One allocation, and the parts of it that a piece of work touches.
#pragma once

#include <convguard_sim/rules.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/byte_set.hpp"
#include "core/timeline.hpp"

namespace sim {

constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}
inline std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// A strided set of bytes: equal contiguous runs, repeated along any number of axes.
class footprint {
 public:
  footprint() = default;
  explicit footprint(std::size_t bytes) : run_{bytes} {}
  footprint(std::size_t width, std::size_t pitch, std::size_t rows) : run_{width} { repeat(rows, pitch); }
  explicit footprint(const tensor& layout);

  /// From the first byte to the last, gaps included.
  [[nodiscard]] std::size_t span() const;
  [[nodiscard]] bool dense() const { return axes_.empty(); }

  /// Calls `visit(begin, end)` for each run. Millions of runs are taken as one, gaps included.
  template <class Visit>
  void for_each_run(std::size_t offset, Visit visit) const {
    std::size_t runs = 1;
    for (const auto& each : axes_) runs *= each.count;
    if (runs > most_runs) return visit(offset, offset + span());
    for (std::size_t run = 0; run < runs; ++run) {
      std::size_t begin = offset;
      std::size_t rest = run;
      for (const auto& [count, stride] : axes_) {
        begin += rest % count * stride;
        rest /= count;
      }
      visit(begin, begin + run_);
    }
  }

 private:
  static constexpr std::size_t most_runs = std::size_t{1} << 22;
  struct axis {
    std::size_t count, stride;
  };
  void repeat(std::size_t count, std::size_t stride);

  std::size_t run_ = 0;
  std::vector<axis> axes_;
};

enum class memory_kind { device, managed, pinned, registered };

struct pool;

/// A use that the host has not yet seen finish.
struct past_access {
  std::size_t begin, end;
  bool dense, writes;
  stamp when;
  const char* by;
};

struct block {
  std::uintptr_t base = 0;
  std::size_t bytes = 0;
  memory_kind kind = memory_kind::device;
  int device = 0;
  std::size_t charged = 0;  ///< Counted against the device, or against `owner`.
  std::shared_ptr<pool> owner;
  stamp born;  ///< For pool memory: the place in the stream from which it may be used.
  bool live = true;
  byte_set written;
  std::vector<past_access> accesses;
  std::shared_ptr<std::byte> storage;

  /// The bytes behind the addresses. Those of device memory come into being when first needed.
  std::byte* data();
  [[nodiscard]] bool host_visible() const { return kind != memory_kind::device; }
};

/// Pages that cost nothing until they are touched. Throws std::bad_alloc.
std::shared_ptr<std::byte> make_storage(std::size_t bytes);

enum class access { read, write, update, scratch };

struct operand {
  std::shared_ptr<block> memory;
  std::size_t offset = 0;
  footprint shape;
  access mode = access::read;

  [[nodiscard]] std::size_t end() const { return offset + shape.span(); }
  [[nodiscard]] std::size_t unwritten() const;
  /// The first byte, after filling whatever was never written with garbage (NaN in every type).
  [[nodiscard]] std::byte* open() const;
  void mark_written() const;
  /// Leaves garbage, as a kernel does in its workspace.
  void spoil() const;
};

}  // namespace sim
