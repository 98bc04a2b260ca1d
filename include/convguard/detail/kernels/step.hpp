// A step that a kernel of ours does: on the device, or else on the CPU, from the same source.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include <convguard/detail/gpu/strided_copy.hpp>
#include <convguard/detail/kernels/cpu_machine.hpp>
#include <convguard/detail/kernels/driver.hpp>

namespace convguard::detail::kernels {

class step {
 public:
  using loaded = std::array<std::optional<loaded_kernel>, module_texts.size()>;

  explicit step(const kernel_step& planned) : work_(planned.work), task_(planned.what) {}

  [[nodiscard]] const task& what() const { return task_; }
  [[nodiscard]] bool is_loaded() const { return code_.has_value(); }

  /// `known` holds the kernels that other steps have loaded. Throws `call_failure`.
  void load(loaded& known, int multiprocessors) {
    launches_ = launch_planner::plan(work_, task_.p, multiprocessors, true);
    std::optional<loaded_kernel>& code = known[static_cast<size_t>(launches_[0].which)];
    if (!code) code.emplace(launches_[0].which);
    code_ = code;
  }

  /// Makes the CPU do this step.
  void unload() { code_.reset(); }

  /// `at` has the addresses of its own task. Unless it is loaded, it waits for the stream. Throws
  /// `call_failure`.
  void run(const addresses& at, cudaStream_t stream) {
    has_begun_ = false;
    if (!code_) return run_on_cpu(at, stream);
    for (launch& each : launches_) {
      set_addresses(each.given, task_.p.direction, at);
      code_->start(each, stream);
      has_begun_ = true;
    }
  }

  /// After `run` has thrown: whether it may have written. A launch that the driver refuses has not.
  [[nodiscard]] bool has_begun() const { return has_begun_; }

 private:
  void run_on_cpu(const addresses& on_device, cudaStream_t stream) {
    const role written = output_role(task_.p.direction);
    problem compact = task_.p;
    std::array<cpu_copy, all_roles.size()> copies;
    addresses at{};
    for (const role r : all_roles) {
      tensor_desc* const t = find_tensor(compact, r);
      if (t == nullptr || t->shape.empty()) continue;
      cpu_copy& copy = copies[index(r)] = cpu_copy(*t);
      if (r != written || compact.beta != 0) copy.fetch(on_device[index(r)], stream);
      *t = copy.desc();
      at[index(r)] = copy.data();
    }
    for (launch& each : launch_planner::plan(work_, compact, 1, cpu_machine::has_wide_accesses)) {
      set_addresses(each.given, compact.direction, at);
      run_grid(each.which, each.blocks, cpu_machine{}, each.given);
    }
    has_begun_ = true;
    copies[index(written)].send(on_device[index(written)], stream);
  }

  kernel_work work_;
  task task_;
  std::vector<launch> launches_;
  std::optional<loaded_kernel> code_;
  bool has_begun_ = false;
};

}  // namespace convguard::detail::kernels
