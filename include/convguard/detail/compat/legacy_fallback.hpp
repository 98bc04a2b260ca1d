// A legacy convolution call: cuDNN first, and the ladder if cuDNN fails or is known to.
#pragma once

#include <optional>
#include <utility>

#include <convguard/calls.hpp>
#include <convguard/compat/check.hpp>
#include <convguard/detail/compat/drop_in_contexts.hpp>
#include <convguard/detail/compat/known_failures.hpp>
#include <convguard/detail/execution/decision.hpp>
#include <convguard/detail/util/validate.hpp>

namespace convguard::detail {

/// Runs `work`, which returns a status. What it throws becomes this thread's report, after `judge` has
/// completed that and named a status.
template <class Work, class Judge>
cudnnStatus_t without_exceptions(Work work, Judge judge) {
  const auto diagnosed_work = [&] {
    try {
      return work();
    } catch (const call_failure& failure) {
      raise_failure(failure, {}, symptom_after(failure));
    }
  };
  try {
    try {
      return diagnosed_work();
    } catch (const error& failure) {
      report r = failure.report();
      const cudnnStatus_t status = judge(r);
      keep_report(r);
      return status;
    }
  } catch (const std::exception&) {
    drop_report();
    return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  }
}

inline void require_handle(cudnnHandle_t handle) {
  if (handle == nullptr)
    invalid({"the handle is null"}, {"create the handle first, and check that creating it succeeded"});
}

/// A failure of cuDNN's whose reason stays in cudnnGetLastErrorString, for the caller.
CONVGUARD_COLD inline call_failure unread_failure(cudnnStatus_t status, const char* call) {
  return {call_failure::library::cudnn, {call, status, cudnnGetErrorString(status), {}, {}}};
}

/// One call that has left the fast path.
class legacy_fallback {
 public:
  explicit legacy_fallback(const legacy_call& call) noexcept : call_(call) {}

  /// Serves a call that cuDNN should not see. Nothing if cuDNN is to have it after all.
  CONVGUARD_COLD std::optional<cudnnStatus_t> in_place_of_cudnn(bool would_be_wrong) {
    if (!is_known_bad(would_be_wrong)) return std::nullopt;
    const cudnnStatus_t status = reported([&] {
      try {
        run_on_ladder();
        return CUDNN_STATUS_SUCCESS;
      } catch (const error& failure) {
        // cuDNN's failure may have been a passing one. Trying it again must not put the output at risk.
        if (would_be_wrong || failure.report().output_touched || spoils_output()) throw;
        known_failures::all().set(call_, *read_, std::nullopt);
        read_.reset();
        return CUDNN_STATUS_SUCCESS;
      }
    });
    return read_ ? std::optional(status) : std::nullopt;
  }

  CONVGUARD_COLD cudnnStatus_t after_cudnn(cudnnStatus_t status) {
    known_.status = status;
    cudnn_may_have_written_ = !is_refusal(status);
    return reported([&] {
      read_.emplace(call_);
      if (read_->uncovered != nullptr) pass_through();
      own_failure_ = cudnn_failure(status, call_.name);
      require_handle(call_.handle);
      validate(read_->what);
      if (known_failures::all().inherited()) refuse_child();
      if (cudnn_may_have_written_) remember();
      if (spoils_output()) refuse_retry();
      run_on_ladder();
      return CUDNN_STATUS_SUCCESS;
    });
  }

 private:
  /// Whatever is amiss with the arguments is left for cuDNN to find first.
  CONVGUARD_COLD bool is_known_bad(bool would_be_wrong) noexcept try {
    if (call_.handle == nullptr || known_failures::all().inherited()) return false;
    read_.emplace(call_);
    if (read_->uncovered != nullptr) return false;
    const std::optional<verdict> found = known_failures::all().find(call_, *read_);
    known_ = found.value_or(verdict{CUDNN_STATUS_NOT_SUPPORTED});
    return found || would_be_wrong;
  } catch (...) {
    return false;
  }

  [[nodiscard]] bool spoils_output() const {
    return state_of_output(reads_output(read_->what), !is_refusal(known_.status), false) ==
           output_state::lost;
  }
  void remember() { known_failures::all().set(call_, *read_, known_); }

