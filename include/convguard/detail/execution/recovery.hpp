// Every convolution that is more than a launch: a first use, a capture, a failed launch, a look at whether
// memory has come back. It carries out what `decide` says.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <convguard/detail/execution/failed_launch.hpp>
#include <convguard/detail/execution/plan_acquirer.hpp>
#include <convguard/detail/planning/no_plan_error.hpp>
#include <convguard/detail/verify/verification.hpp>

namespace convguard::detail {

inline constexpr const char* how_to_prepare =
    "prepare a convolution, or run this one once, before the capture begins";

/// Lives for one call. With no addresses it only prepares.
class recovery {
 public:
  recovery(stream_state& on, plan_entry& entry, const problem& valid, const addresses* at,
           std::string_view label)
      : on_(on),
        entry_(entry),
        p_(valid),
        at_(at),
        call_(on, &p_, label),
        output_(on, p_.output(), at != nullptr ? (*at)[index(output_role(p_.direction))] : nullptr,
                reads_output(p_)),
        acquirer_(on, entry, p_, call_, tried_) {}

  /// `failed` is the failure of the launch on the fast path, if there was one.
  void run(bool upgrade_due, const call_failure* failed) try {
    call_.require_no_reset();
    if (is_capturing(on_.stream)) return capture(upgrade_due, failed);
    const relaxed_capture_scope relaxed;
    result outcome = failed != nullptr ? on_failure(*failed) : result::try_again;
    if (entry_.state() == plan_state::delegated && !upgrade_due && delegate()) return;
    acquirer_.rebuild_inherited();
    const bool upgraded = upgrade_due && entry_.plan() && !on_.cudnn_fault && acquirer_.improve();
    while (outcome == result::try_again || outcome == result::failure_persists) {
      if ((outcome == result::failure_persists || !secure_plan()) && !fall_back(outcome)) return;
      if (entry_.state() == plan_state::planned || entry_.plan()->uses_host())
        load_kernels(call_, *entry_.plan(), tried_, false);
      if (!on_.has_memory_for(*entry_.plan())) {
        outcome = result::try_again;
      } else {
        outcome = at_ != nullptr ? launch() : result::done;
      }
    }
    finish(outcome, upgraded);
  } catch (const call_failure& failure) {
    call_.give_up(failure);
  }

 private:
  enum class result { done, done_and_verified, try_again, failure_persists };

  [[nodiscard]] const policy& rules() const { return on_.policy; }
  [[nodiscard]] bool must_verify() const {
    return rules().verify && !entry_.verified() && !entry_.plan()->sub_problems().empty();
  }

  /// Nothing here may wait, and only the drop-ins plan or allocate.
  void capture(bool upgrade_was_due, const call_failure* failed) {
    if (upgrade_was_due) entry_.upgrade.wait();
    const std::shared_ptr<plan>& captured = entry_.plan();
    if (failed != nullptr) after_failed_launch(call_, *captured, *failed, output_, tried_, true);
    if (on_.plans_in_capture && entry_.state() != plan_state::delegated &&
        !(captured && on_.has_memory_for(*captured))) {
      const relaxed_capture_scope relaxed;
      acquirer_.secure_in_capture();
      load_kernels(call_, *captured, tried_, true);
      announce(false);
    }
    if (entry_.state() == plan_state::delegated || (captured && captured->uses_host()))
      call_.refuse_capture("wait for work on the CPU", "run this convolution outside the graph");
    if (!captured) call_.refuse_capture("build a plan", how_to_prepare);
    if (!on_.has_memory_for(*captured)) call_.refuse_capture("allocate its workspace", how_to_prepare);
    if (at_ == nullptr) return;
    if (must_verify() && !on_.plans_in_capture)
      call_.refuse_capture("verify its plan", "run it once before the capture begins");
    if (on_.caller->is_prepared) on_.keep_room_for(captured);
    on_.caller->keep_for_graph(captured);
    if (captured->workspace_bytes() > 0) on_.caller->keep_for_graph(on_.memory.current());
    if (const auto failure = output_.launch(*captured, *at_, on_.memory.data()))
      after_failed_launch(call_, *captured, *failure, output_, tried_, true);
    ++on_.counts.convolutions;
  }

  bool secure_plan() {
    if (left_engines_) return entry_.plan() != nullptr;
    while (!acquirer_.secure()) {
      if (on_.cudnn_fault || !acquirer_.lift_bans(failed_launches_ >= most_tries)) return false;
    }
    return true;
  }

