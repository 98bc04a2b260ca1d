// Every call that is more than a launch: a first use, a failed launch, a look at whether memory has come
// back.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <convguard/guard/dead_end.hpp>
#include <convguard/guard/provision.hpp>
#include <convguard/guard/verify.hpp>
#include <convguard/memory/snapshot.hpp>

namespace convguard::detail {

inline constexpr const char* how_to_prepare =
    "prepare a convolution, or run this one once, before the capture begins";

/// Lives for one call. With no addresses it only prepares.
class recovery {
 public:
  CONVGUARD_COLD recovery(lane& l, slot& s, const problem& valid, const addresses* at, std::string_view label)
      : lane_(l), slot_(s), p_(valid), at_(at), file_(l, &valid, label), supply_(l, s, valid, file_) {}

  /// `failed` is the failure of the launch on the fast path, if there was one.
  CONVGUARD_COLD void run(bool try_upgrade, const call_failure* failed) {
    try {
      file_.require_no_reset();
      if (is_capturing(lane_.stream)) return capture(try_upgrade, failed);
      const relaxed_capture_scope relaxed;
      if (failed != nullptr) on_failed_launch(*failed);
      if (slot_.with_host && !try_upgrade && hand_to_host()) return;
      upgraded_ = try_upgrade && slot_.plan && supply_.improve();
      while (mishaps_ <= most_mishaps && supply_.secure()) {
        if (at_ == nullptr || launch()) return finish();
      }
      dead_end();
    } catch (const call_failure& failure) {
      file_.give_up(failure);
    }
  }

 private:
  /// Failures that are no engine's fault are retried only so often.
  static constexpr int most_mishaps = 3;

  [[nodiscard]] const policy& rules() const { return lane_.settings().policy; }
  [[nodiscard]] bool must_verify() const {
    return rules().verify && !slot_.verified && !slot_.plan->leaves().empty();
  }
  [[nodiscard]] bool wants_snapshot() const { return rules().snapshot && reads_output(p_); }

  [[nodiscard]] memory_span memory() const {
    return slot_.plan->workspace_bytes() > 0 ? memory_for(lane_, slot_)->usable : memory_span{};
  }

  /// Nothing here may plan, allocate or wait.
  CONVGUARD_COLD void capture(bool upgrade_was_due, const call_failure* failed) {
    if (upgrade_was_due) slot_.upgrade.wait();
    if (failed != nullptr) fail_capture(*failed);
    if (slot_.with_host || (slot_.plan && slot_.plan->uses_host())) {
      file_.refuse_capture("wait for work on the host", "run this convolution outside the graph");
    }
    if (!slot_.plan) file_.refuse_capture("build a plan", how_to_prepare);
    if (!has_memory(lane_, slot_)) file_.refuse_capture("allocate its workspace", how_to_prepare);
    if (at_ == nullptr) return;
    if (must_verify()) file_.refuse_capture("verify its plan", "run it once before the capture begins");
    if (!slot_.is_prepared) {
      lane_.captured.keep(slot_.plan);
      if (slot_.plan->workspace_bytes() > 0) lane_.captured.keep(lane_.memory.current());
    }
    keep_memory();
    try {
      slot_.plan->launch(lane_.handle.get(), lane_.stream, *at_, memory().data);
    } catch (const call_failure& failure) {
      fail_capture(failure);
    }
    ++lane_.counts.convolutions;
  }

  [[noreturn]] CONVGUARD_COLD void fail_capture(const call_failure& failure) {
    file_.record.output_touched = slot_.plan->touched_output(failure);
    file_.record.remedy = "run this convolution once before the capture, where it can fall back";
    file_.give_up(failure);
  }

  CONVGUARD_COLD void keep_memory() {
    slot_.has_launched = true;
    if (!may_be_in_graph(lane_, slot_) || slot_.plan->workspace_bytes() == 0) return;
    if (memory_for(lane_, slot_) == slot_.memory) return;
    slot_.retired.keep(std::exchange(slot_.memory, lane_.memory.current()));
  }

  CONVGUARD_COLD void save_output() {
    if (!wants_snapshot() || saved_) return;
    saved_.emplace(p_.output(), (*at_)[index(output_role(p_.direction))], lane_.snapshots, lane_.stream);
  }

