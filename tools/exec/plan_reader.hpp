// From a program's execution plan back to the convolution that it was built for.
#pragma once

#include <array>
#include <cstdint>

#include <convguard/detail/compat/translate.hpp>

namespace convguard::preload {

enum class plan_kind : unsigned char {
  covered,  ///< One convolution, with an epilogue that the ladder has.
  no_convolution,
  richer_graph,
  unreadable,
};

struct read_plan {
  plan_kind kind = plan_kind::unreadable;
  detail::translation read;
  std::array<std::int64_t, detail::all_roles.size()> uids{};  ///< For the tensors that the problem has.
  std::size_t workspace_bytes = 0;
};

/// Unless the plan is covered, only its kind has a meaning. It leaves cuDNN's last error as it was.
read_plan read_execution_plan(cudnnBackendDescriptor_t plan);

}  // namespace convguard::preload
