// What the simulator notes about a real backend descriptor, since cuDNN does not let it all be read back.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "cudnn/plan.hpp"

namespace sim {

struct shadow {
  cudnnBackendDescriptorType_t type{};
  bool finalized = false;
  bool from_handle = false;  ///< It stems from a simulated handle, and so plans for the simulated card.
  bool has_device = false;   ///< It has been given a device description.

  /// Grows as descriptors are built from one another. A tensor's own layout is kept in `x`.
  /// It serves only the rules on planning: what a launch computes is read from the plan.
  convolution problem;
  bool has_problem = false;

  // Of a plan.
  std::shared_ptr<const plan_program> program;
  std::optional<std::size_t> inflated_workspace;

  // Of a variant pack.
  std::vector<std::int64_t> uids;
  std::vector<const void*> addresses;
  const void* workspace = nullptr;

  /// Notes an attribute that the real library has accepted.
  void note(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t kind, std::int64_t count,
            const void* elements);
  /// Takes over what an engine, configuration or plan knows of the graph that it serves.
  void inherit(const shadow& from);
};

// Descriptors are the real library's, so they outlive a reset of the simulator. The world's lock guards them.
shadow& add_shadow(const void* descriptor, cudnnBackendDescriptorType_t type);
shadow* find_shadow(const void* descriptor);
bool remove_shadow(const void* descriptor);

}  // namespace sim
