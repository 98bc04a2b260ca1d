// Where a call that returns a status leaves its report.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/core/report_text.hpp>

namespace convguard {

/// The report of the last drop-in call that failed on this thread, or null. It is valid until the next one
/// fails.
const report* last_report() noexcept;

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/last_report.hpp>
#endif
#endif
