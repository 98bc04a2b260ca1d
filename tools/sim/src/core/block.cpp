#include "core/block.hpp"

#include <convguard_sim/machine.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>

namespace sim {

namespace {
constexpr int garbage = 0xFF;
}

footprint::footprint(const tensor& layout) : run_{static_cast<std::size_t>(layout.element_bytes())} {
  std::vector<std::pair<std::size_t, std::size_t>> by_stride;
  by_stride.reserve(layout.dims.size());
  for (std::size_t d = 0; d < layout.dims.size(); ++d) {
    by_stride.emplace_back(static_cast<std::size_t>(layout.strides[d]) * run_, layout.dims[d]);
  }
  std::sort(by_stride.begin(), by_stride.end());
  for (const auto& [stride, count] : by_stride) repeat(count, stride);
}

void footprint::repeat(std::size_t count, std::size_t stride) {
  if (count == 1 || stride == 0) return;
  if (axes_.empty() && stride == run_ && count <= std::numeric_limits<std::size_t>::max() / stride) {
    run_ *= count;
  } else {
    axes_.push_back({count, stride});
  }
}

std::size_t footprint::span() const {
  std::size_t total = run_;
  for (const auto& [count, stride] : axes_) {
    std::size_t reach = 0;
    if (__builtin_mul_overflow(count - 1, stride, &reach) || __builtin_add_overflow(total, reach, &total)) {
      return std::numeric_limits<std::size_t>::max();
    }
  }
  return total;
}

std::shared_ptr<std::byte> make_storage(std::size_t bytes) {
  if (bytes < mib) {
    void* small = std::aligned_alloc(256, round_up(bytes, 256));
    if (small == nullptr) throw std::bad_alloc{};
    return {static_cast<std::byte*>(small), [](std::byte* start) { std::free(start); }};
  }
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc{};
  return {static_cast<std::byte*>(pages), [bytes](std::byte* start) { munmap(start, bytes); }};
}

std::byte* block::data() {
  if (host_visible()) return reinterpret_cast<std::byte*>(base);
  if (!storage) storage = make_storage(bytes);
  return storage.get();
}

std::size_t operand::unwritten() const {
  if (memory->host_visible()) return 0;
  std::size_t count = 0;
  shape.for_each_run(offset,
                     [&](std::size_t from, std::size_t to) { count += memory->written.missing(from, to); });
  return count;
}

std::byte* operand::open() const {
  std::byte* const data = memory->data();
  if (!memory->host_visible()) {
    shape.for_each_run(offset, [&](std::size_t begin, std::size_t end) {
      memory->written.for_each_gap(begin, end, [&](std::size_t from, std::size_t to) {
        std::memset(data + from, garbage, to - from);
      });
    });
  }
  return data + offset;
}

void operand::mark_written() const {
  shape.for_each_run(offset, [&](std::size_t begin, std::size_t end) { memory->written.add(begin, end); });
}

void operand::spoil() const {
  if (memory->host_visible()) std::memset(memory->data() + offset, garbage, shape.span());
  memory->written.remove(offset, end());
}

}  // namespace sim
