// Copies and fills, with CUDA's rules for when each makes the host wait.
#include "cuda/copies.hpp"

#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "core/memory.hpp"
#include "core/queue.hpp"
#include "cuda/entry.hpp"

namespace sim {

namespace {

struct rectangle {
  std::size_t width, rows;

  [[nodiscard]] bool empty() const { return width == 0 || rows == 0; }
  [[nodiscard]] double milliseconds() const { return 0.002 + static_cast<double>(width * rows) * 1e-8; }
};

// One end of a copy: memory that CUDA knows, or else pageable host memory.
struct copy_end {
  operand known;
  std::byte* pageable = nullptr;
  std::size_t pitch = 0;

  [[nodiscard]] bool on_device() const {
    return known.memory &&
           (known.memory->kind == memory_kind::device || known.memory->kind == memory_kind::managed);
  }
  [[nodiscard]] bool tracked() const { return known.memory && !known.memory->host_visible(); }
  [[nodiscard]] std::byte* open() const { return known.memory ? known.open() : pageable; }
};

copy_end find_end(const world& w, const char* noun, const void* address, std::size_t pitch, rectangle size,
                  access mode) {
  require(address != nullptr);
  require(size.rows == 1 || (size.width <= pitch && pitch <= std::numeric_limits<int>::max()),
          cudaErrorInvalidPitchValue);
  if (!block_at(w, address) && !is_device_address(address)) {
    return {{}, static_cast<std::byte*>(const_cast<void*>(address)), pitch};
  }
  return {resolve(w, noun, address, {size.width, pitch, size.rows}, mode, cudaErrorInvalidValue), nullptr,
          pitch};
}

void check_direction(const world& w, const copy_end& to, const copy_end& from, cudaMemcpyKind kind) {
  require(kind >= cudaMemcpyHostToHost && kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (kind == cudaMemcpyDefault) return;
  const auto fits = [](const copy_end& end, bool said_device) {
    return said_device ? end.known.memory != nullptr : !end.tracked();
  };
  if (!fits(to, kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice) ||
      !fits(from, kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice)) {
    w.refuse("wrong-direction", "the pointers do not fit the kind of copy", cudaErrorInvalidValue);
  }
}

void copy_rows(std::byte* to, std::size_t to_pitch, const std::byte* from, std::size_t from_pitch,
               rectangle size) {
  for (std::size_t row = 0; row < size.rows; ++row) {
    std::memmove(to + row * to_pitch, from + row * from_pitch, size.width);
  }
}

void fill_rows(std::byte* to, std::size_t pitch, fill_value value, rectangle size) {
  for (std::size_t row = 0; row < size.rows; ++row) {
    std::byte* const start = to + row * pitch;
    if (value.bytes == 1) {
      std::memset(start, static_cast<int>(value.bits), size.width);
      continue;
    }
    for (std::size_t at = 0; at < size.width; at += value.bytes)
      std::memcpy(start + at, &value.bits, value.bytes);
  }
}

fill_value byte_value(int value) { return {static_cast<unsigned char>(value), 1}; }

// Without data, a copy carries over only which bytes were written. A small one to the host gives zeros.
void copy_coverage(const world& w, const copy_end& to, const copy_end& from, rectangle size) {
  const std::size_t missing = from.tracked() ? from.known.unwritten() : 0;
  if (!to.tracked()) {
    if (missing != 0)
      w.report("unwritten", std::to_string(missing) + " bytes that nothing wrote reach the host");
    if (size.width * size.rows <= 64 * mib) fill_rows(to.open(), to.pitch, byte_value(0), size);
    return;
  }
  std::vector<std::pair<std::size_t, std::size_t>> gaps;
  for (std::size_t row = 0; missing != 0 && row < size.rows; ++row) {
    const std::size_t source = from.known.offset + row * from.pitch;
    const std::size_t target = to.known.offset + row * to.pitch;
    from.known.memory->written.for_each_gap(
        source, source + size.width, [&](std::size_t begin, std::size_t end) {
          gaps.emplace_back(begin - source + target, end - source + target);
        });
  }
  to.known.mark_written();
  for (const auto& [begin, end] : gaps) to.known.memory->written.remove(begin, end);
}

void run_copy(const world& w, const copy_end& to, const copy_end& from, rectangle size) {
  if (!w.setup.compute && (to.tracked() || from.tracked())) return copy_coverage(w, to, from, size);
  copy_rows(to.open(), to.pitch, from.open(), from.pitch, size);
  if (to.tracked()) to.known.mark_written();
}

void wait_for_stream(world& w, stream& on) {
  join_implicit(w, on);
  wait_for(w, on.reached);
  w.throw_if_sticky();
}

cudaError_t copy(call which, void* target, std::size_t target_pitch, const void* source,
                 std::size_t source_pitch, rectangle size, cudaMemcpyKind kind, cudaStream_t handle) {
  return cuda_call(which, [&](world& w) {
    auto& on = find_stream(w, handle);
    if (size.empty()) return;
    const auto to = find_end(w, "the destination", target, target_pitch, size, access::write);
    auto from = find_end(w, "the source", source, source_pitch, size, access::read);
    check_direction(w, to, from, kind);
    const bool synchronous = which == call::cudaMemcpy || which == call::cudaMemcpy2D;

    // Pageable memory is staged before the call returns, but reaches the device later, even in cudaMemcpy.
    std::shared_ptr<std::byte> staged;
    const bool stages = from.pageable != nullptr && to.on_device() && !on.capturing;
    if (stages && synchronous) wait_for_stream(w, on);
    if (stages && (w.setup.compute || !to.tracked())) {
      staged = make_storage(size.width * size.rows);
      copy_rows(staged.get(), size.width, from.pageable, from.pitch, size);
      from = {{}, staged.get(), size.width};
    }

    work job{w.current_call,
             {},
             [&w, to, from, size, staged] { run_copy(w, to, from, size); },
             size.milliseconds()};
    if (to.known.memory) job.operands.push_back(to.known);
    if (from.known.memory) job.operands.push_back(from.known);
    submit(w, on, std::move(job));

    const bool within_device = to.tracked() && from.tracked();
    const bool host_waits = to.pageable != nullptr || (!to.on_device() && !from.on_device()) ||
                            (synchronous && !within_device && !(stages && to.tracked()));
    if (host_waits && !on.capturing) wait_for_stream(w, on);
  });
}

cudaError_t fill(call which, void* target, std::size_t pitch, fill_value value, rectangle size,
                 cudaStream_t handle) {
  return cuda_call(which, [&](world& w) {
    auto& on = find_stream(w, handle);
    if (size.empty()) return;
    require(target != nullptr && (size.rows == 1 || size.width <= pitch));
    const auto to = resolve(w, "the destination", target, {size.width, pitch, size.rows}, access::write,
                            cudaErrorInvalidValue);
    const auto run = [&w, to, pitch, value, size] {
      if (w.setup.compute || to.memory->host_visible()) fill_rows(to.open(), pitch, value, size);
      to.mark_written();
    };
    submit(w, on, {w.current_call, {to}, run, size.milliseconds()});
    const bool synchronous = which == call::cudaMemset || which == call::cudaMemset2D;
    if (synchronous && to.memory->host_visible()) wait_for_stream(w, on);
  });
}

}  // namespace

cudaError_t fill_elements(call which, void* to, fill_value value, std::size_t count, cudaStream_t on) {
  return fill(which, to, count * value.bytes, value, {count * value.bytes, 1}, on);
}

SIM_EXPORT cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return copy(call::cudaMemcpy, to, bytes, from, bytes, {bytes, 1}, kind, nullptr);
}

SIM_EXPORT cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                                       cudaStream_t on) {
  return copy(call::cudaMemcpyAsync, to, bytes, from, bytes, {bytes, 1}, kind, on);
}

