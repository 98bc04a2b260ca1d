// Defines what <convguard/compat/last_report.hpp> declares.
#pragma once

#include <convguard/compat/last_report.hpp>
#include <convguard/detail/compat/failed_call.hpp>

CONVGUARD_DETAIL_API const convguard::report* convguard::last_report() noexcept {
  const detail::kept_report* last = detail::reports_of_this_thread().last;
  return last != nullptr ? &last->data : nullptr;
}
