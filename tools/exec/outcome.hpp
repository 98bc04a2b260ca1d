// What the program and its user get to know of a guarded call.
#pragma once

#include <cudnn.h>

namespace convguard::preload {

/// For the status of a drop-in. After a failure it publishes the report, and gives cuDNN's own text back.
cudnnStatus_t publish_failure(cudnnStatus_t status) noexcept;
inline cudnnStatus_t told(cudnnStatus_t status) {
  return status == CUDNN_STATUS_SUCCESS ? status : publish_failure(status);
}

/// Reads the options from the environment, once. True if they ask for cuDNN's own calls to be watched.
bool watches_calls() noexcept;

/// Whether a variable of the preload's own says yes.
bool is_turned_on(const char* variable) noexcept;

/// If not, the user has preloaded the library, and hears only of failures.
bool is_under_exec() noexcept;

}  // namespace convguard::preload
