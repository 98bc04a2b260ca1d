#include "driver/checked_launch.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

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
class checked_memory final : public ptx::global_memory {
 public:
  checked_memory(const kernel_uses& uses, own::arguments& given) : uses_{uses} {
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
      v.address = address = (slot + 1) << slot_shift | address % 256;
    }
  }

  std::byte* reach(std::uint64_t address, std::size_t bytes, bool writes) override {
    const std::size_t slot = ((address + (std::uint64_t{1} << (slot_shift - 1))) >> slot_shift) - 1;
    if (slot >= views_.size() || views_[slot].data == nullptr)
      throw ptx::kernel_fault{"out-of-bounds", "an access is to no tensor"};
    const view& v = views_[slot];
    const std::size_t at = address - v.address;
    if (at >= v.span || at + bytes > v.span)
      fail("out-of-bounds", slot, static_cast<std::int64_t>(at), "lies outside it");
    if (writes || v.meets_output || !v.in_gap.empty()) check_each_byte(slot, at, bytes, writes);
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
  static constexpr unsigned slot_shift = 48;

  struct view {
    std::byte* data = nullptr;
    std::uint64_t address = 0;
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

  [[noreturn]] [[gnu::noinline]] static void fail(const char* kind, std::size_t slot, std::int64_t byte,
                                                  const char* fault) {
    throw ptx::kernel_fault{
        kind, "an access to byte " + std::to_string(byte) + " of " + kernel_tensors[slot].noun + " " + fault};
  }

  const kernel_uses& uses_;
  std::array<view, kernel_tensors.size()> views_;
  std::vector<char> stored_;  // for each byte of the output
};

void run_checked(world& w, ptx::program& kernel, unsigned blocks, own::arguments given,
                 const kernel_uses& uses) {
  if (!w.setup.compute && !uses[output_slot].memory->host_visible()) {
    // Adding to what was never written gives garbage, so that covers nothing new.
    if (uses[output_slot].mode == access::write) uses[output_slot].mark_written();
    return;
  }
  checked_memory memory{uses, given};
  try {
    for (unsigned block = 0; block < blocks; ++block)
      kernel.run_block({&given, blocks, own::block_size, memory}, block);
  } catch (const ptx::kernel_fault& crash) {
    w.report(crash.kind, kernel.entry() + ": " + crash.what);
    w.sticky =
        std::string_view{crash.kind} == "misaligned" ? cudaErrorMisalignedAddress : cudaErrorIllegalAddress;
  }
  memory.mark_written();
}

}  // namespace

void submit_checked(world& w, stream& on, ptx::program& kernel, unsigned blocks,
                    const own::arguments& given) {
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
          [&w, &kernel, blocks, given, uses] { run_checked(w, kernel, blocks, given, uses); }, milliseconds});
}

}  // namespace sim
