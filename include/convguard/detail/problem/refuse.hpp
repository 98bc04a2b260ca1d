// Throwing the exception that goes with a report.
#pragma once

#include <utility>

#include <convguard/core/errors.hpp>
#include <convguard/detail/base/text.hpp>

namespace convguard::detail {

constexpr bool is_callers_mistake(cause why) {
  return why == cause::invalid_problem || why == cause::invalid_usage || why == cause::capture_unprepared;
}

[[noreturn]] CONVGUARD_COLD inline void raise(report&& r) {
  switch (r.kind) {
    case error_kind::environment: throw environment_error(std::move(r));
    case error_kind::handle: throw handle_error(std::move(r));
    case error_kind::invalid_problem: throw invalid_problem(std::move(r));
    case error_kind::selection: throw selection_error(std::move(r));
    case error_kind::memory: throw memory_error(std::move(r));
    case error_kind::usage: throw usage_error(std::move(r));
    default: throw execution_error(std::move(r));
  }
}

/// For the caller's own mistakes, which need no look at the machine.
[[noreturn]] inline void refuse(cause why, pieces message, pieces remedy) {
  report r;
  r.kind = why == cause::invalid_problem ? error_kind::invalid_problem
           : is_callers_mistake(why)     ? error_kind::usage
                                         : error_kind::environment;
  r.cause = why;
  r.message = concat(message);
  r.remedy = concat(remedy);
  raise(std::move(r));
}

}  // namespace convguard::detail
