// cuDNN's backend API as a careful programmer calls it by hand. It uses none of convguard's logic, only its
// description of a problem: 2-D, unfused, with a value for each axis in the geometry.
#pragma once

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <convguard/core/problem.hpp>

namespace bench::backend {

struct failure : std::runtime_error {
  explicit failure(cudnnStatus_t given) : std::runtime_error(cudnnGetErrorString(given)), status(given) {}

  cudnnStatus_t status;
};

inline void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw failure(status);
}

struct destroy {
  void operator()(cudnnBackendDescriptor_t raw) const { cudnnBackendDestroyDescriptor(raw); }
};
using object = std::unique_ptr<void, destroy>;

inline object create(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t raw = nullptr;
  check(cudnnBackendCreateDescriptor(type, &raw));
  return object(raw);
}

template <class T>
void set(const object& on, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
  check(cudnnBackendSetAttribute(on.get(), name, type, 1, &value));
}
inline void set(const object& on, cudnnBackendAttributeName_t name, const object& part) {
  set(on, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
}
inline void set(const object& on, cudnnBackendAttributeName_t name, const convguard::dims& values) {
  const auto count = static_cast<std::int64_t>(values.size());
  check(cudnnBackendSetAttribute(on.get(), name, CUDNN_TYPE_INT64, count, values.begin()));
}

/// Returns how many values cuDNN has, which may be more than `room`.
inline std::size_t get(const object& from, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       std::size_t room, void* values) {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(from.get(), name, type, static_cast<std::int64_t>(room), &count, values));
  return static_cast<std::size_t>(count);
}

inline constexpr std::array<std::int64_t, 3> uids{'x', 'w', 'y'};

struct plan {
  object built;
  std::int64_t engine = -1;
  std::size_t workspace_bytes = 0;
  bool tensor_core = false;
  bool fft = false;

  void launch(cudnnHandle_t handle, const object& pack) const {
    check(cudnnBackendExecute(handle, built.get(), pack.get()));
  }
};

inline object variant_pack(const convguard::buffers& at, void* workspace) {
  const std::array<void*, 3> pointers{at.x, at.w, at.y};
  object pack = create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  check(cudnnBackendSetAttribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3,
                                 pointers.data()));
  check(cudnnBackendSetAttribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 3,
                                 uids.data()));
  set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
  check(cudnnBackendFinalize(pack.get()));
  return pack;
}

/// Whether the engine with this number may be used. An empty one allows all.
using engine_test = std::function<bool(std::int64_t)>;

