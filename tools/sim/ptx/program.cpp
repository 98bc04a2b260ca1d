// Runs the warps of a block. The lanes of a warp go together until a branch parts them; those that are
// furthest behind then run first, so that they meet the others again.
#include <numeric>

#include "ptx/code.hpp"

namespace sim::ptx {

struct block_state {
  explicit block_state(const code& kernel) : shared(kernel.shared_bytes) {}

  shared_memory shared;
  std::vector<std::vector<std::byte>> files;  // of each warp
};

namespace {

using flow = instruction::flow;

class warp_runner {
 public:
  warp_runner(const code& kernel, const warp& state)
      : instructions_(kernel.instructions), state_(state), paths_{{0, all_lanes}} {}

  /// Runs until each lane has ended, or waits at a barrier. False if all have ended.
  bool run() {
    for (;;) {
      path* next = nullptr;
      for (path& each : paths_) next = !waits(each) && (next == nullptr || each.at < next->at) ? &each : next;
      if (next == nullptr) break;
      const path taken = *next;
      paths_.erase(paths_.begin() + (next - paths_.data()));
      follow(taken);
    }
    if (paths_.size() > 1 || (!paths_.empty() && instructions_[paths_[0].at].kind != flow::barrier))
      throw kernel_fault{"race", "only some lanes of a warp reach a barrier, a shuffle or WMMA"};
    return !paths_.empty();
  }

  [[nodiscard]] bool is_whole() const { return !paths_.empty() && paths_[0].lanes == all_lanes; }
  void pass_barrier() { ++paths_[0].at; }

 private:
  struct path {
    std::size_t at;
    mask lanes;
  };

  [[nodiscard]] bool waits(const path& p) const {
    const flow kind = instructions_[p.at].kind;
    return kind == flow::barrier || (kind == flow::collective && p.lanes != all_lanes);
  }

  void leave(path p) {
    if (p.lanes == 0) return;
    for (path& other : paths_) {
      if (other.at == p.at) return void(other.lanes |= p.lanes);
    }
    paths_.push_back(p);
  }

  void follow(path p) {
    profile* const counts = state_.how.profile;
    for (;;) {
      const instruction& in = instructions_[p.at];
      const mask active = (state_.predicate(in.guard) ^ in.inverts_guard) & p.lanes;
      if (counts != nullptr) {
        ++counts->instructions;
        counts->multiply_adds += in.is_multiply_add ? 1 : 0;
      }
      if (in.kind == flow::branch && active == p.lanes) {
        p.at = static_cast<std::size_t>(in.number);
      } else if ((in.kind == flow::branch || in.kind == flow::end) && active != 0) {
        if (in.kind == flow::branch) leave({static_cast<std::size_t>(in.number), active});
        return leave({p.at + 1, p.lanes & ~active});
      } else {
        if (active != 0) in.run(state_, in, active);
        ++p.at;
      }
      const instruction& next = instructions_[p.at];
      if ((next.kind != flow::plain && waits(p)) || (next.is_label && !paths_.empty())) return leave(p);
    }
  }

  const std::vector<instruction>& instructions_;
  warp state_;
  std::vector<path> paths_;
};

void set_special_registers(const code& kernel, const warp& w, unsigned block) {
  for (const auto& [name, at] : kernel.special_registers) {
    lanes<std::uint32_t> values;
    values.fill(name == "%ctaid.x" ? block : name == "%nctaid.x" ? w.how.blocks : w.how.threads);
    if (name == "%tid.x") std::iota(values.begin(), values.end(), w.first_thread);
    w.set(at, values, all_lanes);
  }
}

}  // namespace

program::program(std::string_view text)
    : code_(std::make_unique<code>(parse(text))), state_(std::make_unique<block_state>(*code_)) {}
program::~program() = default;

const std::string& program::entry() const { return code_->entry; }
std::size_t program::parameter_bytes() const { return code_->parameter_bytes; }
int program::target() const { return code_->target; }

void program::run_block(const launch& how, unsigned block) {
  if (how.threads % warp_size != 0) throw kernel_fault{"unsimulated", "only blocks of whole warps are known"};
  const unsigned count = how.threads / warp_size;
  if (state_->files.size() < count) state_->files.resize(count, code_->initial_file);
  state_->shared.begin_block();
  std::vector<warp_runner> warps;
  warps.reserve(count);
  for (unsigned i = 0; i < count; ++i) {
    const warp state{state_->files[i].data(), i * warp_size, code_->parameter_bytes, how, state_->shared};
    set_special_registers(*code_, state, block);
    warps.emplace_back(*code_, state);
  }
  for (;;) {
    bool any_waits = false;
    for (warp_runner& each : warps) any_waits = each.run() || any_waits;
    if (!any_waits) return;
    for (warp_runner& each : warps) {
      if (!each.is_whole())
        throw kernel_fault{"race", "some threads of a block end while others wait at a barrier"};
      each.pass_barrier();
    }
    state_->shared.pass_barrier();
    if (how.profile != nullptr) how.profile->instructions += count;
  }
}

}  // namespace sim::ptx
