#include "driver/checked_launch.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include <convguard/detail/kernels/cpu_machine.hpp>

#include "core/queue.hpp"
#include "cudnn/kernel.hpp"

namespace sim {

namespace {

namespace own = convguard::detail::kernels;

struct kernel_tensor {
  own::operand own::arguments::*member;
  const char* noun;
};
constexpr std::array<kernel_tensor, 8> kernel_tensors{
    {{&own::arguments::output, "the output"},
     {&own::arguments::first, "the first input"},
     {&own::arguments::second, "the second input"},
     {&own::arguments::scale, "the scale"},
     {&own::arguments::bias, "the bias"},
     {&own::arguments::residual, "the residual"},
     {&own::arguments::second_bias, "the second bias"},
     {&own::arguments::second_residual, "the second residual"}}};
constexpr std::size_t output_slot = 0;

// In the order of `kernel_tensors`. One that is absent has no memory.
using kernel_uses = std::array<operand, kernel_tensors.size()>;

tensor layout_of(const own::operand& t) {
  return {static_cast<cudnnDataType_t>(convguard::detail::row_of(t.type).cudnn_code),
          {t.extents.begin(), t.extents.end()},
          {t.strides.begin(), t.strides.end()}};
}

// The memory of one launch. The kernel sees addresses that hold a tensor's slot and its true alignment.
class checked_memory {
 public:
  checked_memory(const world& w, const kernel_uses& uses, own::arguments& given) : w_{w}, uses_{uses} {
    const operand& output = uses[output_slot];
    stored_.resize(output.shape.span());
    for (std::size_t slot = 0; slot < uses.size(); ++slot) {
      const operand& use = uses[slot];
      if (!use.memory) continue;
      view& v = views_[slot];
      v.data = use.open();
      v.span = use.shape.span();
      v.meets_output = use.memory == output.memory && use.offset < output.end() && output.offset < use.end();
      if (!use.shape.dense()) {
        v.in_gap.assign(v.span, true);
        use.shape.for_each_run(0, [&](std::size_t begin, std::size_t end) {
          std::fill_n(v.in_gap.begin() + static_cast<std::ptrdiff_t>(begin), end - begin, false);
        });
      }
      std::uint64_t& address = (given.*kernel_tensors[slot].member).address;
      address = (slot + 1) << slot_shift | address % 256;
    }
  }

  template <std::size_t Bytes>
  std::byte* reach(std::uint64_t address, std::int64_t byte, bool writes) {
    const std::size_t slot = (address >> slot_shift) - 1;
    const auto at = static_cast<std::size_t>(byte);
    if (slot >= views_.size()) w_.refuse("out-of-bounds", "a tensor is absent", cudaErrorIllegalAddress);
    const view& v = views_[slot];
    if (at >= v.span || at + Bytes > v.span) fail("out-of-bounds", slot, byte, "lies outside it");
    if ((address + at) % Bytes != 0)
      fail("misaligned", slot, byte, "is misaligned", cudaErrorMisalignedAddress);
    if (writes || v.meets_output || !v.in_gap.empty()) check_each_byte(slot, at, Bytes, writes);
    return v.data + at;
  }

  void mark_written() const {
    const operand& output = uses_[output_slot];
    for (auto end = stored_.begin(); end != stored_.end();) {
      const auto begin = std::find(end, stored_.end(), 1);
      end = std::find(begin, stored_.end(), 0);
      if (begin == end) return;
      output.memory->written.add(output.offset + static_cast<std::size_t>(begin - stored_.begin()),
                                 output.offset + static_cast<std::size_t>(end - stored_.begin()));
    }
  }

 private:
  static constexpr unsigned slot_shift = 32;

  struct view {
    std::byte* data = nullptr;
    std::size_t span = 0;
    bool meets_output = false;
    std::vector<bool> in_gap;  // empty if it has none
  };

  void check_each_byte(std::size_t slot, std::size_t first, std::size_t count, bool writes) {
    const view& v = views_[slot];
    const auto byte = static_cast<std::int64_t>(first);
    if (writes && slot != output_slot) fail("out-of-bounds", slot, byte, "writes to it");
    for (std::size_t at = first; at < first + count; ++at) {
      if (!v.in_gap.empty() && v.in_gap[at]) fail("out-of-bounds", slot, byte, "lies between its elements");
      const std::size_t in_output = uses_[slot].offset + at - uses_[output_slot].offset;
      if (!v.meets_output || in_output >= stored_.size()) continue;
      if (stored_[in_output] != 0)
        fail("race", slot, byte, "follows a store to that place in the same launch");
      stored_[in_output] = writes ? 1 : 0;
    }
  }

  [[noreturn]] [[gnu::noinline]] void fail(const char* kind, std::size_t slot, std::int64_t byte,
                                           const char* fault,
                                           cudaError_t status = cudaErrorIllegalAddress) const {
    w_.refuse(kind,
              "an access to byte " + std::to_string(byte) + " of " + kernel_tensors[slot].noun + " " + fault,
              status);
  }

  const world& w_;
  const kernel_uses& uses_;
  std::array<view, kernel_tensors.size()> views_;
  std::vector<char> stored_;  // for each byte of the output
};

struct checking_machine : own::cpu_machine {
  static constexpr bool has_wide_accesses = true;

  checked_memory* memory = nullptr;

  template <std::size_t Bytes>
  [[nodiscard]] own::words<Bytes> load(std::uint64_t address, std::int64_t byte) const {
    own::words<Bytes> raw{};
    std::memcpy(raw.data(), memory->reach<Bytes>(address, byte, false), Bytes);
    return raw;
  }
  template <std::size_t Bytes>
  void store(std::uint64_t address, std::int64_t byte, const own::words<Bytes>& raw) const {
    std::memcpy(memory->reach<Bytes>(address, byte, true), raw.data(), Bytes);
  }
};

void run_checked(world& w, own::kernel which, unsigned blocks, own::arguments given,
                 const kernel_uses& uses) {
  if (!w.setup.compute) {
    // Adding to what was never written gives garbage, so that covers nothing new.
    if (uses[output_slot].mode == access::write) uses[output_slot].mark_written();
    return;
  }
  checked_memory memory{w, uses, given};
  try {
    own::run_grid(which, blocks, checking_machine{{}, &memory}, given);
  } catch (const cuda_failure& crash) {
    w.sticky = crash.status;
  }
  memory.mark_written();
}

}  // namespace

void submit_checked(world& w, stream& on, own::kernel which, unsigned blocks, const own::arguments& given) {
  kernel_uses uses;
  std::vector<operand> present;
  double milliseconds = 0.004;
  for (std::size_t slot = 0; slot < uses.size(); ++slot) {
    const own::operand& t = given.*kernel_tensors[slot].member;
    if (t.address == 0) continue;
    const tensor layout = layout_of(t);
    const access mode = slot != output_slot ? access::read : given.beta != 0 ? access::update : access::write;
    try {
      uses[slot] = kernel_operand(w, on.device, kernel_tensors[slot].noun, as_handle<const void*>(t.address),
                                  footprint{layout}, layout.element_bytes(), mode);
    } catch (const cuda_failure& crash) {
      return submit_crash(w, on, crash.status);
    }
    present.push_back(uses[slot]);
    milliseconds += static_cast<double>(layout.bytes()) * 1e-9;
  }
  submit(w, on,
         {w.current_call, std::move(present),
          [&w, which, blocks, given, uses] { run_checked(w, which, blocks, given, uses); }, milliseconds});
}

}  // namespace sim