  result launch() {
    if (entry_.state() == plan_state::planned) call_.require_live_context();
    plan& chosen = *entry_.plan();
    std::optional<verification> check;
    if (must_verify()) {
      if (chosen.workspace_bytes() > 0 && may_grow_for_guards_)
        on_.memory.grow(chosen.workspace_bytes() + 2 * verification::guard_bytes, headroom::keep);
      // Growing gives up the old block first, and may not get it back.
      if (!on_.has_memory_for(chosen)) {
        may_grow_for_guards_ = false;
        return result::try_again;
      }
      output_.save(false);
      check.emplace(p_, arithmetic_of(chosen), *at_, output_.saved_on_cpu(), on_.stream);
      check->guard_workspace({on_.memory.data(), on_.memory.size()}, chosen.workspace_bytes());
    } else if (rules().snapshot) {
      output_.save(!rules().verify);
    }
    call_.has_launched = true;
    if (const auto failure = output_.launch(chosen, *at_, check ? check->workspace() : on_.memory.data()))
      return on_failure(*failure);
    if (const std::optional<std::string> fault = check ? check->fault() : std::nullopt)
      return on_wrong_result(*fault);
    ++on_.counts.convolutions;
    return check && check->conclusive() ? result::done_and_verified : result::done;
  }

  result on_failure(const call_failure& failure) {
    ++failed_launches_;
    const plan& failed = *entry_.plan();
    const std::size_t logged = call_.log().size();
    last_was_own_ = failure.source == call_failure::library::cuda;
    const decision next = after_failed_launch(call_, failed, failure, output_, tried_, false);
    if (!last_failure_ || !is_refusal(failure.cudnn_status()))
      last_failure_.emplace(failure.source, call_.log()[logged]);
    return carry_out(next, failed.failed_sub_problem());
  }

  result on_wrong_result(const std::string& fault) {
    const plan& failed = *entry_.plan();
    // With several engines in one plan there is no telling which it was.
    for (std::size_t i = 0; i < failed.sub_problems().size(); ++i) {
      const engine_use use = use_of(failed.sub_problems()[i], failed.engine(i), on_.device);
      call_.log().push_back({"verify",
                             0,
                             {},
                             concat({fault, "; errata rule: ", erratum::describing(use)}),
                             entry_.info().rung,
                             use.engine,
                             failed.workspace_bytes()});
    }
    return carry_out(decide({failure_kind::wrong_result}, output_.state(), tried_), std::nullopt);
  }

  result carry_out(const decision& next, std::optional<std::size_t> sub_problem) {
    acquirer_.apply(next.change, sub_problem);
    undo();
    return next.launch_again ? result::try_again : result::failure_persists;
  }

  void undo() {
    if (output_.state() == output_state::lost) {
      call_.give_up(error_kind::execution,
                    call_.signs.allocation_failed ? cause::out_of_memory : cause::unknown,
                    {"a launch failed after it may have written to an output that is also an input"},
                    {how_to_keep_output});
    }
    output_.restore();
  }

  void finish(result outcome, bool upgraded) {
    const plan_state before = entry_.state();
    const bool used_cpu = before != plan_state::planned && entry_.info().uses_host;
    if (outcome == result::done_and_verified) entry_.note_verified();
    if (at_ != nullptr) {
      if (before == plan_state::planned && on_.caller->is_prepared && on_.can_capture())
        on_.keep_room_for(entry_.plan());
      entry_.has_run(must_verify() || (rules().snapshot && reads_output(p_)));
    }
    const plan_info& now = entry_.info();
    if (at_ != nullptr && now.uses_host && !used_cpu)
      call_.tell(notice_kind::warning, {"this convolution", runs_on_cpu});
    if (before != plan_state::steady && !call_.log().empty()) entry_.note_attempts(call_.log());
    acquirer_.remember(outcome == result::done_and_verified);
    announce(upgraded);
  }

  void announce(bool upgraded) {
    const plan_info& now = entry_.info();
    const plan_info* const chosen = acquirer_.has_new_plan() ? &now : nullptr;
    const bool recovered = acquirer_.met_failure();
    if (recovered) ++on_.counts.recoveries;
    if (upgraded && !recovered) ++on_.counts.restorations;
    if (chosen != nullptr && !now.why_slow.empty()) ++on_.counts.slow_plans;
    if (!on_.settings().has_listener() || (!recovered && chosen == nullptr)) return;
    if (why_builtin_) {
      return call_.tell(notice_kind::warning,
                        {"convguard's own convolution serves, which is slow: ", why_builtin_->message, " [",
                         to_string(why_builtin_->cause), "]; to make it fast: ", why_builtin_->remedy},
                        &*why_builtin_, chosen);
    }
    const std::string engine =
        now.engine < 0
            ? "convguard's own kernels"
            : concat({"engine ", now.engine, " (", now.rung, ", ", format_bytes(now.workspace_bytes), ")"});
    call_.tell(recovered  ? notice_kind::recovery
               : upgraded ? notice_kind::restoration
                          : notice_kind::plan,
               {recovered  ? "went ahead with "
                : upgraded ? "more memory is free, so it now runs on "
                           : "runs on ",
                now.rung == "builtin" ? "convguard's own convolution" : engine,
                now.why_slow.empty() ? "" : ", a slow plan: ", now.why_slow},
               nullptr, chosen);
  }

