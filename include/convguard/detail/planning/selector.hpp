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

#include <convguard/core/errata.hpp>
#include <convguard/core/policy.hpp>
#include <convguard/detail/gpu/cublaslt.hpp>
#include <convguard/detail/gpu/engine.hpp>
#include <convguard/detail/planning/bans.hpp>
#include <convguard/detail/planning/erratum.hpp>
#include <convguard/detail/planning/fusion.hpp>

namespace convguard::detail {

/// What holds for one search.
struct planning_rules {
  const target& device;
  const convguard::policy& policy;
  const convguard::errata& errata;
  ban_table& bans;
};

/// What cuDNN's generic engine means to a walk down a ranking.
enum class generic_engine { taken, left_out, ends_list };

/// Which engines a rung considers.
struct engine_filter {
  cudnnBackendHeurMode_t ranking = CUDNN_HEUR_MODE_A;
  generic_engine generic = generic_engine::taken;
  std::optional<bool> tensor_core = std::nullopt;  ///< Without a value, both kinds.
  bool runtime_compiled = false;  ///< Even if the policy does not ask for them, unless it forbids them.
  bool forgiving = false;   ///< A failed launch bans an engine only from the very problem that it failed on.
  std::size_t skipped = 0;  ///< How many engines that would serve to pass over.
  bool generic_fused = false;  ///< A good plain engine and a pass of ours beat it.
};

/// What errata are matched against. It refers to `sub_problem` and `engine`.
inline engine_use use_of(const problem& sub_problem, const engine_config& engine, const target& device) {
  const auto knobs = [&engine]() -> std::optional<std::vector<knob>> {
    try {
      return engine.to_choice().knobs;
    } catch (const call_failure&) {
      return std::nullopt;
    }
  };
  return {sub_problem, engine.number(), device.cudnn_version(), device.capability(), knobs, cublas_version};
}

inline constexpr const char* workspace_too_large = "its workspace does not fit";

/// The size is checked again once the plan is built, since the plan has the last word. Throws `call_failure`.
inline bool build_if_it_fits(engine_config& engine, const target& device, std::size_t room) {
  constexpr std::size_t absurd = std::size_t{1} << 40;  // cuDNN has been seen to ask for over 2^63
  const auto fits = [&] { return engine.workspace_bytes(device) <= std::min(room, absurd - 1); };
  return fits() && (engine.build(device), fits());
}

enum class why_not { no_engine, too_large, changes_nothing };

struct picked_engine {
  std::shared_ptr<engine_config> engine;
  why_not reason = why_not::no_engine;  ///< If there is none.
};

/// How attempts are logged.
struct log_context {
  std::string rung;
  bool failures_only = false;  ///< And not each engine that is passed over.
};

/// What a search that found nothing has to go by.
struct search_evidence {
  bool ranking = false;      ///< cuDNN has ranked engines for some form of the problem.
  bool precompiled = false;  ///< One of them does not compile at run time.
  std::string last_objection;
  std::optional<call_failure> last_fault;  ///< A call that failed without being a refusal.
};

/// It remembers what cuDNN answered, so asking again, with less memory or more bans, is cheap.
class selector {
 public:
  /// `whole` is the problem of which it will be given parts.
  selector(const problem& whole, const planning_rules& rules, std::vector<attempt>& log)
      : whole_(whole), rules_(rules), log_(log) {}

  /// For an f32 result of 16-bit inputs. TF32 holds those inputs exactly, but not their transforms.
  bool keeps_f32_accuracy = false;
  /// An engine is then compiled only if it was chosen for this very size, or as a last resort.
  bool puts_off_compiling = false;

  [[nodiscard]] std::size_t ban_count() const { return rules_.bans.summary(whole_).count; }
  [[nodiscard]] const search_evidence& seen() const { return seen_; }

  /// A built engine that needs at most `room`.
  CONVGUARD_COLD picked_engine pick(const problem& sub_problem, const engine_filter& filter, std::size_t room,
                                    const log_context& where) {
    why_not reason = why_not::no_engine;
    for (std::size_t rank = 0, served = 0; auto engine = ranked(sub_problem, filter.ranking, rank, where);
         ++rank) {
      if (filter.generic != generic_engine::taken && is_generic(*engine, sub_problem.direction)) {
        if (filter.generic == generic_engine::ends_list) break;
        continue;
      }
      if (engine->tensor_core() != filter.tensor_core.value_or(engine->tensor_core())) continue;
      picked_engine admitted = admit(sub_problem, filter, std::move(engine), room, where);
      if (admitted.engine && served++ == filter.skipped) return admitted;
      if (admitted.reason == why_not::too_large) reason = why_not::too_large;
    }
    return {nullptr, reason};
  }

