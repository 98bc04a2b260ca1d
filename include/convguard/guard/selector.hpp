// Picks the engine for one convolution: the first in cuDNN's ranking that is allowed, fits and builds.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <convguard/core/policy.hpp>
#include <convguard/cudnn/cublaslt.hpp>
#include <convguard/cudnn/engine.hpp>
#include <convguard/guard/errata.hpp>

namespace convguard::detail {

/// What holds for every search of a context.
struct ground_rules {
  const target& device;
  const convguard::policy& policy;
  const convguard::errata& errata;
};

/// An engine that failed for a problem. It is barred from every rewrite of that problem in the same type.
struct bar {
  std::int64_t engine = -1;
  problem leaf;
  bool wrong_results = false;  ///< As opposed to a failed launch.
};

enum class engine_class { tensor_core, other, any };

/// Which engines a rung considers.
struct engine_filter {
  cudnnBackendHeurMode_t ranking = CUDNN_HEUR_MODE_A;
  engine_class kind = engine_class::any;
  bool runtime_compiled = false;  ///< Even if the policy does not ask for them.
  bool forgiving = false;  ///< A failed launch bars an engine only from the very problem that it failed on.
  std::size_t runner_up = 0;  ///< How many engines that would serve to pass over.
};

/// What errata are matched against. It refers to `leaf` and `engine`.
CONVGUARD_COLD inline engine_use use_of(const problem& leaf, const engine_config& engine,
                                        const target& device) {
  const auto knobs = [&engine]() -> std::optional<std::vector<knob>> {
    try {
      return engine.to_choice().knobs;
    } catch (const call_failure&) {
      return std::nullopt;
    }
  };
  return {leaf, engine.number(), device.cudnn_version(), device.capability(), knobs, cublas_version};
}

inline constexpr const char* workspace_too_large = "its workspace does not fit";

/// The size is checked again once the plan is built, since the plan has the last word. Throws `call_failure`.
CONVGUARD_COLD inline bool build_if_it_fits(engine_config& engine, const target& device, std::size_t room) {
  constexpr std::size_t absurd = std::size_t{1} << 40;  // cuDNN has been seen to ask for over 2^63
  const auto fits = [&] { return engine.workspace_bytes(device) <= std::min(room, absurd - 1); };
  return fits() && (engine.build(device), fits());
}

/// It remembers what cuDNN answered, so asking again, with less memory or more bars, is cheap.
class selector {
 public:
  selector(const ground_rules& rules, std::vector<attempt>& log) : rules_(rules), log_(log) {}

  std::vector<bar> bars;
  std::string rung;    ///< For the attempts that follow.
  bool quiet = false;  ///< Log failed calls only, and not each engine that is passed over.

  // What a search that found nothing has to go by.
  bool saw_precompiled = false;
  bool saw_too_large = false;
  bool saw_ranking = false;
  std::string last_objection;
  std::optional<call_failure> last_fault;  ///< A call that failed without being a refusal.

  /// A built engine that needs at most `room`, or null.
  CONVGUARD_COLD std::shared_ptr<engine_config> pick(const problem& leaf, const engine_filter& filter,
                                                     std::size_t room) {
    for (std::size_t rank = 0, served = 0;; ++rank) {
      std::shared_ptr<engine_config> engine = ranked(leaf, filter.ranking, rank);
      if (!engine) return nullptr;
      const bool wanted = filter.kind == engine_class::any ||
                          engine->tensor_core() == (filter.kind == engine_class::tensor_core);
      if (wanted && admit(leaf, filter, engine, room) && served++ == filter.runner_up) return engine;
    }
  }

  /// The same checks for a stored choice.
  CONVGUARD_COLD std::shared_ptr<engine_config> recall(const problem& leaf, const engine_choice& stored,
                                                       std::size_t room) {
    std::shared_ptr<engine_config> engine;
    engine_filter filter;
    filter.runtime_compiled = filter.forgiving = true;
    const bool rebuilt = guarded(stored.engine, [&] {
      engine = std::make_shared<engine_config>(
          engine_config::rebuild(std::make_shared<graph>(leaf, rules_.device), stored, rules_.device));
    });
    return rebuilt && admit(leaf, filter, engine, room) ? engine : nullptr;
  }

  /// The class of the first allowed engine, whatever it needs.
  CONVGUARD_COLD engine_class leading_class(const problem& leaf) {
    for (std::size_t rank = 0; const auto engine = ranked(leaf, CUDNN_HEUR_MODE_A, rank); ++rank) {
      if (objection(leaf, {}, *engine).empty())
        return engine->tensor_core() ? engine_class::tensor_core : engine_class::other;
    }
    return engine_class::tensor_core;
  }

  /// After room has been made: what cuDNN failed to do may now work.
  CONVGUARD_COLD void forget_failures() {
    known_.clear();
    broken_.clear();
    last_fault.reset();
  }

