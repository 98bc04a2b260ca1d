// The description of a plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <convguard/core/attempt.hpp>

namespace convguard {

/// What serves a problem.
struct plan_info {
  std::int64_t engine = -1;         ///< cuDNN's number, for the first slice; -1 if no engine runs.
  std::size_t workspace_bytes = 0;  ///< The engines' workspace and the rewrites' copies.
  bool tensor_core = false;
  bool winograd_or_fft = false;  ///< Such engines round more than a direct sum does.
  bool fused = false;            ///< The engine also applies the bias, residual and activation.
  bool uses_host = false;        ///< Our kernels do not load or launch, so the CPU does their work slowly.
  std::int64_t slices = 1;
  std::string rung;               ///< "whole", "builtin", or the rewrites joined by "+"; see docs/ladder.md.
  bool tuned = false;             ///< The choice was timed against others, in this call.
  bool cached = false;            ///< The choice was recalled, not searched for.
  std::vector<attempt> attempts;  ///< What was passed over or failed on the way to it.
  bool runtime_compiled = false;  ///< cuDNN compiled the engine at run time.
  bool generic = false;           ///< The engine is cuDNN's slow catch-all.
  std::string why_slow = {};      ///< Why it is worse than the best plan for its problem; empty if it is not.
  std::string kernel = {};        ///< On the rung "builtin": "plain", "tiled", "wmma" or "depthwise".
};

}  // namespace convguard
