// The program's execution plans: what each computes, and whether the program is choosing among several.
#pragma once

#include <cudnn.h>

#include <memory>
#include <optional>

#include "plan_reader.hpp"

namespace convguard::preload::plans {

/// When cuDNN has taken an attribute that only plans have.
void note_made(cudnnBackendDescriptor_t plan) noexcept;

/// These two take any descriptor, and as a rule no lock unless it is a plan.
void note_finalized(cudnnBackendDescriptor_t descriptor) noexcept;
void forget(cudnnBackendDescriptor_t descriptor) noexcept;

/// For a plan that has run often and never failed, and so has only to be counted. It takes no lock.
std::optional<plan_kind> kind_if_settled(cudnnBackendDescriptor_t plan) noexcept;

struct launch {
  std::shared_ptr<const read_plan> plan;  ///< Null if it was not seen being made.
  bool has_failed_before = false;
};

/// For any other launch.
launch begin_launch(cudnnBackendDescriptor_t plan);

/// True if the program is to see this failure: it is the plan's first, and the program has another plan for
/// the same convolution that has not failed.
bool note_failure(cudnnBackendDescriptor_t plan);

}  // namespace convguard::preload::plans