/// An operation graph. It must outlive the plans that it builds.
class graph {
 public:
  graph(cudnnHandle_t handle, const convguard::problem& p, engine_test allowed = {})
      : handle_(handle), allowed_(std::move(allowed)), half_(p.x.type == convguard::dtype::f16) {
    const std::array tensors{&p.x, &p.w, &p.y};
    for (std::size_t i = 0; i < tensors.size(); ++i) tensors_[i] = describe(*tensors[i], uids[i]);

    set(window_, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    set(window_, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
    set(window_, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, std::int64_t{2});
    set(window_, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, p.geometry.pad_begin);
    set(window_, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, p.geometry.pad_end);
    set(window_, CUDNN_ATTR_CONVOLUTION_DILATIONS, p.geometry.dilations);
    set(window_, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, p.geometry.strides);
    check(cudnnBackendFinalize(window_.get()));

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define BENCH_OPERATION(kind, way, x, w, y)                                                \
  operation_ = create(CUDNN_BACKEND_OPERATION_CONVOLUTION_##kind##_DESCRIPTOR);            \
  set(operation_, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##x, tensors_[0]);              \
  set(operation_, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##w, tensors_[1]);              \
  set(operation_, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##y, tensors_[2]);              \
  set(operation_, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_CONV_DESC, window_);            \
  set(operation_, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_ALPHA, CUDNN_TYPE_FLOAT, 1.0F); \
  set(operation_, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_BETA, CUDNN_TYPE_FLOAT, 0.0F)
    if (p.direction == convguard::direction::forward) {
      BENCH_OPERATION(FORWARD, FORWARD, X, W, Y);
    } else if (p.direction == convguard::direction::backward_data) {
      BENCH_OPERATION(BACKWARD_DATA, BWD_DATA, DX, W, DY);
    } else {
      BENCH_OPERATION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY);
    }
#undef BENCH_OPERATION
    check(cudnnBackendFinalize(operation_.get()));

    set(graph_, CUDNN_ATTR_OPERATIONGRAPH_OPS, operation_);
    set(graph_, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_);
    check(cudnnBackendFinalize(graph_.get()));
  }

  /// The first `room` engine configurations of a ranking; with no `room`, all of them.
  [[nodiscard]] std::vector<object> ranked(cudnnBackendHeurMode_t mode,
                                           std::optional<std::size_t> room = std::nullopt) const {
    const object heuristics = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    set(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_);
    set(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    check(cudnnBackendFinalize(heuristics.get()));
    const auto fetch = [&](std::size_t count, void* into) {
      return get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, into);
    };
    std::vector<object> configs(room ? *room : fetch(0, nullptr));
    std::vector<cudnnBackendDescriptor_t> raw;
    raw.reserve(configs.size());
    for (object& config : configs) raw.push_back((config = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)).get());
    if (!raw.empty()) configs.resize(std::min(raw.size(), fetch(raw.size(), raw.data())));
    return configs;
  }

  /// A configuration with default knobs for each engine that takes one, whether or not it is ranked.
  [[nodiscard]] std::vector<object> each_engine() const {
    std::int64_t count = 0;
    get(graph_, CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, CUDNN_TYPE_INT64, 1, &count);
    std::vector<object> configs;
    for (std::int64_t number = 0; number < count; ++number) {
      const object& engine = engines_.emplace_back(create(CUDNN_BACKEND_ENGINE_DESCRIPTOR));
      set(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_);
      set(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, number);
      if (cudnnBackendFinalize(engine.get()) != CUDNN_STATUS_SUCCESS) continue;
      object config = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      set(config, CUDNN_ATTR_ENGINECFG_ENGINE, engine);
      if (cudnnBackendFinalize(config.get()) == CUDNN_STATUS_SUCCESS) configs.push_back(std::move(config));
    }
    return configs;
  }

  /// Nothing if it does not build, or if convguard's default policy would not take it either: it compiles at
  /// run time, lowers the inputs' precision, or sums f16 in 16 bits. `config` must outlive the plan.
  [[nodiscard]] std::optional<plan> build(const object& config) const try {
    const object engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t raw = engine.get();
    get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &raw);
    const notes numerical(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
    const notes behaviour(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
    if (behaviour.has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) ||
        numerical.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
        (half_ && numerical.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)))
      return std::nullopt;

    plan made{create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)};
    made.tensor_core = numerical.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &made.engine);
    if (allowed_ && !allowed_(made.engine)) return std::nullopt;
    made.fft = numerical.has(CUDNN_NUMERICAL_NOTE_FFT);
    set(made.built, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_);
    set(made.built, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    check(cudnnBackendFinalize(made.built.get()));
    get(made.built, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &made.workspace_bytes);
    return made;
  } catch (const failure&) {
    return std::nullopt;
  }

 private:
  struct notes {
    notes(const object& engine, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type)
        : count(std::min(values.size(), get(engine, name, type, values.size(), values.data()))) {}
    [[nodiscard]] bool has(int note) const {
      return std::count(values.data(), values.data() + count, note) > 0;
    }

    std::array<int, 32> values{};
    std::size_t count;
  };

  static object describe(const convguard::tensor_desc& t, std::int64_t uid) {
    object made = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(made, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
        t.type == convguard::dtype::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT);
    set(made, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, uid);
    set(made, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, std::int64_t{t.alignment});
    set(made, CUDNN_ATTR_TENSOR_DIMENSIONS, t.shape);
    set(made, CUDNN_ATTR_TENSOR_STRIDES, t.strides);
    check(cudnnBackendFinalize(made.get()));
    return made;
  }

  cudnnHandle_t handle_;
  engine_test allowed_;
  bool half_;
  std::array<object, 3> tensors_;
  object window_ = create(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  object operation_;
  object graph_ = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  mutable std::vector<object> engines_;  // which the configurations of `each_engine` refer to
};

/// What most wrappers run: the first engine in cuDNN's ranking that builds and fits, then the fallback list.
class first_that_fits {
 public:
  /// `peek` asks for the top entry alone before the whole list, which is the cheapest way to a plan.
  first_that_fits(cudnnHandle_t handle, const convguard::problem& p, std::size_t limit, bool peek = false,
                  engine_test allowed = {})
      : graph_(handle, p, std::move(allowed)) {
    const bool found = (peek && take(graph_.ranked(CUDNN_HEUR_MODE_A, 1), limit)) ||
                       take(graph_.ranked(CUDNN_HEUR_MODE_A), limit) ||
                       take(graph_.ranked(CUDNN_HEUR_MODE_FALLBACK), limit);
    if (!found) throw failure(CUDNN_STATUS_NOT_SUPPORTED);
  }

  [[nodiscard]] const plan& chosen() const { return plan_; }

 private:
  bool take(std::vector<object> configs, std::size_t limit) {
    for (object& config : configs) {
      std::optional<plan> built = graph_.build(config);
      if (!built || built->workspace_bytes > limit) continue;
      config_ = std::move(config);
      plan_ = std::move(*built);
      return true;
    }
    return false;
  }

  graph graph_;
  object config_;
  plan plan_;
};

}  // namespace bench::backend
