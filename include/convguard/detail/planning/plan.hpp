// A schedule with an engine for each of its convolutions: something that can be launched.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <convguard/detail/gpu/engine.hpp>
#include <convguard/detail/kernels/step.hpp>
#include <convguard/detail/planning/choice.hpp>
#include <convguard/detail/planning/estimate.hpp>

namespace convguard::detail {

/// All that it takes to repeat the last launch of a plan of one step, without touching the plan's memory.
struct bound_launch {
  cudnnBackendDescriptor_t engine_plan = nullptr;
  cudnnBackendDescriptor_t pack = nullptr;
  const void* memory = nullptr;
  std::size_t memory_bytes = 0;
};

inline engine_class class_of(const engine_config& engine, direction way) {
  if (is_generic(engine, way)) return engine_class::generic;
  return engine.tensor_core() ? engine_class::tensor_core : engine_class::other;
}

/// For one thread at a time.
class plan {
 public:
  using engines = std::vector<std::shared_ptr<engine_config>>;

  /// `chosen` holds a built engine for each sub-problem. Scratch comes first in memory, the engines'
  /// workspace after it.
  plan(const recipe& how, const schedule& steps, engines chosen, const target& device, bool steps_on_cpu)
      : recipe_(how),
        sub_problems_(steps.sub_problems),
        engines_(std::move(chosen)),
        scratch_bytes_(steps.scratch_bytes),
        slices_(steps.slices),
        steps_on_cpu_(steps_on_cpu),
        loaded_(steps_on_cpu) {
    std::vector<engine_traits> traits;
    for (const auto& engine : engines_) {
      traits.push_back({class_of(*engine, sub_problems_[0].direction), engine->workspace_bytes(device)});
      engine_bytes_ = std::max(engine_bytes_, traits.back().workspace_bytes);
    }
    estimated_seconds_ = estimate_seconds(steps, traits, device.card());
    steps_.reserve(steps.steps.size());
    for (const auto& planned : steps.steps) {
      step& s = steps_.emplace_back();
      if (const auto* convolution = std::get_if<convolve_step>(&planned)) {
        s.sub_problem = convolution->sub_problem;
        for (const role r : all_roles) {
          if (find_tensor(sub_problems_[convolution->sub_problem], r) == nullptr) continue;
          s.uids[s.operand_count] = uid_of(r);
          s.operands[s.operand_count++] = convolution->at[index(r)];
        }
        s.engine_plan = engines_[convolution->sub_problem]->plan();
        s.to = convolution->at[index(output_role(sub_problems_[convolution->sub_problem].direction))];
      } else if (const auto* own = std::get_if<kernel_step>(&planned)) {
        s.own = std::make_unique<kernels::step>(*own);
        s.to = own->what.at[index(output_role(own->what.p.direction))];
      }
    }
  }

  [[nodiscard]] std::size_t workspace_bytes() const { return scratch_bytes_ + engine_bytes_; }
  [[nodiscard]] double estimated_seconds() const { return estimated_seconds_; }
  /// A failure of `load_kernels` can make this true.
  [[nodiscard]] bool uses_host() const {
    return loaded_ && std::any_of(steps_.begin(), steps_.end(),
                                  [](const step& s) { return s.own && !s.own->is_loaded(); });
  }
  [[nodiscard]] const detail::recipe& recipe() const { return recipe_; }
  [[nodiscard]] const std::vector<problem>& sub_problems() const { return sub_problems_; }
  [[nodiscard]] const engine_config& engine(std::size_t sub_problem) const { return *engines_[sub_problem]; }

  /// Loads our own kernels onto the current device, once. Where that fails the CPU takes their steps, until
  /// it is asked `again`.
  std::optional<call_failure> load_kernels(bool again = false) try {
    if (std::exchange(loaded_, true) && (!again || steps_on_cpu_)) return std::nullopt;
    bound_ = false;
    kernels::step::loaded known;
    int multiprocessors = 0;
    for (step& s : steps_) {
      if (!s.own || s.own->is_loaded()) continue;
      if (multiprocessors == 0)
        multiprocessors = device_attribute(current_device(), cudaDevAttrMultiProcessorCount);
      s.own->load(known, multiprocessors);
    }
    return std::nullopt;
  } catch (const call_failure& failure) {
    return failure;
  }

  /// After `load_kernels`. Throws `call_failure`; `failed_sub_problem` and `touched_output` then tell how far
  /// it came. Every slice is prepared before the first is launched. With the addresses of last time it
  /// allocates nothing.
  void launch(cudnnHandle_t handle, cudaStream_t stream, const addresses& at, void* memory) {
    if (workspace_bytes() == 0) memory = nullptr;
    if (!bound_ || memory != memory_ || !same(at, at_)) bind(at, memory);
    for (next_ = 0; next_ < steps_.size(); ++next_) {
      const step& s = steps_[next_];
      if (s.own) {
        s.own->run(stream);
      } else {
        check_cudnn(cudnnBackendExecute(handle, s.engine_plan, s.pack.get()), "cudnnBackendExecute");
      }
    }
  }