  /// True if the output now holds the result.
  CONVGUARD_COLD bool launch() {
    if (!slot_.has_launched) file_.require_live_context();
    std::optional<verification> watch;
    if (must_verify()) {
      const std::size_t bytes = slot_.plan->workspace_bytes();
      if (bytes > 0) lane_.memory.grow(bytes + 2 * verification::guard_bytes, headroom::keep);
      if (!has_memory(lane_, slot_)) return false;
      watch.emplace(p_, *slot_.plan, *at_, memory(), lane_.stream);
    } else {
      save_output();
    }
    file_.has_launched = true;
    try {
      slot_.plan->launch(lane_.handle.get(), lane_.stream, *at_, watch ? watch->workspace() : memory().data);
    } catch (const call_failure& failure) {
      on_failed_launch(failure, watch ? &*watch : nullptr);
      return false;
    }
    file_.record.output_touched = true;
    if (watch && !passes(*watch)) return false;
    keep_memory();
    ++lane_.counts.convolutions;
    return true;
  }

  CONVGUARD_COLD bool passes(verification& watch) {
    const std::optional<std::string> fault = watch.fault();
    slot_.verified = verified_now_ = !fault && watch.conclusive();
    if (!fault) return true;
    supply_.troubled = saw_wrong_results_ = true;
    // With several engines in one plan there is no telling which it was.
    for (std::size_t leaf = 0; leaf < slot_.plan->leaves().size(); ++leaf) {
      const engine_use use = use_of(slot_.plan->leaves()[leaf], slot_.plan->engine(leaf), lane_.device);
      file_.log().push_back({"verify",
                             0,
                             {},
                             concat({*fault, "; errata rule: ", erratum::describing(use)}),
                             slot_.info.rung,
                             use.engine,
                             slot_.info.workspace_bytes});
      bar_engine(leaf, true, true);
    }
    supply_.drop_plan();
    undo(&watch);
    return false;
  }

  CONVGUARD_COLD void bar_engine(std::size_t leaf, bool wrong_results, bool for_good) {
    const bar barred{slot_.plan->engine(leaf).number(), slot_.plan->leaves()[leaf], wrong_results};
    supply_.rungs().engines.bars.push_back(barred);
    if (!for_good) return slot_.starved.push_back(barred);
    lane_.kin->learned.update(p_, [&](lesson& known) {
      known.bars.push_back(barred);
      known.best.reset();
    });
  }

  CONVGUARD_COLD void on_failed_launch(const call_failure& failure, verification* watch = nullptr) {
    const std::optional<std::size_t> leaf = slot_.plan->failed_leaf();
    const std::size_t bytes = slot_.plan->workspace_bytes();
    attempt& failed = file_.log().emplace_back(failure.what_failed);
    failed.rung = slot_.info.rung;
    failed.engine = leaf ? slot_.plan->engine(*leaf).number() : -1;
    failed.workspace_bytes = bytes;
    supply_.troubled = true;
    file_.record.output_touched = file_.record.output_touched || slot_.plan->touched_output(failure);
    note_failure(file_.signs, failure);

    const bool starved = file_.require_live_context().starved(failure);
    file_.signs.allocation_failed = starved;
    if (!last_failure_ || !is_refusal(failure.cudnn_status())) last_failure_.emplace(failure.source, failed);
    const bool can_go_on = !file_.record.output_touched || !reads_output(p_) || watch != nullptr || saved_;
    if (starved && supply_.make_room() && can_go_on) return undo(watch);
    if (leaf) {
      bar_engine(*leaf, false, !starved);
      if (starved) supply_.wanted_bytes = supply_.wanted_bytes.value_or(bytes);
      supply_.drop_plan();
    } else {
      // A copy or a bias that cuDNN fails twice is left to the host.
      if (slot_.plan->failed_in_step() && mishaps_ > 0) {
        supply_.rungs().steps_on_host = true;
        supply_.drop_plan();
      }
      ++mishaps_;
    }
    undo(watch);
  }