SIM_EXPORT cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                                    std::size_t width, std::size_t rows, cudaMemcpyKind kind) {
  return copy(call::cudaMemcpy2D, to, to_pitch, from, from_pitch, {width, rows}, kind, nullptr);
}

SIM_EXPORT cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                                         std::size_t from_pitch, std::size_t width, std::size_t rows,
                                         cudaMemcpyKind kind, cudaStream_t on) {
  return copy(call::cudaMemcpy2DAsync, to, to_pitch, from, from_pitch, {width, rows}, kind, on);
}

SIM_EXPORT cudaError_t cudaMemset(void* to, int value, std::size_t bytes) {
  return fill(call::cudaMemset, to, bytes, byte_value(value), {bytes, 1}, nullptr);
}

SIM_EXPORT cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t on) {
  return fill(call::cudaMemsetAsync, to, bytes, byte_value(value), {bytes, 1}, on);
}

SIM_EXPORT cudaError_t cudaMemset2D(void* to, std::size_t pitch, int value, std::size_t width,
                                    std::size_t rows) {
  return fill(call::cudaMemset2D, to, pitch, byte_value(value), {width, rows}, nullptr);
}

SIM_EXPORT cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t width,
                                         std::size_t rows, cudaStream_t on) {
  return fill(call::cudaMemset2DAsync, to, pitch, byte_value(value), {width, rows}, on);
}

}  // namespace sim
