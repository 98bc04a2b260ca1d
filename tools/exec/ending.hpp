// What the user is told as the process ends. Programs meet refusals as a matter of course, so one is
// explained only if it was the last that the program did with cuDNN.
#pragma once

#include <cudnn.h>

#include <cstddef>

namespace convguard::preload {

/// From now on the process has a closing line. Call it after CUDA has started, if it is going to, so that the
/// runtime is still there when the process exits.
void note_cudnn_in_use() noexcept;
bool cudnn_is_in_use() noexcept;

/// For a legacy query that passed unchanged. `bytes` is the workspace that it asks for.
void note_query(const char* call, cudnnStatus_t status, std::size_t bytes) noexcept;

/// For a call that sets a descriptor. `reason` stands for cuDNN's own, unless it is null.
void note_descriptor(const char* call, cudnnStatus_t status, const char* reason = nullptr) noexcept;

/// In a forked child.
void forget_parent() noexcept;

enum class ending { exit, immediate_exit, abort };

/// Speaks once. Only for `ending::exit` does it take locks or call CUDA.
void conclude(ending how, int status = 1) noexcept;

}  // namespace convguard::preload