  /// The same checks for a stored choice. One that was made for this very size has outlived the failed
  /// launches at other sizes.
  CONVGUARD_COLD std::shared_ptr<engine_config> recall(const problem& sub_problem,
                                                       const engine_choice& stored, std::size_t room,
                                                       bool same_size) {
    const log_context where{"cached"};
    std::shared_ptr<engine_config> engine;
    engine_filter filter;
    filter.generic_fused = true;
    filter.runtime_compiled = same_size || !puts_off_compiling;
    filter.forgiving = same_size;
    const bool rebuilt = guarded(where, stored.engine, [&] {
      engine = std::make_shared<engine_config>(engine_config::rebuild(
          std::make_shared<graph>(sub_problem, rules_.device, stored.has_cached_kernel), stored,
          rules_.device));
    });
    return rebuilt ? admit(sub_problem, filter, std::move(engine), room, where).engine : nullptr;
  }

  /// Whatever memory it needs. With `barred_too`, only the numerical policy counts, and neither errata nor
  /// bans.
  CONVGUARD_COLD std::shared_ptr<engine_config> first_allowed(const problem& sub_problem, bool compiled_too,
                                                              bool barred_too, const log_context& where) {
    engine_filter filter;
    filter.runtime_compiled = compiled_too;
    for (std::size_t rank = 0; auto engine = ranked(sub_problem, CUDNN_HEUR_MODE_A, rank, where); ++rank) {
      if (barred_too ? numerical_objection(sub_problem, *engine) == nullptr &&
                           (compiled_too || compiles_freely(rules_.policy) || !engine->compiles())
                     : objection(sub_problem, filter, *engine).empty())
        return engine;
    }
    return nullptr;
  }

  /// Whether cuDNN builds a precompiled engine for a small f32 convolution, as a sound one does on every card
  /// that it supports.
  CONVGUARD_COLD bool cudnn_has_engines() {
    const tensor image{dtype::f32, {1, 8, 8, 8}};
    const problem simplest = canonical(problem::forward(image, {dtype::f32, {8, 8, 1, 1}}, image));
    const log_context where{"probe", true};
    for (std::size_t rank = 0; const auto engine = ranked(simplest, CUDNN_HEUR_MODE_A, rank, where); ++rank) {
      if (!engine->compiles() && guarded(where, engine->number(), [&] { engine->build(rules_.device); }))
        return true;
    }
    return false;
  }

  /// After room has been made: what cuDNN failed to do may now work.
  void forget_failures() {
    known_.clear();
    broken_.clear();
    seen_.last_fault.reset();
  }

  /// Logs why something was passed over, unless an earlier pass down the ladder already has.
  void note(const log_context& where, std::string reason, std::int64_t engine = -1, std::size_t bytes = 0) {
    if (where.failures_only) return;
    for (const attempt& a : log_) {
      if (a.engine == engine && a.workspace_bytes == bytes && a.rung == where.rung && a.reason == reason)
        return;
    }
    log_.push_back({"skip", 0, {}, std::move(reason), where.rung, engine, bytes});
  }

  /// Null past the end, and if cuDNN does not take the problem at all.
  CONVGUARD_COLD std::shared_ptr<engine_config> ranked(const problem& sub_problem,
                                                       cudnnBackendHeurMode_t mode, std::size_t rank,
                                                       const log_context& where) {
    std::size_t i = 0;
    while (i < known_.size() && !(known_[i].mode == mode && known_[i].sub_problem == sub_problem)) ++i;
    answers& known = i < known_.size() ? known_[i] : known_.emplace_back(answers{sub_problem, mode, nullptr});
    std::shared_ptr<engine_config> engine;
    const auto ask = [&] {
      if (!known.list)
        known.list = std::make_unique<ranking>(std::make_shared<graph>(sub_problem, rules_.device), mode,
                                               rules_.device);
      seen_.ranking = true;
      engine = known.list->at(rank);
    };
    known.refused = known.refused || !guarded(where, -1, ask);
    if (engine && !engine->compiles()) seen_.precompiled = true;
    if (!engine && rank == 0 && !known.refused) note(where, "cuDNN lists no engine");
    return engine;
  }

