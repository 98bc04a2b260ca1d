#include "explain.hpp"

#include <array>
#include <atomic>
#include <memory>

#include <convguard/detail/compat/to_status.hpp>

#include "fork_safety.hpp"
#include "libraries.hpp"
#include "mappings.hpp"
#include "report_sink.hpp"

namespace convguard::preload {
namespace {

using detail::concat;

std::array<std::atomic<int>, 64> examined_statuses{};
std::atomic<unsigned> types_without_engine{0};

void tell(const report& r) {
  publish(r);
  detail::log_for_drop_in(r);
}

/// Of a release that we cannot examine, only a part that is missing can be told.
void examine_other_release(report& r, void* front, const std::string& major) {
  r.facts.cudnn.examined = true;
  r.facts.cudnn.path = detail::os::library_path(front);
  for (const std::string& stem : detail::libraries_named_in(r.facts.cudnn.path, "cudnn_")) {
    if (!detail::contains(stem, "infer")) continue;
    detail::record(r.facts.cudnn, {front, major}, stem, facts::need::everything, false);
  }
}

/// It calls nothing through libcudnn, which is in the middle of a call.
void diagnose_abort(void* caller) try {
  void* failed = loaded_module("libcudnn");
  if (failed == nullptr) failed = detail::os::loaded_library(module_at(caller));
  report r;
  r.kind = error_kind::environment;
  r.label = "cuDNN's loader";
  r.message = "cuDNN aborts the process, since it could not load one of its libraries";
  detail::gather_machine(r.facts);
  void* const front = guarded_cudnn() != nullptr ? guarded_cudnn() : failed;
  const std::string path = detail::os::library_path(front);
  if (detail::contains(path, ".so.8")) {
    examine_other_release(r, front, "8");
  } else {
    detail::examine_cudnn(r.facts.cudnn, front, CUDNN_MAJOR);
  }
  detail::symptom s;
  s.planning_only = true;
  s.clues = detail::gather_clues(r.facts);
  detail::diagnose(r, s);
  detail::gather_copies(r.facts);
  tell(r);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the process aborts all the same
}

}  // namespace

void explain_status(cudnnStatus_t status, const char* call) noexcept try {
  const bool is_routine = status == CUDNN_STATUS_SUCCESS || detail::is_refusal(status) ||
                          status == CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
  if (is_routine || has_published() ||
      examined_statuses[static_cast<std::size_t>(status) % examined_statuses.size()].exchange(status) ==
          status)
    return;
  const may_lock inside;
  const detail::call_failure failure = detail::unread_failure(status, call);
  report r;
  r.label = call;
  r.message = concat({call, " failed with ", failure.what_failed.status_name});
  r.attempts.push_back(failure.what_failed);
  detail::complete_diagnosis(r, detail::symptom_after(failure));
  if (r.cause != cause::unknown) tell(r);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the program still gets its status
}

void explain_no_engine(cudnnDataType_t type, bool was_the_last) noexcept try {
  const unsigned bit = 1U << (static_cast<unsigned>(type) % 32);
  if ((types_without_engine & bit) != 0) return;
  const may_lock inside;
  const char* name = "";
  for (const detail::dtype_row& row : detail::dtype_table) name = row.cudnn_code == type ? row.name : name;
  detail::symptom s;
  s.device = detail::current_device();
  s.no_engines = detail::this_installation().known.cudnn.lacks_precompiled_engines;
  const int capability = detail::compute_capability(s.device);
  const bool lacks_type = type == CUDNN_DATA_BFLOAT16 && capability < 80;
  if (!was_the_last && !lacks_type && !s.no_engines) return;
  types_without_engine |= bit;
  report r;
  r.kind = error_kind::selection;
  r.cause = cause::unsupported_problem;
  r.label = "cuDNN's heuristics";
  r.message =
      concat({"cuDNN has no engine for ", lacks_type ? "any " : "this ", name, *name != '\0' ? " " : "",
              "convolution on a GPU of compute capability ", capability / 10, ".", capability % 10});
  r.remedy = lacks_type ? "use f16 or f32, since bf16 needs compute capability 8.0"
                        : "try another type or layout, contiguous tensors, a smaller batch, or a newer cuDNN";
  detail::complete_diagnosis(r, s);
  tell(r);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the program still finds no engine
}

void forget_explained() noexcept {
  for (std::atomic<int>& status : examined_statuses) status = 0;
  types_without_engine = 0;
}

void explain_abort(const void* caller) noexcept {
  constexpr unsigned patience_ms = 10'000;  // the examination needs the loader's lock, which anyone may hold
  static std::atomic<bool> has_begun{false};
  if (!mapping_at(caller).is_cudnn || has_begun.exchange(true)) return;
  detail::os::finishes_within(patience_ms, diagnose_abort, const_cast<void*>(caller));
}

}  // namespace convguard::preload
