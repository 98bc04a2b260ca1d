// The backend API. The real library does all the planning, with a device description in place of the handle.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <map>
#include <string>

#include "core/unsimulated.hpp"
#include "cudnn/shadow.hpp"
#include "loader/stubs.hpp"

namespace sim {

namespace {

// By number, so that this builds against the headers of older releases, which lack them.
constexpr auto device_type = static_cast<cudnnBackendDescriptorType_t>(38);
constexpr auto config_workspace_attribute = static_cast<cudnnBackendAttributeName_t>(303);
constexpr auto device_id_attribute = static_cast<cudnnBackendAttributeName_t>(2700);
constexpr auto device_json_attribute = static_cast<cudnnBackendAttributeName_t>(2702);

std::optional<cudnnBackendAttributeName_t> device_attribute(cudnnBackendDescriptorType_t of) {
  switch (of) {
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: return static_cast<cudnnBackendAttributeName_t>(204);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: return static_cast<cudnnBackendAttributeName_t>(407);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR: return static_cast<cudnnBackendAttributeName_t>(1307);
    default: return std::nullopt;
  }
}

// The newest variant pack that this thread made while launches were empty. Such packs have no shadow.
thread_local cudnnBackendDescriptor_t bare_pack __attribute__((tls_model("initial-exec"))) = nullptr;
std::atomic<bool> any_bare_pack{false};

bool launches_are_empty() { return empty_launches.load(std::memory_order_relaxed); }

void describe_card(const world& w, cudnnBackendDescriptor_t properties) {
  const auto& text = w.gpu.description;
  pass_on(SIM_REAL(cudnnBackendSetAttribute)(properties, device_json_attribute, CUDNN_TYPE_CHAR,
                                             static_cast<std::int64_t>(text.size()), text.data()));
}

// Frameworks do not print cuDNN's reason, and a sound installation would look broken.
void expect_deviceless_planning() {
  constexpr const char* reason = "the simulator plans only with cuDNN 9.8 or newer";
  if (SIM_REAL(cudnnGetVersion)() >= 90800) return;
  static bool announced = false;
  if (!std::exchange(announced, true)) std::fprintf(stderr, "convguard-sim: %s\n", reason);
  throw cudnn_failure{CUDNN_STATUS_NOT_SUPPORTED, reason};
}

// Kept for good, since plans that outlive a reset may refer to it.
cudnnBackendDescriptor_t card_properties(const world& w) {
  static auto* const by_card = new std::map<std::string, std::unique_ptr<own_descriptor>>;
  auto& kept = (*by_card)[w.gpu.description];
  if (!kept) {
    expect_deviceless_planning();
    auto made = std::make_unique<own_descriptor>(device_type);
    describe_card(w, made->get());
    const cudnnStatus_t status = SIM_REAL(cudnnBackendFinalize)(made->get());
    if (status == CUDNN_STATUS_BAD_PARAM) {
      const std::string missing = fields_missing_from(w.gpu);
      end_unsimulated(
          "this cuDNN refuses the description of the " + w.gpu.name +
          (missing.empty() ? "; compare its values with a file in gpus/" : ", which lacks " + missing));
    }
    pass_on(status);
    kept = std::move(made);
  }
  return kept->get();
}

void supply_device(const world& w, cudnnBackendDescriptor_t descriptor, shadow& known) {
  const auto attribute = device_attribute(known.type);
  if (!attribute || known.has_device || !known.from_handle) return;
  auto* const properties = card_properties(w);
  pass_on(SIM_REAL(cudnnBackendSetAttribute)(descriptor, *attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                             &properties));
  known.has_device = true;
}

// Null for what the real library has to judge: a null descriptor, or one that may be a bare pack.
shadow* checked_shadow(const world& w, cudnnBackendDescriptor_t descriptor) {
  auto* const known = find_shadow(descriptor);
  if (known == nullptr && descriptor != nullptr && !any_bare_pack) {
    w.refuse("dead-object", "the descriptor was destroyed or never made", cudaErrorInvalidResourceHandle);
  }
  return known;
}

const plan_program& program_of(cudnnBackendDescriptor_t plan, shadow& known) {
  if (!known.program) known.program = std::make_shared<plan_program>(read_plan(plan));
  return *known.program;
}

void apply_planning_rules(const world& w, cudnnBackendDescriptor_t plan, shadow& known) {
  if (w.rules.removed.empty() && w.rules.inflated.empty()) return;
  const auto& problem = program_of(plan, known).problem;
  expect(!is_removed(w, problem), CUDNN_STATUS_NOT_SUPPORTED, "the simulator has removed this engine");
  known.inflated_workspace = inflated_workspace(w, problem);
}

// cuDNN fills the caller's own descriptors, so the list is fetched twice: once to see which entries stay,
// and once with the caller's descriptors in the places of those.
std::int64_t fetch_remaining_engines(const world& w, cudnnBackendDescriptor_t heuristics,
                                     const convolution& problem, std::int64_t wanted,
                                     cudnnBackendDescriptor_t* results) {
  const auto fetch = [&](std::vector<cudnnBackendDescriptor_t>& into) {
    return read_attribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                          static_cast<std::int64_t>(into.size()), into.empty() ? nullptr : into.data());
  };
  std::deque<own_descriptor> spares;
  const auto spare = [&] { return spares.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get(); };
  std::vector<cudnnBackendDescriptor_t> list;
  for (auto count = fetch(list); count > 0; --count) list.push_back(spare());
  list.resize(std::min(list.size(), static_cast<std::size_t>(fetch(list))));