  /// Why this engine may not serve; empty if it may.
  [[nodiscard]] CONVGUARD_COLD std::string objection(const problem& sub_problem, const engine_filter& filter,
                                                     const engine_config& engine) const {
    if (const char* const reason = numerical_objection(sub_problem, engine)) return reason;
    if (!filter.generic_fused && sub_problem.bias && is_generic(engine, sub_problem.direction))
      return "it is cuDNN's generic engine, which is not worth fusing for";
    if (engine.compiles()) {
      constexpr int patience = 3;  // when compiling is broken, each try still takes its time
      if (rules_.policy.forbid_runtime_compiled) return "it compiles at run time, which the policy forbids";
      if (!rules_.policy.allow_runtime_compiled && !filter.runtime_compiled) return "it compiles at run time";
      if (failed_compilations_ >= patience) return "it compiles at run time, and that keeps failing";
    }
    if (const std::string* rule = find_erratum(rules_.errata, use_of(sub_problem, engine, rules_.device)))
      return concat({"errata: ", *rule});
    const std::optional<ban_reason> ban =
        rules_.bans.find(whole_, sub_problem, engine.number(), filter.forgiving);
    if (!ban) return {};
    return ban == ban_reason::wrong_results ? "it gave wrong results for this problem"
                                            : "it failed to launch for this problem";
  }

 private:
  struct answers {
    problem sub_problem;
    cudnnBackendHeurMode_t mode;
    std::unique_ptr<ranking> list;
    bool refused = false;
  };

  [[nodiscard]] const char* numerical_objection(const problem& sub_problem,
                                                const engine_config& engine) const {
    const convguard::policy& allowed = rules_.policy;
    if (engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)) return "it would lower the inputs' precision";
    if (!allowed.allow_reduced_precision_sums && is_half(input_type(sub_problem)) &&
        engine.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)) {
      return "it sums in 16 bits, which the policy forbids";
    }
    if (keeps_f32_accuracy && (engine.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) ||
                               (engine.tensor_core() && is_winograd_or_fft(engine, sub_problem.direction))))
      return "it would round an f32 result to 16 bits on the way";
    if (allowed.deterministic && engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC))
      return "the policy is deterministic, and it is not";
    if (!allowed.allow_tf32 && input_type(sub_problem) == dtype::f32 && engine.tensor_core())
      return "it uses TF32, which the policy forbids";
    return nullptr;
  }

  /// Logs a failure of `work`. One that is no refusal gets a second try, so that a passing fault does not
  /// cost the fast engine for good.
  template <class Work>
  bool guarded(const log_context& where, std::int64_t engine, Work work) {
    for (int tries = 0; tries < 2; ++tries) {
      try {
        work();
        return true;
      } catch (call_failure& failure) {
        failure.what_failed.rung = where.rung;
        failure.what_failed.engine = engine;
        if (!record(failure)) break;
      }
    }
    return false;
  }

  /// True if trying again could help.
  bool record(const call_failure& failure) {
    log_.push_back(failure.what_failed);
    if (is_refusal(failure.cudnn_status())) return false;
    seen_.last_fault = failure;
    return failure.cudnn_status() != CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
  }

  CONVGUARD_COLD picked_engine admit(const problem& sub_problem, const engine_filter& filter,
                                     std::shared_ptr<engine_config> engine, std::size_t room,
                                     const log_context& where) {
    if (std::find(broken_.begin(), broken_.end(), engine) != broken_.end()) return {};
    const bool compiles = engine->compiles();
    if (std::string reason = objection(sub_problem, filter, *engine); !reason.empty()) {
      if (seen_.last_objection.empty() || !compiles) seen_.last_objection = reason;
      note(where, std::move(reason), engine->number());
      return {};
    }
    bool fits = false;
    if (!guarded(where, engine->number(), [&] { fits = build_if_it_fits(*engine, rules_.device, room); })) {
      broken_.push_back(std::move(engine));
      if (compiles) ++failed_compilations_;
      return {};
    }
    if (fits) return {std::move(engine)};
    note(where, workspace_too_large, engine->number(), engine->workspace_bytes(rules_.device));
    return {nullptr, why_not::too_large};
  }

  problem whole_;
  planning_rules rules_;
  std::vector<attempt>& log_;
  search_evidence seen_;
  std::vector<answers> known_;
  std::vector<std::shared_ptr<engine_config>> broken_;
  int failed_compilations_ = 0;
};

}  // namespace convguard::detail
