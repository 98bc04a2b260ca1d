#include "graph_api.hpp"

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include <convguard/detail/compat/legacy_fallback.hpp>

#include "explain.hpp"
#include "outcome.hpp"
#include "plan_reader.hpp"
#include "variant_packs.hpp"

namespace convguard::preload {
namespace {

variant_packs packs;

/// What a thread is planning. A program describes a graph and asks for its rankings on one thread, and may
/// describe it anew for the second.
struct planning {
  cudnnDataType_t type{};  // of the last tensor
  bool has_convolution = false, is_plain_convolution = false;
  cudnnBackendHeurMode_t mode{};
  bool first_list_is_empty = false;
};
thread_local planning current __attribute__((tls_model("initial-exec")));

/// The plans that have been read, because they failed or were watched. The flags are by a hash of the
/// address, so that other plans need no lock.
class known_plans {
 public:
  [[nodiscard]] static bool may_have_failed(const void* plan) {
    return flags_of(plan).load(std::memory_order_relaxed) == failed;
  }
  static void note_failure(const void* plan) { flags_of(plan) = failed; }

  static std::shared_ptr<const read_plan> read(cudnnBackendDescriptor_t plan) {
    const std::lock_guard lock(all().mutex_);
    std::shared_ptr<const read_plan>& known = all().plans_[plan];
    if (unsigned char none = 0; !known) flags_of(plan).compare_exchange_strong(none, was_read);
    if (!known) known = std::make_shared<read_plan>(read_execution_plan(plan));
    return known;
  }

  static void forget(const void* descriptor) {
    if (flags_of(descriptor).load(std::memory_order_relaxed) == 0 ||
        detail::known_failures::all().inherited())
      return;
    const std::lock_guard lock(all().mutex_);
    all().plans_.erase(descriptor);
  }

 private:
  static constexpr unsigned char was_read = 1, failed = 2;

  static known_plans& all() {
    static auto* const plans = new known_plans;
    return *plans;
  }
  static std::atomic<unsigned char>& flags_of(const void* plan) {
    static std::array<std::atomic<unsigned char>, 4096> flags{};
    return flags[std::uint64_t{detail::address_of(plan)} * 0x9e3779b97f4a7c15 >> 52];
  }

  std::mutex mutex_;
  std::unordered_map<const void*, std::shared_ptr<const read_plan>> plans_;
};

/// A launch in the terms of the drop-ins.
struct graph_call {
  detail::translation read;
  detail::legacy_call call;
};

/// Nothing if the ladder cannot stand in for it.
std::optional<graph_call> read_call(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                    cudnnBackendDescriptor_t pack) try {
  const variant_packs::row* const given = packs.find(pack);
  if (handle == nullptr || plan == nullptr || given == nullptr || detail::known_failures::all().inherited())
    return std::nullopt;
  const std::shared_ptr<const read_plan> known = known_plans::read(plan);
  if (known->read.uncovered != nullptr) return std::nullopt;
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
                   {at[0], at[1], at[2], at[3], at[4], at[5]},
                   nullptr,
                   nullptr,
                   static_cast<int>(known->read.engine),
                   given->workspace != nullptr ? known->workspace_bytes : 0,
                   given->workspace}};
  made.read.what = detail::suited(made.read.what, at);
  made.call.is_of_graph_api = true;
  return made;
} catch (const std::exception&) {
  return std::nullopt;
}

__attribute__((noinline)) cudnnStatus_t after_failure(cudnnStatus_t status, cudnnHandle_t handle,
                                                      cudnnBackendDescriptor_t plan,
                                                      cudnnBackendDescriptor_t pack) {
  std::array<char, 1024> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size());
  const std::optional<graph_call> failed = read_call(handle, plan, pack);
  if (!failed) explain_status(status, "cudnnBackendExecute");
  restore_last_error(reason.data());
  if (!failed) return status;
  known_plans::note_failure(plan);
  return told(detail::legacy_fallback(failed->call, failed->read).after_cudnn(status));
}

__attribute__((noinline)) cudnnStatus_t execute_slowly(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                                       cudnnBackendDescriptor_t pack) {
  const auto own = [=] { return cudnnBackendExecute(handle, plan, pack); };
  const bool is_wanted = known_plans::may_have_failed(plan) || watches_calls();
  const std::optional<graph_call> known = is_wanted ? read_call(handle, plan, pack) : std::nullopt;
  if (known)
    return told(detail::legacy_fallback(known->call, known->read).serve(false, detail::own_call(&own)));
  const cudnnStatus_t status = own();
  return status == CUDNN_STATUS_SUCCESS ? status : after_failure(status, handle, plan, pack);
}

void note_ranking(bool is_empty) {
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
  switch (name) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE: current.type = *static_cast<const cudnnDataType_t*>(values); break;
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
  status == CUDNN_STATUS_SUCCESS ? packs.note_finalized(descriptor)
                                 : explain_status(status, "cudnnBackendFinalize");
  return status;
}

cudnnStatus_t destroy_descriptor(cudnnBackendDescriptor_t descriptor) {
  if (descriptor != nullptr) packs.forget(descriptor);
  known_plans::forget(descriptor);
  return cudnnBackendDestroyDescriptor(descriptor);
}

cudnnStatus_t execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  if (detail::calls_may_be_watched.load(std::memory_order_relaxed) || known_plans::may_have_failed(plan))
    return execute_slowly(handle, plan, pack);
  const cudnnStatus_t status = cudnnBackendExecute(handle, plan, pack);
  return status == CUDNN_STATUS_SUCCESS ? status : after_failure(status, handle, plan, pack);
}

}  // namespace convguard::preload
