// An engine with its knobs set, from cuDNN's rankings or from a stored choice, and the plan built from it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <convguard/detail/gpu/engine_choice.hpp>
#include <convguard/detail/gpu/operation_graph.hpp>

namespace convguard::detail {

/// Up to `room` new descriptors, filled from an attribute that lists them.
inline std::vector<descriptor> read_descriptors(const descriptor& from, descriptor::attribute name,
                                                cudnnBackendDescriptorType_t type, std::size_t room) {
  std::vector<descriptor> found;
  if (room == 0) return found;
  std::vector<cudnnBackendDescriptor_t> raw(room);
  for (cudnnBackendDescriptor_t& each : raw) each = found.emplace_back(type).get();
  const std::size_t count = from.read_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, raw.data());
  while (found.size() > count) found.pop_back();
  return found;
}

class engine_config {
 public:
  /// Takes a finalized engine configuration of `operations`.
  CONVGUARD_COLD engine_config(std::shared_ptr<const graph> operations, descriptor config)
      : graph_(std::move(operations)), config_(std::move(config)) {
    const descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t raw = engine.get();
    config_.read_raw(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &raw);
    number_ = engine.read<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    numerical_ = read_notes(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
    behaviour_ = read_notes(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
    if (compiles()) keep_nvrtc_loaded();
  }

  CONVGUARD_COLD static engine_config rebuild(std::shared_ptr<const graph> operations,
                                              const engine_choice& stored, const target& device) {
    std::vector<descriptor> parts;
    std::vector<cudnnBackendDescriptor_t> knobs;
    for (const knob& k : stored.knobs) {
      descriptor& d = parts.emplace_back(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
      d.set_raw(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &k.type);
      d.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, k.value).finalize();
      knobs.push_back(d.get());
    }
    descriptor& engine = parts.emplace_back(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, operations->get());
    device.attach(engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, stored.engine), target::stage::engine)
        .finalize();
    descriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    config.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    if (!knobs.empty()) {
      config.set_raw(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR, knobs.size(),
                     knobs.data());
    }
    config.finalize();
    engine_config result(std::move(operations), std::move(config));
    result.parts_ = std::move(parts);
    return result;
  }

  [[nodiscard]] std::int64_t number() const { return number_; }
  [[nodiscard]] bool has(cudnnBackendNumericalNote_t note) const { return (numerical_ >> note & 1U) != 0; }
  [[nodiscard]] bool has(cudnnBackendBehaviorNote_t note) const { return (behaviour_ >> note & 1U) != 0; }
  [[nodiscard]] bool tensor_core() const { return has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE); }
  [[nodiscard]] bool compiles() const { return has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION); }

  [[nodiscard]] engine_choice to_choice() const {
    constexpr std::size_t most_knobs = 24;  // no engine has half as many
    engine_choice result{number_, {}, graph_ != nullptr && graph_->has_dynamic_shapes()};
    for (const descriptor& d : read_descriptors(config_, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, most_knobs)) {
      knob& k = result.knobs.emplace_back();
      d.read_raw(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &k.type);
      k.value = d.read<std::int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
    }
    return result;
  }

  /// From the configuration where cuDNN tells (9.2 on), since building a plan can mean compiling one.
  std::size_t workspace_bytes(const target& device) {
#if CUDNN_VERSION >= 90200
    if (!workspace_ && device.cudnn_version() >= 90200) {
      workspace_ = static_cast<std::size_t>(config_.read<std::int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE));
    }
