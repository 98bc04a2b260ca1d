// From a program's execution plan back to the convolution that it was built for.
#pragma once

#include <array>
#include <cstdint>

#include <convguard/detail/compat/translate.hpp>

namespace convguard::preload {

struct read_plan {
  detail::translation read;
  std::array<std::int64_t, detail::all_roles.size()> uids{};  ///< For the tensors that the problem has.
  std::size_t workspace_bytes = 0;
};

/// `read.uncovered` is set unless the graph is one convolution with an epilogue that the ladder has.
read_plan read_execution_plan(cudnnBackendDescriptor_t plan);

}  // namespace convguard::preload
