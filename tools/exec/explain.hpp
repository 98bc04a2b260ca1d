// Explaining the failures that cannot be cured.
#pragma once

#include <cudnn.h>

namespace convguard::preload {

/// For a status of any call. Programs meet refusals, and some other statuses, as a matter of course, so it
/// speaks only if the machine shows a fault.
void explain_status(cudnnStatus_t status, const char* call) noexcept;

/// When a ranking for a plain convolution of this type is empty. Unless it `was_the_last`, this speaks only
/// of a cause that leaves no hope of the next, for which not every program asks.
void explain_no_engine(cudnnDataType_t type, bool was_the_last) noexcept;

/// Each of those two speaks of a thing once, until this is called.
void forget_explained() noexcept;

/// When the code at `caller` is about to abort. It speaks only if that belongs to a cuDNN, of any release,
/// and otherwise neither takes a lock nor allocates.
void explain_abort(const void* caller) noexcept;

}  // namespace convguard::preload
