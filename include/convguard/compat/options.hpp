// Giving the drop-ins the library's options.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/options.hpp>

namespace convguard {

/// Sets the options of all later drop-in calls of the process. The device, the stream and the handle come
/// from each call, and its math type and algorithm can only make the policy stricter. Throws `usage_error`,
/// and then changes nothing.
void set_drop_in_options(const options& given);

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/drop_ins.hpp>
#endif
#endif
