// Defines what <convguard/detail/cudnn/diagnosed.hpp> declares.
#pragma once

#include <algorithm>

#include <convguard/detail/cudnn/diagnosed.hpp>
#include <convguard/detail/cudnn/explain.hpp>

namespace convguard::detail {

CONVGUARD_DETAIL_API void complete_diagnosis(report& r, const symptom& s) {
  // Workspace that lies idle in other contexts may be all that is missing.
  const std::size_t held =
      s.allocation_failed || r.kind == error_kind::handle ? os::this_process().device_bytes.load() : 0;
  const std::size_t elsewhere = held - std::min(held, r.memory.held_bytes);
  r.memory.held_bytes += elsewhere;
  explain(r, s);
  if (r.remedy.empty()) {
    r.remedy =
        "run convguard-doctor; then run again with CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stderr for "
        "cuDNN's own account";
  }
  if (elsewhere > 0 && (r.cause == cause::out_of_memory || r.cause == cause::memory_held_by_self ||
                        r.cause == cause::memory_held_by_others)) {
    r.remedy = concat({"call trim() on this process's convguard contexts, which hold ",
                       format_bytes(elsewhere), " of workspace; or ", r.remedy});
  }
}

CONVGUARD_DETAIL_API void raise_diagnosed(report&& r, const symptom& s) {
  complete_diagnosis(r, s);
  raise(std::move(r));
}

CONVGUARD_COLD inline memory_error out_of_cpu_memory(const problem* p, std::string_view label,
                                                     bool output_touched) {
  report r;
  r.kind = error_kind::memory;
  r.cause = cause::out_of_memory;
  r.message = "the process has run out of CPU memory";
  r.remedy =
      "free some, or raise the process's limit; policy.verify and policy.snapshot may copy whole tensors "
      "there";
  r.label = label;
  if (p != nullptr) r.problem = *p;
  r.output_touched = output_touched;
  return memory_error(std::move(r));
}

/// Made while there is memory, since copying an error needs none.
inline const memory_error& spare_error(bool output_touched) {
  static const auto* const spare =
      new std::array{out_of_cpu_memory(nullptr, {}, false), out_of_cpu_memory(nullptr, {}, true)};
  return (*spare)[output_touched ? 1 : 0];
}

CONVGUARD_DETAIL_API void prepare_for_no_cpu_memory() { spare_error(false); }

CONVGUARD_DETAIL_API void raise_out_of_cpu_memory(const problem* p, std::string_view label,
                                                  bool output_touched) {
  try {
    throw out_of_cpu_memory(p, label, output_touched);
  } catch (const std::bad_alloc&) {
    throw memory_error(spare_error(output_touched));
  }
}

}  // namespace convguard::detail
