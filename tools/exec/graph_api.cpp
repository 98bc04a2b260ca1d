#include "graph_api.hpp"

#include <array>
#include <optional>

#include <convguard/detail/compat/legacy_fallback.hpp>

#include "ending.hpp"
#include "explain.hpp"
#include "fork_safety.hpp"
#include "outcome.hpp"
#include "plans.hpp"
#include "tally.hpp"
#include "variant_packs.hpp"

namespace convguard::preload {
namespace {

variant_packs packs;

/// What a thread is planning. A program describes a graph and asks for its rankings on one thread, and may
/// describe it anew for the second.
struct planning {
  cudnnDataType_t type{};  // of the last tensor
  bool has_convolution = false, is_plain_convolution = false;
  bool computes_in_bf16 = false;
  cudnnBackendHeurMode_t mode{};
  bool first_list_is_empty = false;
};
thread_local planning current __attribute__((tls_model("initial-exec")));

/// A launch in the terms of the drop-ins.
struct graph_call {
  detail::translation read;
  detail::legacy_call call;
};

/// Nothing if the ladder cannot stand in for it.
std::optional<graph_call> read_call(cudnnHandle_t handle, const read_plan* known,
                                    cudnnBackendDescriptor_t pack) {
  const variant_packs::row* const given = packs.find(pack);
  if (handle == nullptr || known == nullptr || known->kind != plan_kind::covered || given == nullptr ||
      detail::known_failures::all().inherited())
    return std::nullopt;
  detail::addresses at{};
  for (const detail::role r : detail::all_roles) {
    if (find_tensor(known->read.what, r) == nullptr) continue;
    at[index(r)] = given->address_of(known->uids[index(r)]).value_or(nullptr);
    if (at[index(r)] == nullptr) return std::nullopt;
  }
  graph_call made{known->read,
                  {"cudnnBackendExecute",
                   handle,
                   {},
                   detail::buffers_of(at, known->read.what),
                   nullptr,
                   nullptr,
                   static_cast<int>(known->read.engine),
                   given->workspace != nullptr ? known->workspace_bytes : 0,
                   given->workspace}};
  made.read.what = detail::suited(made.read.what, at);
  made.call.is_of_graph_api = true;
  return made;
}

void count_launch(plan_kind kind, cudnnBackendDescriptor_t pack) {
  if (kind == plan_kind::no_convolution) return;
  count_convolution();
  if (kind != plan_kind::covered) {
    count_beyond(kind == plan_kind::richer_graph ? beyond::graph : beyond::unreadable_plan);
  } else if (packs.find(pack) == nullptr) {
    count_beyond(beyond::variant_pack);
  }
}

/// True if the program is choosing among plans, and so is to see the failure.
bool is_left_to_program(cudnnBackendDescriptor_t plan) {
  const bool has_alternatives = plans::note_failure(plan);
  if (has_alternatives) ++failures_left_to_program;
  return has_alternatives;
}

__attribute__((noinline)) cudnnStatus_t after_failure(cudnnStatus_t status, cudnnHandle_t handle,
                                                      cudnnBackendDescriptor_t plan,
                                                      cudnnBackendDescriptor_t pack) try {
  const may_lock inside;
  const bool is_left = is_left_to_program(plan);
  const std::optional<graph_call> failed =
      is_left ? std::nullopt : read_call(handle, plans::begin_launch(plan).plan.get(), pack);
  if (failed) return told(detail::legacy_fallback(failed->call, failed->read).after_cudnn(status));
  const saved_last_error reason;
  explain_status(status, "cudnnBackendExecute");
  return status;
} catch (const std::bad_alloc&) {
  return status;
}

/// For a plan that is new or has failed, and for all plans while calls are watched.
__attribute__((noinline)) cudnnStatus_t execute_slowly(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                                       cudnnBackendDescriptor_t pack) {
  const may_lock inside;
  std::optional<graph_call> known;
  try {
    const plans::launch begun = plans::begin_launch(plan);
    count_launch(begun.plan ? begun.plan->kind : plan_kind::unreadable, pack);
    if (begun.has_failed_before || watches_calls()) known = read_call(handle, begun.plan.get(), pack);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): cuDNN still gets the call
  }
  if (!known) {
    const cudnnStatus_t status = cudnnBackendExecute(handle, plan, pack);
    return status == CUDNN_STATUS_SUCCESS ? status : after_failure(status, handle, plan, pack);
  }
  const auto own = [&] {
    const cudnnStatus_t status = cudnnBackendExecute(handle, plan, pack);
    if (status != CUDNN_STATUS_SUCCESS) known->call.has_alternatives = is_left_to_program(plan);
    return status;
  };
  const cudnnStatus_t status =
      detail::legacy_fallback(known->call, known->read).serve(false, detail::own_call(&own));
  return known->call.has_alternatives ? status : told(status);
}

/// The graph API takes bf16 as the compute type, and then has no engine for it.
void note_compute_type(const char* call) {
  if (current.computes_in_bf16)
    note_descriptor(call, CUDNN_STATUS_NOT_SUPPORTED, detail::refused_arguments[0].reason);
}

void note_ranking(bool is_empty) {
  if (is_empty) note_compute_type("cuDNN's heuristics");
  if (!current.is_plain_convolution) return;
  const bool is_fallback = current.mode == CUDNN_HEUR_MODE_FALLBACK;
  if (!is_fallback) current.first_list_is_empty = is_empty;
  if (is_empty && current.first_list_is_empty) explain_no_engine(current.type, is_fallback);
}

}  // namespace