  /// Logs a step of ours, unless an earlier pass over the ladder already has.
  CONVGUARD_COLD void note(std::string reason, std::int64_t engine = -1, std::size_t bytes = 0) {
    for (const attempt& a : log_) {
      if (a.engine == engine && a.workspace_bytes == bytes && a.rung == rung && a.reason == reason) return;
    }
    log_.push_back({"skip", 0, {}, std::move(reason), rung, engine, bytes});
  }

  /// Null past the end, and if cuDNN does not take the problem at all.
  CONVGUARD_COLD std::shared_ptr<engine_config> ranked(const problem& leaf, cudnnBackendHeurMode_t mode,
                                                       std::size_t rank) {
    std::size_t i = 0;
    while (i < known_.size() && !(known_[i].mode == mode && known_[i].leaf == leaf)) ++i;
    answers& known = i < known_.size() ? known_[i] : known_.emplace_back(answers{leaf, mode, nullptr});
    std::shared_ptr<engine_config> engine;
    known.refused = known.refused || !guarded(-1, [&] {
                      if (!known.list)
                        known.list = std::make_unique<ranking>(std::make_shared<graph>(leaf, rules_.device),
                                                               mode, rules_.device);
                      saw_ranking = true;
                      engine = known.list->at(rank);
                    });
    if (engine && !engine->has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)) saw_precompiled = true;
    if (!engine && rank == 0 && !known.refused && !quiet) note("cuDNN lists no engine");
    return engine;
  }

  /// Why this engine may not serve; empty if it may.
  [[nodiscard]] CONVGUARD_COLD std::string objection(const problem& leaf, const engine_filter& filter,
                                                     const engine_config& engine) const {
    const convguard::policy& allowed = rules_.policy;
    if (engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)) return "it would lower the inputs' precision";
    if (!allowed.allow_reduced_precision_sums && is_half(leaf.x.type) &&
        engine.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)) {
      return "it sums in 16 bits, which the policy forbids";
    }
    if (allowed.deterministic && engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC))
      return "the policy is deterministic, and it is not";
    if (!allowed.allow_tf32 && leaf.x.type == dtype::f32 && engine.tensor_core())
      return "it uses TF32, which the policy forbids";
    if (engine.has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)) {
      constexpr int patience = 3;  // when compiling is broken, each try still takes its time
      if (!allowed.allow_runtime_compiled && !filter.runtime_compiled) return "it compiles at run time";
      if (failed_compilations_ >= patience) return "it compiles at run time, and that keeps failing";
    }
    if (const std::string* rule = rules_.errata.find(use_of(leaf, engine, rules_.device)))
      return concat({"errata: ", *rule});
    for (const bar& b : bars) {
      const bool same_kernel = b.engine == engine.number() && b.leaf.x.type == leaf.x.type &&
                               b.leaf.bias.has_value() == leaf.bias.has_value();
      if (!same_kernel || (filter.forgiving && !b.wrong_results && !(b.leaf == leaf))) continue;
      return b.wrong_results ? "it gave wrong results for this problem"
                             : "it failed to launch for this problem";
    }
    return {};
  }

 private:
  struct answers {
    problem leaf;
    cudnnBackendHeurMode_t mode;
    std::unique_ptr<ranking> list;
    bool refused = false;
  };

  /// Logs a failure of `work`. One that is no refusal gets a second try, lest a hiccup cost the fast engine
  /// for good.
  template <class Work>
  bool guarded(std::int64_t engine, Work work) {
    for (int tries = 0; tries < 2; ++tries) {
      try {
        work();
        return true;
      } catch (call_failure& failure) {
        if (!record(failure, engine)) break;
      }
    }
    return false;
  }

  /// True if trying again could help.
  CONVGUARD_COLD bool record(call_failure& failure, std::int64_t engine) {
    failure.what_failed.rung = rung;
    failure.what_failed.engine = engine;
    log_.push_back(failure.what_failed);
    if (is_refusal(failure.cudnn_status())) return false;
    last_fault = failure;
    return failure.cudnn_status() != CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
  }

  CONVGUARD_COLD bool admit(const problem& leaf, const engine_filter& filter,
                            const std::shared_ptr<engine_config>& engine, std::size_t room) {
    if (std::find(broken_.begin(), broken_.end(), engine) != broken_.end()) return false;
    std::string reason = objection(leaf, filter, *engine);
    if (!reason.empty()) {
      if (last_objection.empty() || !engine->has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION))
        last_objection = reason;
      if (!quiet) note(std::move(reason), engine->number());
      return false;
    }
    bool admitted = false;
    if (!guarded(engine->number(), [&] { admitted = build_if_it_fits(*engine, rules_.device, room); })) {
      broken_.push_back(engine);
      if (engine->has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)) ++failed_compilations_;
    } else if (!admitted) {
      saw_too_large = true;
      if (!quiet) note(workspace_too_large, engine->number(), engine->workspace_bytes(rules_.device));
    }
    return admitted;
  }

  ground_rules rules_;
  std::vector<attempt>& log_;
  std::vector<answers> known_;
  std::vector<std::shared_ptr<engine_config>> broken_;
  int failed_compilations_ = 0;
};

}  // namespace convguard::detail