  const bool only_counting = wanted == 0 || results == nullptr;
  std::int64_t kept = 0;
  for (auto& entry : list) {
    const bool stays = !is_removed(w, with_engine(problem, entry)) && (only_counting || kept < wanted);
    if (!only_counting) entry = stays ? results[kept] : spare();
    kept += stays ? 1 : 0;
  }
  if (!only_counting && kept != 0) fetch(list);
  return kept;
}

void bind_addresses(const plan_program& program, const shadow& pack, convolution& c,
                    std::vector<pointwise>& epilogue) {
  auto uid = program.uids.begin();
  const auto next_address = [&] {
    const auto index =
        static_cast<std::size_t>(std::find(pack.uids.begin(), pack.uids.end(), *uid++) - pack.uids.begin());
    expect(index < pack.uids.size() && index < pack.addresses.size(), CUDNN_STATUS_BAD_PARAM,
           "the variant pack lacks one of the plan's tensors");
    return pack.addresses[index];
  };
  for (auto* each : {&c.x, &c.w, &c.y}) each->address = next_address();
  for (auto& step : epilogue) {
    if (step.operand) step.operand->address = next_address();
  }
  c.workspace = pack.workspace;
}

}  // namespace

SIM_EXPORT cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                                      cudnnBackendDescriptor_t* made) {
  const auto real = SIM_REAL(cudnnBackendCreateDescriptor);
  if (type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR && launches_are_empty()) {
    const auto status = real(type, made);
    if (status == CUDNN_STATUS_SUCCESS) bare_pack = *made;
    if (!any_bare_pack.load(std::memory_order_relaxed)) any_bare_pack = true;
    return status;
  }
  return cudnn_call(call::cudnnBackendCreateDescriptor, [&](cudnn_call_state& state) {
    state.forward([&] { return real(type, made); });
    if (*made == bare_pack) bare_pack = nullptr;
    add_shadow(*made, type);
    state.w().descriptors.insert(*made);
  });
}

SIM_EXPORT cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t gone) {
  SIM_BY_WAY_OF_STUB(cudnnBackendDestroyDescriptor, gone)
  const auto real = SIM_REAL(cudnnBackendDestroyDescriptor);
  if (gone == bare_pack) {
    bare_pack = nullptr;
    return real(gone);
  }
  return cudnn_call(call::cudnnBackendDestroyDescriptor, [&](cudnn_call_state& state) {
    checked_shadow(state.w(), gone);
    remove_shadow(gone);
    state.w().descriptors.erase(gone);
    state.forward([&] { return real(gone); });
  });
}

SIM_EXPORT cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                                  cudnnBackendAttributeName_t name,
                                                  cudnnBackendAttributeType_t kind, std::int64_t count,
                                                  const void* elements) {
  SIM_BY_WAY_OF_STUB(cudnnBackendSetAttribute, descriptor, name, kind, count, elements)
  const auto real = [&] {
    return SIM_REAL(cudnnBackendSetAttribute)(descriptor, name, kind, count, elements);
  };
  if (descriptor == bare_pack) return real();
  return cudnn_call(call::cudnnBackendSetAttribute, [&](cudnn_call_state& state) {
    auto* const known = checked_shadow(state.w(), descriptor);
    if (known == nullptr || known->finalized || elements == nullptr || count < 1) return state.forward(real);
    const bool is_pointer = kind == CUDNN_TYPE_HANDLE || kind == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    void* const first = is_pointer ? *static_cast<void* const*>(elements) : nullptr;

    if (kind == CUDNN_TYPE_HANDLE && first != nullptr) {
      state.use_here(static_cast<cudnnHandle_t>(first));
      known->from_handle = true;
      return supply_device(state.w(), descriptor, *known);
    }
    if (name == device_id_attribute) {
      state.w().start();
      state.w().device_at(*static_cast<const std::int32_t*>(elements));
      return;
    }
    if (name == device_json_attribute || name == device_attribute(known->type)) known->has_device = true;
    const bool serves_graph =
        device_attribute(known->type) || known->type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
    if (const auto* part = checked_shadow(state.w(), first); part != nullptr && serves_graph) {
      known->inherit(*part);
      supply_device(state.w(), descriptor, *known);
    }
    state.forward(real);
    known->note(name, kind, count, elements);
  });
}

