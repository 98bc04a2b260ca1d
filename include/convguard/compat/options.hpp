// Giving the drop-ins the library's options.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/detail/compat/drop_in_contexts.hpp>

namespace convguard {

/// For all later drop-in calls of the process. The device, the stream and the handle come from each call, and
/// its math type and algorithm can only make the policy stricter. Throws `usage_error`, and then changes
/// nothing.
inline void set_drop_in_options(const options& wishes) {
  detail::drop_in_options::all().set(wishes);
  detail::drop_in_contexts::all().retire_all();
}

}  // namespace convguard
#endif