#endif
    if (!workspace_) build(device);
    return workspace_.value_or(0);
  }

  /// Builds the plan, once. Its figure for the workspace then replaces the configuration's.
  CONVGUARD_COLD void build(const target& device) {
    if (plan_.get() != nullptr) return;
    if (compiles() && !graph_->has_dynamic_shapes()) try_dynamic_shapes(device);
    descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    device.attach(plan, target::stage::plan).set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config_);
    if (graph_->has_dynamic_shapes()) {
      device.kernels().finalize(plan, graph_->what(), {graph_, &graph_->get()}, kernel_cache_);
    } else {
      plan.finalize();
    }
    [[maybe_unused]] static const int watching =
        os::watch_for_exit();  // by now cuDNN has loaded its engine libraries
    workspace_ = static_cast<std::size_t>(plan.read<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
    plan_ = std::move(plan);
  }

  [[nodiscard]] cudnnBackendDescriptor_t plan() const { return plan_.get(); }

 private:
  /// Becomes the same engine on a graph with dynamic shapes, if cuDNN takes that.
  void try_dynamic_shapes(const target& device) try {
    if (!kernel_cache_is_sound(graph_->what(), device.cudnn_version())) return;
    engine_config dynamic =
        rebuild(std::make_shared<graph>(graph_->what(), device, true), to_choice(), device);
    if (dynamic.numerical_ == numerical_ && dynamic.behaviour_ == behaviour_) std::swap(*this, dynamic);
  } catch (const call_failure& failure) {
    if (!is_refusal(failure.cudnn_status())) throw;
  }

  /// As a set of bits. A newer library may know more notes than our header does.
  static std::uint64_t read_notes(const descriptor& engine, descriptor::attribute name,
                                  cudnnBackendAttributeType_t type) {
    std::array<unsigned, 64> notes{};
    const std::size_t count = std::min(notes.size(), engine.read_raw(name, type, notes.size(), notes.data()));
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < count; ++i) bits |= notes[i] < 64 ? std::uint64_t{1} << notes[i] : 0;
    return bits;
  }

  std::shared_ptr<const graph> graph_;  // cuDNN does not promise to copy what a descriptor refers to
  std::shared_ptr<const void> kernel_cache_;
  std::vector<descriptor> parts_;
  descriptor config_;
  descriptor plan_;
  std::optional<std::size_t> workspace_;
  std::int64_t number_ = -1;
  std::uint64_t numerical_ = 0;
  std::uint64_t behaviour_ = 0;
};

inline bool is_winograd(const engine_config& engine, direction way) {
  // The filter gradient's non-fused Winograd engine lacks the note, in each release tried from 9.18 to 9.29.
  constexpr std::int64_t winograd_without_note = 17;
  return engine.has(CUDNN_NUMERICAL_NOTE_WINOGRAD) ||
         (way == direction::backward_filter && engine.number() == winograd_without_note);
}

/// Such engines round more than a direct sum does.
inline bool is_winograd_or_fft(const engine_config& engine, direction way) {
  return is_winograd(engine, way) || engine.has(CUDNN_NUMERICAL_NOTE_FFT);
}

/// cuDNN's catch-all, which takes nearly any problem and is slow at all.
inline bool is_generic(const engine_config& engine, direction way) {
  return !engine.compiles() &&
         (engine.number() == 0 || (way == direction::backward_filter && engine.number() == 1));
}

/// One of cuDNN's rankings. The whole list costs twenty times what its first entry does, and the first
/// nearly always serves, so it is fetched in growing portions.
class ranking {
 public:
  ranking(std::shared_ptr<const graph> operations, cudnnBackendHeurMode_t mode, const target& device)
      : graph_(std::move(operations)) {
    heuristics_.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_->get())
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    device.attach(heuristics_, target::stage::heuristics).finalize();
  }

  /// Null past the end.
  std::shared_ptr<engine_config> at(std::size_t rank) {
    while (rank >= fetched_.size() && !complete_) fetch_more();
    return rank < fetched_.size() ? fetched_[rank] : nullptr;
  }

 private:
  CONVGUARD_COLD void fetch_more() {
    const std::size_t room = std::max<std::size_t>(1, 8 * fetched_.size());
    std::vector<descriptor> configs = read_descriptors(heuristics_, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                       CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, room);
    for (std::size_t i = fetched_.size(); i < configs.size(); ++i) {
      fetched_.push_back(std::make_shared<engine_config>(graph_, std::move(configs[i])));
    }
    complete_ = configs.size() < room;
  }

  std::shared_ptr<const graph> graph_;
  descriptor heuristics_{CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR};
  std::vector<std::shared_ptr<engine_config>> fetched_;
  bool complete_ = false;
};

}  // namespace convguard::detail