  /// Asks the caller's last resort, once in a call. True if that did the convolution.
  bool delegate() {
    const last_resort_function& callback = on_.settings().last_resort;
    if (!callback || std::exchange(asked_last_resort_, true)) return false;
    if (at_ == nullptr) return true;
    const addresses& at = *at_;
    if (rules().snapshot) output_.save(!rules().verify);
    bool served = false;
    const auto thrown = exception_from([&] {
      served = callback(p_, {at[0], at[1], at[2], at[3], at[4], at[5]}, on_.stream);
    });
    on_.output_touched = on_.output_touched || served || thrown;
    if (served) {
      ++on_.counts.convolutions;
      ++on_.counts.last_resorts;
      return true;
    }
    call_.log().push_back(
        own_step("last-resort", {thrown ? "the callback threw: " + *thrown : "the callback declined"}));
    undo();
    return false;
  }

  /// When no engine serves: the caller's last resort, and then our own convolution. False if the first has
  /// served.
  bool fall_back(result outcome) {
    const bool own_steps_fail = outcome == result::failure_persists && last_was_own_;
    entry_.drop();
    if (!std::exchange(left_engines_, true)) {
      // When everything has failed the engines are hardly to blame, so the next search starts afresh.
      on_.shared->learned.update(p_, [](choice_record& known) {
        known.best.reset();
        known.bans.clear();
      });
      entry_.bans_until_memory_returns.clear();
    }
    if (delegate()) {
      entry_.delegate();
      entry_.note_attempts(call_.log());
      call_.tell(notice_kind::last_resort, {"no plan serves this convolution, so options.last_resort does"},
                 nullptr, &entry_.info());
      return false;
    }
    if (own_steps_fail) {
      describe_failed_launches(call_, *last_failure_);
      fail(std::move(call_.completed()), call_.signs);
    }
    if (!why_builtin_) why_builtin_ = on_.cudnn_fault ? *on_.cudnn_fault : why_no_engine();
    acquirer_.adopt_builtin();
    return true;
  }

  /// Throws if cuDNN is at fault, unless the policy says to go on.
  report why_no_engine() {
    const auto is_wrong_result = [](const attempt& a) { return a.call == "verify"; };
    bool cudnn_at_fault = true;
    report& why = call_.completed();
    if (std::any_of(call_.log().begin(), call_.log().end(), is_wrong_result)) {
      call_.describe(error_kind::execution, cause::wrong_results,
                     {"every engine that ran gave wrong results"},
                     {"try another cuDNN release, and test the GPU; the attempts give errata rules"});
    } else if (last_failure_) {
      describe_failed_launches(call_, *last_failure_);
    } else {
      cudnn_at_fault = describe_no_plan(acquirer_.search(), why, call_.signs);
    }
    report spared = why;
    // Only a look at the machine tells who holds the memory.
    if (!cudnn_at_fault && call_.signs.allocation_failed && on_.settings().has_listener())
      complete_diagnosis(spared, call_.signs);
    const bool launches_fail = why.kind == error_kind::execution && why.cause != cause::wrong_results;
    require_builtin_allowed(cudnn_at_fault, rules(), spared, call_.signs);
    // Another problem would meet the same failures, and might lose its output to them.
    if (launches_fail) on_.cudnn_fault = std::make_shared<const report>(spared);
    return spared;
  }

  stream_state& on_;
  plan_entry& entry_;
  const problem p_;  // a copy, since a callback may destroy the caller's
  const addresses* at_;
  call_record call_;
  output_guard output_;
  tries_so_far tried_;
  plan_acquirer acquirer_;
  std::optional<call_failure> last_failure_;
  std::optional<report> why_builtin_;
  int failed_launches_ = 0;
  bool last_was_own_ =
      false;  // whether the last failure was that of a kernel of ours, or of its work on the CPU
  bool left_engines_ = false;
  bool may_grow_for_guards_ = true;
  bool asked_last_resort_ = false;
};

}  // namespace convguard::detail