  /// After a `launch` that succeeded, and until the next. Empty unless it was a single convolution.
  [[nodiscard]] bound_launch last_launch() const {
    if (steps_.size() != 1 || steps_[0].own) return {};
    return {steps_[0].engine_plan, steps_[0].pack.get(), memory_, workspace_bytes()};
  }

  /// Throws as `launch` would have.
  [[noreturn]] void fail_bound_launch(cudnnStatus_t status) {
    next_ = 0;
    throw_cudnn_failure(status, "cudnnBackendExecute");
  }

  /// Whether the last `launch` failed in a step, as opposed to before the first.
  [[nodiscard]] bool failed_in_step() const { return bound_ && next_ < steps_.size(); }

  /// The sub-problem whose engine failed to launch, if that is what happened.
  [[nodiscard]] std::optional<std::size_t> failed_sub_problem() const {
    if (!failed_in_step() || steps_[next_].own) return std::nullopt;
    return steps_[next_].sub_problem;
  }

  /// A step that cuDNN or the driver refused wrote nothing; one that failed in any other way may have.
  [[nodiscard]] bool touched_output(const call_failure& failure) const {
    if (!failed_in_step()) return false;
    const auto& own = steps_[next_].own;
    const std::size_t begun =
        next_ + ((own ? own->has_begun() : !is_refusal(failure.cudnn_status())) ? 1 : 0);
    for (std::size_t i = 0; i < begun; ++i) {
      if (steps_[i].to.base != role::scratch) return true;
    }
    return false;
  }

  [[nodiscard]] choice to_choice() const {
    choice result{recipe_, {}};
    for (const auto& engine : engines_) result.engines.push_back(engine->to_choice());
    return result;
  }

  [[nodiscard]] plan_info info() const {
    plan_info result;
    result.workspace_bytes = workspace_bytes();
    result.slices = slices_;
    result.uses_host = uses_host();
    result.rung = rung_name(recipe_);
    if (engines_.empty()) return result;
    result.engine = engines_[0]->number();
    result.fused = sub_problems_[0].bias.has_value();
    result.tensor_core = true;
    for (const auto& engine : engines_) {
      result.tensor_core = result.tensor_core && engine->tensor_core();
      result.runtime_compiled = result.runtime_compiled || engine->compiles();
      result.generic = result.generic || is_generic(*engine, sub_problems_[0].direction);
      result.winograd_or_fft =
          result.winograd_or_fft || is_winograd_or_fft(*engine, sub_problems_[0].direction);
    }
    return result;
  }

 private:
  struct step {
    cudnnBackendDescriptor_t engine_plan = nullptr;
    descriptor pack;
    std::unique_ptr<kernels::step> own;  // if null, it is an engine's
    place to;
    std::size_t sub_problem = 0;
    std::size_t operand_count = 0;
    std::array<place, all_roles.size()> operands{};
    std::array<std::int64_t, all_roles.size()> uids{};
  };

  static void* resolve(const place& p, const addresses& at, void* memory) {
    return static_cast<char*>(p.base == role::scratch ? memory : at[index(p.base)]) + p.offset;
  }
  [[nodiscard]] void* resolve(const place& p) const { return resolve(p, at_, memory_); }

  /// A finalized variant pack refuses new pointers, so each step gets a new one.
  void bind(const addresses& at, void* memory) {
    bound_ = false;
    at_ = at;
    memory_ = memory;
    void* const engine_memory = engine_bytes_ == 0 ? nullptr : resolve({role::scratch, scratch_bytes_});
    for (step& s : steps_) {
      addresses pointers{};
      if (s.own) {
        for (std::size_t i = 0; i < pointers.size(); ++i) pointers[i] = resolve(s.own->what().at[i]);
        s.own->bind(pointers);
        continue;
      }
      const std::size_t count = s.operand_count;
      for (std::size_t i = 0; i < count; ++i) pointers[i] = resolve(s.operands[i], at, memory);
      s.pack.renew(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
      s.pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers.data(), count)
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, s.uids.data(), count)
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, engine_memory)
          .finalize();
    }
    bound_ = true;
  }

  bool bound_ = false;

  addresses at_{};
  void* memory_ = nullptr;
  std::size_t next_ = 0;
  std::size_t engine_bytes_ = 0;
  std::vector<step> steps_;
  detail::recipe recipe_;
  std::vector<problem> sub_problems_;
  engines engines_;
  std::size_t scratch_bytes_;
  std::int64_t slices_;
  double estimated_seconds_ = 0;
  bool steps_on_cpu_;
  bool loaded_;
};

}  // namespace convguard::detail
