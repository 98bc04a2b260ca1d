// Questions about CUDA and cuDNN that only a card can answer. Each runs in a process of its own.
#pragma once

#include <convguard_sim/control.hpp>

#include <algorithm>
#include <exception>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <convguard/detail/gpu/engine.hpp>

#include "convguard/operands.hpp"
#include "peer.hpp"

namespace kit {

using cg::detail::concat;

struct outcome {
  std::string answer;
  /// Whether the library and the simulator assume the same. Nothing if the question could not be put.
  std::optional<bool> as_assumed;
  std::vector<std::string> observations;
  int left_out = 0;  ///< Attempts that failed, and so bear on the answer neither way.

  /// It also goes to standard error at once, where the runner finds it after a crash or a hang.
  void observe(std::string line) {
    std::cerr << concat({"observed: ", line, "\n"});
    observations.push_back(std::move(line));
  }

  /// One case against the assumption settles it. Without one, it holds only if the question was put.
  void judge(bool contradicted, bool put) {
    as_assumed = contradicted || put ? std::optional(!contradicted) : std::nullopt;
  }

  /// Observes a failure of `work` and returns false, so that the other cases can go on. Throws if the CUDA
  /// context is lost.
  template <class Work>
  bool attempt(const std::string& what, const Work& work) {
    std::cerr << concat({"trying: ", what, "\n"});
    try {
      work();
      return true;
    } catch (const std::exception& failure) {
      observe(concat({what, ": ", first_line(failure)}));
      ++left_out;
    }
    if (const cudaError_t error = cudaDeviceSynchronize(); cg::detail::is_sticky(error)) check(error);
    static_cast<void>(cudaGetLastError());
    return false;
  }
};

// In memory_experiments.cpp.
outcome engines_on_empty_card();
outcome engines_on_full_card();
outcome refusal_on_full_card();
outcome refusal_of_plan_built_on_full_card();

// In start_experiment.cpp.
outcome starting_with_little_memory();

// In launch_experiments.cpp.
outcome capture_before_first_launch();
outcome legacy_workspaces();
outcome pointer_on_new_thread();

// In numerical_experiments.cpp.
outcome relu_keeps_nan();
outcome transform_errors();

inline bool may_fill_card() { return !cg::detail::is_integrated(cg::detail::current_device()); }

inline outcome not_filled() {
  return {"Not tried, because this GPU's memory is the machine's.", std::nullopt, {}};
}

/// Runs this program again with `arguments`. Returns the object with `key` that it prints, or null.
nlohmann::json ask_new_process(const std::string& arguments, const std::string& key);

/// A square layer that keeps its size, as a line for `read_problem`. On the simulator it is a smaller one,
/// since the CPU computes.
inline std::string square_layer(const std::string& way_and_form, int filter) {
  return concat({way_and_form, sim::present() ? " 2 16 14 14 16 " : " 16 64 28 28 64 ", filter, " ", filter,
                 " ", filter / 2, " ", filter / 2, " 1 1 1"});
}

/// Between them, these have engines of every family: implicit, Winograd, FFT and cuBLASLt's products.
inline std::vector<std::string> varied_layers() {
  std::vector<std::string> lines;
  for (const char* way : {"forward", "backward-data", "backward-filter"}) {
    for (const auto& [form, filter] : {std::pair{" f32 nchw", 3}, {" f32 nchw", 1}, {" f16 nhwc", 3}})
      lines.push_back(square_layer(concat({way, form}), filter));
  }
  return lines;
}

/// A plan for each engine in cuDNN's ranking that convguard's policy allows, none of which has been launched.
class ranked_plans {
 public:
  ranked_plans(const peer& by_hand, const cg::problem& p)
      : graph_(by_hand.handle.get(), p, peer::errata_for(p)) {
    for (backend::object& config : graph_.ranked(CUDNN_HEUR_MODE_A)) {
      std::optional<backend::plan> built = graph_.build(configs_.emplace_back(std::move(config)));
      const auto same_engine = [&](const backend::plan& known) { return known.engine == built->engine; };
      if (built && built->workspace_bytes <= by_hand.workspace.bytes() &&
          std::none_of(plans_.begin(), plans_.end(), same_engine))
        plans_.push_back(std::move(*built));
    }
  }

  [[nodiscard]] auto begin() const { return plans_.begin(); }
  [[nodiscard]] auto end() const { return plans_.end(); }

 private:
  backend::graph graph_;
  std::vector<backend::object> configs_;
  std::vector<backend::plan> plans_;
};

inline peer peer_with_room() { return {cg::handle(), cg::device_buffer(256 * mib)}; }

/// By the library's own rule, since its tolerance is what the kit tries.
inline bool is_winograd_or_fft(const backend::plan& plan, cg::direction way) {
  cg::detail::descriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  cudnnBackendDescriptor_t raw = config.get();
  backend::get(plan.built, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &raw);
  return cg::detail::is_winograd_or_fft(cg::detail::engine_config(nullptr, std::move(config)), way);
}

/// How `data` compares with the reference after a launch of `plan`.
inline cg::cli::comparison compare(const cg::cli::operands& data, const backend::plan& plan,
                                   cg::direction way) {
  cg::plan_info rounding;
  rounding.tensor_core = plan.tensor_core;
  rounding.winograd_or_fft = is_winograd_or_fft(plan, way);
  return data.compare_with_reference(rounding, sim::present() ? 1 << 18 : 1 << 22, plan.fft);
}

}  // namespace kit
