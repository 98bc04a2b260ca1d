// From facts and a symptom to a cause. Nothing here looks at the machine.
//
// One status has many causes, so a cause is drawn from evidence, and from a status alone only
// where CUDA gives it one meaning.
// Where the evidence does not decide, the cause stays unknown and the report says what was ruled out.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <convguard/core/report.hpp>
#include <convguard/detail/diagnosis/judge_gpu.hpp>
#include <convguard/detail/diagnosis/judge_libraries.hpp>
#include <convguard/detail/diagnosis/judge_memory.hpp>
#include <convguard/detail/diagnosis/judge_unknown.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>
#include <convguard/detail/problem/refuse.hpp>

namespace convguard::detail {

/// Whether a cause lies in the host, the driver, the device or the libraries.
constexpr bool is_environment(cause why) {
  switch (why) {
    case cause::no_driver:
    case cause::stub_driver:
    case cause::driver_too_old:
    case cause::driver_mismatch:
    case cause::driver_not_ready:
    case cause::no_device:
    case cause::devices_hidden:
    case cause::device_busy:
    case cause::device_inaccessible:
    case cause::gpu_unsupported:
    case cause::hardware_fault:
    case cause::host_limit:
    case cause::cudnn_not_found:
    case cause::cudnn_version_mismatch:
    case cause::cudnn_incomplete:
    case cause::cudnn_mixed:
    case cause::framework_unfit:
    case cause::dependency_missing: return true;
    default: return false;
  }
}

/// A Jetson's driver is part of its operating system, and NVIDIA's usual driver would break that.
CONVGUARD_COLD inline void point_to_jetpack(findings& out, const facts& known) {
  for (finding& f : out.blocking) {
    if (f.cause == cause::driver_too_old)
      f.remedy =
          "use builds for the JetPack that this Jetson has, or upgrade JetPack, which brings the driver";
    if (f.cause == cause::no_driver && known.host.container.empty() && starts_with(f.remedy, "install"))
      f.remedy = "install JetPack, which brings a Jetson's driver";
  }
}

/// All that the facts show to be wrong. What lies lower in the stack is to be fixed first.
inline findings judge(const report& r, const symptom& s) {
  findings out;
  judge_context(out, r, s);
  const bool process_is_sound = out.blocking.empty();
  if (process_is_sound) judge_gpu(out, r.facts, s);
  const bool gpu_is_sound = out.blocking.empty() && r.facts.driver.start_error == 0;
  judge_libraries(out, r.facts, s);
  if (gpu_is_sound && !s.planning_only) judge_memory(out, r, s);
  if (is_jetson(r.facts)) point_to_jetpack(out, r.facts);
  return out;
}

/// On entry `r` holds the facts and the finding that the failure itself suggests.
/// That finding stays unless the evidence shows a truer one.
CONVGUARD_COLD inline void diagnose(report& r, const symptom& s) {
  if (is_callers_mistake(r.cause) && !s.forked) return;
  findings found = judge(r, s);
  for (finding& f : found.blocking) {
    if (&f == found.blocking.data()) {
      static_cast<finding&>(r) = std::move(f);
    } else {
      r.other_findings.push_back(std::move(f));
    }
  }
  for (finding& f : found.lesser) r.other_findings.push_back(std::move(f));

  // Whoever catches memory_error to try a smaller batch is right to, under a limit of the host too.
  if (is_environment(r.cause) && !(r.cause == cause::host_limit && r.kind == error_kind::memory))
    r.kind = error_kind::environment;
  // A driver that does not start was asked for no device memory, whatever its error suggested.
  if (found.blocking.empty() && r.cause == cause::out_of_memory && r.facts.driver.start_error != 0) {
    r.cause = cause::unknown;
    r.kind = error_kind::handle;
  }
  if (r.cause == cause::unknown) describe_unknown(r, s, found);
  if (s.no_engines && is_jit_only(r.facts))
    add_line(r.evidence,
             {"this cuDNN is set up without precompiled engines (CUDNN_LIB_CONFIG, or a JIT-only package)"});
  if (s.pending_error != 0 && !is_sticky(s.pending_error))
    add_line(r.evidence, {"CUDA error ", s.pending_error,
                          " was pending before this call, so it comes from earlier work in your program"});
}

}  // namespace convguard::detail