SIM_EXPORT cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  SIM_BY_WAY_OF_STUB(cudnnBackendFinalize, descriptor)
  const auto real = [&] { return SIM_REAL(cudnnBackendFinalize)(descriptor); };
  if (descriptor == bare_pack) return real();
  return cudnn_call(call::cudnnBackendFinalize, [&](cudnn_call_state& state) {
    auto& w = state.w();
    auto* const known = checked_shadow(w, descriptor);
    if (known != nullptr && known->type == device_type && !known->has_device) {
      w.start();
      describe_card(w, descriptor);
      known->has_device = true;
    }
    state.forward(real);
    if (known == nullptr) return;
    if (known->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) ++w.counts.heuristic_queries;
    if (known->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
      apply_planning_rules(w, descriptor, *known);
      ++w.counts.plans_built;
    }
    known->finalized = true;
  });
}

SIM_EXPORT cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                                  cudnnBackendAttributeName_t name,
                                                  cudnnBackendAttributeType_t kind, std::int64_t wanted,
                                                  std::int64_t* count, void* elements) {
  SIM_BY_WAY_OF_STUB(cudnnBackendGetAttribute, descriptor, name, kind, wanted, count, elements)
  return cudnn_call(call::cudnnBackendGetAttribute, [&](cudnn_call_state& state) {
    const auto& w = state.w();
    const auto* const known = checked_shadow(w, descriptor);
    auto* const parts =
        kind == CUDNN_TYPE_BACKEND_DESCRIPTOR ? static_cast<cudnnBackendDescriptor_t*>(elements) : nullptr;
    const bool has_problem = known != nullptr && known->has_problem;
    if (has_problem && name == CUDNN_ATTR_ENGINEHEUR_RESULTS && !w.rules.removed.empty()) {
      const auto remaining = fetch_remaining_engines(w, descriptor, known->problem, wanted, parts);
      if (count != nullptr) *count = remaining;
    } else {
      state.forward([&] {
        return SIM_REAL(cudnnBackendGetAttribute)(descriptor, name, kind, wanted, count, elements);
      });
    }
    if (known == nullptr || elements == nullptr || wanted < 1) return;

    for (std::int64_t i = 0; parts != nullptr && i < std::min(wanted, count != nullptr ? *count : wanted);
         ++i) {
      if (auto* const part = find_shadow(parts[i])) part->inherit(*known);
    }
    std::optional<std::size_t> inflated;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) inflated = known->inflated_workspace;
    if (name == config_workspace_attribute && has_problem && !w.rules.inflated.empty()) {
      inflated = inflated_workspace(w, with_engine(known->problem, descriptor));
    }
    if (inflated) *static_cast<std::int64_t*>(elements) = static_cast<std::int64_t>(*inflated);
  });
}

SIM_EXPORT cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                             cudnnBackendDescriptor_t pack) {
  SIM_BY_WAY_OF_STUB(cudnnBackendExecute, handle, plan, pack)
  if (launches_are_empty()) return CUDNN_STATUS_SUCCESS;
  return cudnn_call(call::cudnnBackendExecute, [&](cudnn_call_state& state) {
    const auto& w = state.w();
    const auto& on = state.use_here(handle);
    const auto finalized = [&](cudnnBackendDescriptor_t descriptor,
                               cudnnBackendDescriptorType_t type) -> shadow& {
      auto* const known = checked_shadow(w, descriptor);
      expect(known != nullptr && known->type == type, CUDNN_STATUS_BAD_PARAM,
             "a plan and a variant pack are needed");
      expect(known->finalized, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "a descriptor is not finalized");
      return *known;
    };
    auto& known = finalized(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    const auto& program = program_of(plan, known);
    expect(program.compute_capability == w.gpu.compute_capability, CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH,
           "the plan was built for another kind of GPU");
    auto problem = program.problem;
    auto epilogue = program.epilogue;
    problem.workspace_bytes = known.inflated_workspace.value_or(problem.workspace_bytes);
    bind_addresses(program, finalized(pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR), problem, epilogue);
    launch_convolution(state, on, std::move(problem), std::move(epilogue));
  });
}

}  // namespace sim