cudnnStatus_t set_attribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, std::int64_t count, const void* values) {
  const cudnnStatus_t status = cudnnBackendSetAttribute(descriptor, name, type, count, values);
  if (status != CUDNN_STATUS_SUCCESS || values == nullptr) return status;
  constexpr int per_descriptor = 100;  // cuDNN numbers its attributes in blocks
  if (name / per_descriptor == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS / per_descriptor)
    packs.note(descriptor, name, count, values);
  if (name / per_descriptor == CUDNN_ATTR_EXECUTION_PLAN_HANDLE / per_descriptor)
    plans::note_made(descriptor);
  switch (name) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE: current.type = *static_cast<const cudnnDataType_t*>(values); break;
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
      current.computes_in_bf16 = *static_cast<const cudnnDataType_t*>(values) == CUDNN_DATA_BFLOAT16;
      break;
    case CUDNN_ATTR_CONVOLUTION_DILATIONS: current.has_convolution = true; break;
    case CUDNN_ATTR_OPERATIONGRAPH_OPS:
      current.is_plain_convolution = std::exchange(current.has_convolution, false) && count == 1;
      break;
    case CUDNN_ATTR_ENGINEHEUR_MODE:
      current.mode = *static_cast<const cudnnBackendHeurMode_t*>(values);
      break;
    default: break;
  }
  return status;
}

cudnnStatus_t get_attribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, std::int64_t room, std::int64_t* count,
                            void* values) {
  const cudnnStatus_t status = cudnnBackendGetAttribute(descriptor, name, type, room, count, values);
  // The count alone may take in engines that are then left out.
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && status == CUDNN_STATUS_SUCCESS && count != nullptr &&
      (room > 0 || *count == 0))
    note_ranking(*count == 0);
  return status;
}

cudnnStatus_t finalize(cudnnBackendDescriptor_t descriptor) {
  const cudnnStatus_t status = cudnnBackendFinalize(descriptor);
  if (status != CUDNN_STATUS_SUCCESS) {
    note_compute_type("cudnnBackendFinalize");
    explain_status(status, "cudnnBackendFinalize");
  } else if (!packs.note_finalized(descriptor)) {
    plans::note_finalized(descriptor);
  }
  return status;
}

cudnnStatus_t destroy_descriptor(cudnnBackendDescriptor_t descriptor) {
  if (descriptor != nullptr && !packs.forget(descriptor)) plans::forget(descriptor);
  return cudnnBackendDestroyDescriptor(descriptor);
}

cudnnStatus_t execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  if (detail::graph_registry::has_dead()) {
    const may_lock inside;
    detail::collect_graphs();
  }
  const std::optional<plan_kind> kind = plans::kind_if_settled(plan);
  if (!kind || detail::calls_may_be_watched.load(std::memory_order_relaxed))
    return execute_slowly(handle, plan, pack);
  count_launch(*kind, pack);
  const cudnnStatus_t status = cudnnBackendExecute(handle, plan, pack);
  return status == CUDNN_STATUS_SUCCESS ? status : after_failure(status, handle, plan, pack);
}

}  // namespace convguard::preload
