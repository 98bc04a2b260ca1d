// A kernel launch: its memory is checked when it is queued, and its arithmetic is done when it runs.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cudnn/entry.hpp"
#include "cudnn/values.hpp"

namespace sim {

struct kernel_input {
  const char* noun;
  tensor layout;
  bool may_be_output = false;  ///< Each element is read before the same element is written.
};

/// output = compute(inputs) + beta * output. With beta 0 the output is not read.
struct kernel {
  std::vector<kernel_input> inputs;
  tensor output;
  double beta = 0;
  std::function<values(std::vector<values>&)> compute;

  const void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  double milliseconds = 0;  ///< Beyond the cost of any launch.
  std::optional<effect> defect;
};

/// Memory that a kernel on `device` can reach. Anything else is a fault, and throws the error of its crash.
operand kernel_operand(const world& w, int device, const char* noun, const void* address,
                       const footprint& shape, std::int64_t alignment, access mode);

/// Queues the kernel on the handle's stream. Bad memory is a fault, and corrupts the context when it runs.
void launch(cudnn_call_state& state, const cudnn_handle& handle, kernel job);

/// `small` with the dimensions of `large`, repeated along those where it has size 1.
tensor broadcast(tensor small, const tensor& large);

}  // namespace sim