  /// A call for which no engine fits the modest workspace gets a context without that limit.
  CONVGUARD_COLD void run_on_ladder() {
    const auto context_for = [this] {
      return drop_in_contexts::all().at(context_key(call_.handle, read_->terms, known_.needs_room));
    };
    const bool is_new = !std::exchange(known_.has_run, true);
    if (is_new) known_.needs_room = context_for()->gpu.plan(read_->what).rung == "builtin";
    buffers data = call_.data;
    if (!read_->what.residual) data.residual = nullptr;  // cuDNN wants a z even when its scale is 0
    run(context_for()->gpu, read_->what, data, call_.name);
    if (is_new) remember();
  }

  [[noreturn]] CONVGUARD_COLD void pass_through() const {
    report r;
    r.evidence.push_back(concat({"convguard has no fallback for ", read_->uncovered}));
    raise_for_caller(unread_failure(known_.status, call_.name), std::move(r));
  }

  /// A retry never writes twice.
  [[noreturn]] CONVGUARD_COLD void refuse_retry() const {
    const symptom s = symptom_after(*own_failure_);
    report r;
    r.problem = read_->what;
    r.cause = s.allocation_failed ? cause::out_of_memory : cause::unknown;
    r.message = concat({call_.name, " failed after it may have written to an output that is also an input"});
    r.remedy = "restore the output's contents and call again; the next call will use a fallback";
    raise_diagnosed(std::move(r), s);
  }

  [[noreturn]] CONVGUARD_COLD static void refuse_child() {
    symptom s;
    s.forked = true;
    raise_diagnosed({}, s);
  }

  template <class Work>
  cudnnStatus_t reported(Work work) {
    return without_exceptions(work, [this](report& r) { return complete(r); });
  }

  /// The status stays cuDNN's, unless that would mislead.
  CONVGUARD_COLD cudnnStatus_t complete(report& r) const {
    r.label = call_.name;
    r.output_touched = r.output_touched || cudnn_may_have_written_;
    if (read_ && read_->uncovered != nullptr) return known_.status;
    if (read_) r.problem = read_->what;
    attempt own = (own_failure_ ? *own_failure_ : unread_failure(known_.status, call_.name)).what_failed;
    if (read_ && !own_failure_) own.reason = "not called, since it is known to fail or to give wrong results";
    own.workspace_bytes = call_.workspace_bytes;
    r.attempts.insert(r.attempts.begin(), std::move(own));

    if (!is_refusal(known_.status)) return known_.status;
    if (r.output_touched) return CUDNN_STATUS_EXECUTION_FAILED;  // a refusal promises an untouched output
    const bool invalid_call = r.cause == cause::invalid_problem;
    return invalid_call && known_.status >= CUDNN_STATUS_NOT_SUPPORTED ? CUDNN_STATUS_BAD_PARAM
                                                                       : known_.status;
  }

  const legacy_call& call_;
  std::optional<translation> read_;
  std::optional<call_failure> own_failure_;
  verdict known_;
  bool cudnn_may_have_written_ = false;
};

/// Asked for identity, every algorithm of the fused call but one applies ReLU, and reports success.
inline bool ignores_identity(const legacy_call& call) noexcept {
  if (!call.fused || call.algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) return false;
  cudnnActivationMode_t mode{};
  cudnnNanPropagation_t nans{};
  double coefficient = 0;
  return cudnnGetActivationDescriptor(call.activation, &mode, &nans, &coefficient) == CUDNN_STATUS_SUCCESS &&
         mode == CUDNN_ACTIVATION_IDENTITY;
}

/// `own` is the cuDNN function that takes these arguments. A call that has never failed pays for one load.
template <class Own, class... Arguments>
cudnnStatus_t guarded(Own own, Arguments... arguments) {
  // No address of this one escapes, so it is never built. The rare paths make their own.
  const legacy_call call = name_arguments(arguments...);
  const bool would_be_wrong = ignores_identity(call);
  if (would_be_wrong || failure_flag(call).load(std::memory_order_relaxed)) {
    if (const auto served = legacy_fallback(name_arguments(arguments...)).in_place_of_cudnn(would_be_wrong))
      return *served;
  }
  const cudnnStatus_t status = own(arguments...);
  return status == CUDNN_STATUS_SUCCESS ? status
                                        : legacy_fallback(name_arguments(arguments...)).after_cudnn(status);
}

}  // namespace convguard::detail
