// Questions about CUDA and cuDNN that only a card can answer. Each runs in a process of its own.
#pragma once

#include <convguard_sim/control.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convguard/operands.hpp"
#include "peer.hpp"

namespace kit {

using cg::detail::concat;

struct outcome {
  std::string answer;
  /// Whether the library and the simulator assume the same. Nothing if the question could not be put.
  std::optional<bool> as_assumed;
  std::vector<std::string> observations;
};

// In memory_experiments.cpp.
outcome engines_on_empty_card();
outcome engines_on_full_card();
outcome starting_with_little_memory();
outcome refusal_on_full_card();

// In launch_experiments.cpp.
outcome capture_before_first_launch();
outcome legacy_workspaces();
outcome pointer_on_new_thread();
outcome bf16_bias_gradient();

// In numerical_experiments.cpp.
outcome relu_keeps_nan();
outcome transform_errors();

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

/// How `data` compares with the reference after a launch of `plan`.
inline cg::cli::comparison compare(const cg::cli::operands& data, const backend::plan& plan) {
  cg::plan_info rounding;
  rounding.tensor_core = plan.tensor_core;
  rounding.winograd_or_fft = plan.winograd_or_fft;
  return data.compare_with_reference(rounding, sim::present() ? 1 << 18 : 1 << 22);
}

}  // namespace kit