  /// A retry never writes twice: an output that is also an input is put back first, or the call ends here.
  CONVGUARD_COLD void undo(verification* watch) {
    if (!file_.record.output_touched || !reads_output(p_)) return;
    if (watch == nullptr && !saved_) {
      const bool starved = file_.signs.allocation_failed;
      file_.give_up(
          error_kind::execution, starved ? cause::out_of_memory : cause::unknown,
          {"a launch failed after it may have written to an output that is also an input"},
          {"refill the output and call again, or set policy.snapshot so that such a launch can be undone"});
    }
    watch != nullptr ? watch->restore_output() : saved_->restore();
    file_.record.output_touched = false;
  }

  CONVGUARD_COLD void finish() {
    const bool fresh = !slot_.routine;
    slot_.with_host = false;
    slot_.info.uses_host = slot_.plan->uses_host();
    slot_.routine = slot_.has_launched && !must_verify() && !wants_snapshot() && !slot_.info.uses_host;
    if (slot_.info.uses_host && !std::exchange(slot_.warned_of_host, true)) {
      file_.tell(notice_kind::warning,
                 {"cuDNN refuses a step of this convolution, so the host does it, slowly"});
    }
    if (fresh && !file_.log().empty()) slot_.info.attempts = file_.log();
    supply_.remember(verified_now_);
    const std::string now = supply_.troubled || upgraded_
                                ? concat({"engine ", slot_.info.engine, " (", slot_.info.rung, ", ",
                                          format_bytes(slot_.info.workspace_bytes), ")"})
                                : "";
    if (supply_.troubled) {
      ++lane_.counts.recoveries;
      file_.tell(notice_kind::recovery, {"went ahead with ", now});
    } else if (upgraded_) {
      ++lane_.counts.restorations;
      file_.tell(notice_kind::restoration, {"more memory is free, so it now runs on ", now});
    }
  }

  CONVGUARD_COLD bool hand_to_host() {
    const last_resort_function& host = lane_.settings().last_resort;
    if (!host || host_was_asked_) return false;
    if (at_ == nullptr) return true;
    host_was_asked_ = true;
    const addresses& at = *at_;
    save_output();
    try {
      if (host(p_, {at[0], at[1], at[2], at[3], at[4]}, lane_.stream)) {
        ++lane_.counts.convolutions;
        ++lane_.counts.last_resorts;
        return true;
      }
      file_.log().push_back(own_step("last-resort", {"the host's callback declined"}));
    } catch (...) {
      file_.log().push_back(
          own_step("last-resort", {"the host's callback threw: ", current_exception_text()}));
      file_.record.output_touched = true;
      undo(nullptr);
    }
    return false;
  }

  CONVGUARD_COLD void dead_end() {
    supply_.drop_plan();
    // When everything has failed the engines are hardly to blame, so the next call starts afresh.
    lane_.kin->learned.update(p_, [](lesson& known) { known = {}; });
    slot_.starved.clear();
    slot_.with_host = hand_to_host();
    if (slot_.with_host) {
      slot_.upgrade.wait();
      slot_.info = {};
      slot_.info.rung = "last-resort";
      slot_.info.attempts = file_.log();
      return file_.tell(notice_kind::last_resort,
                        {"no rung serves this convolution, so the host's callback does"});
    }
    if (saw_wrong_results_) {
      file_.give_up(error_kind::execution, cause::wrong_results, {"every engine that ran gave wrong results"},
                    {"try another cuDNN release, and test the GPU; the attempts give errata rules"});
    }
    if (last_failure_) give_up_on_launches(file_, *last_failure_);
    file_.record.memory = lane_.figures();
    describe_dead_end(supply_.rungs(), file_.record, file_.signs);
    raise_diagnosed(std::move(file_.record), file_.signs);
  }

  lane& lane_;
  slot& slot_;
  const problem& p_;
  const addresses* at_;
  case_file file_;
  provision supply_;
  std::optional<snapshot> saved_;
  std::optional<call_failure> last_failure_;
  int mishaps_ = 0;

  bool upgraded_ = false;
  bool verified_now_ = false;
  bool saw_wrong_results_ = false;
  bool host_was_asked_ = false;
};

template <class = void>
CONVGUARD_COLD void recover(lane& l, slot& s, const problem& valid, const addresses* at,
                            std::string_view label, bool try_upgrade, const call_failure* failed) {
  recovery(l, s, valid, at, label).run(try_upgrade, failed);
}
CONVGUARD_COMPILED_ONCE(recover);

}  // namespace convguard::detail
