// From facts and a symptom to a cause. Nothing here looks at the machine.
//
// One status has many causes, so a cause is drawn from evidence and never from the status alone.
// Where the evidence does not decide, the cause stays unknown and the report says what was ruled out.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <convguard/core/report.hpp>
#include <convguard/detail/diagnosis/judge_gpu.hpp>
#include <convguard/detail/diagnosis/judge_libraries.hpp>
#include <convguard/detail/diagnosis/judge_memory.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

namespace convguard::detail {

constexpr bool is_callers_mistake(cause why) {
  return why == cause::invalid_problem || why == cause::invalid_usage || why == cause::capture_unprepared;
}

/// Whether a cause lies in the driver, the device or the libraries.
constexpr bool is_environment(cause why) {
  return why >= cause::no_driver && why <= cause::dependency_missing;
}

CONVGUARD_COLD inline void judge_process(findings& out, const facts& known, const symptom& s) {
  if (s.forked || (known.host.forked && cuda_error_of(known, s) == cuda_code::not_initialized)) {
    out.add(cause::forked_process,
            {"CUDA was started in a parent of this process, and does not survive a fork"},
            {"fork before the first CUDA call, or start workers as new programs (\"spawn\" in Python)"});
  } else if (is_sticky(s.pending_error)) {
    out.add(cause::context_corrupted,
            {"the CUDA context was already corrupted before this call, by earlier work (CUDA error ",
             s.pending_error, ")"},
            {"find the kernel at fault with CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer; only a new process "
             "can use the GPU again"});
  } else if (is_sticky(s.cuda_error)) {
    auto& evidence =
        out.add(cause::context_corrupted,
                {"the CUDA context became corrupted during this call (CUDA error ", s.cuda_error, ")"},
                {"check that each buffer is as large as its tensor, and run under compute-sanitizer; only a "
                 "new process can use the GPU again"});
    add_line(
        evidence,
        {"the error was not pending before this call, but work queued earlier could still be the cause"});
  }
}

CONVGUARD_COLD inline void add_ruled_out(report& r, const symptom& s) {
  const facts& known = r.facts;
  if (known.driver.start_error != 0) {
    add_line(r.evidence, {"the driver does not start: CUDA error ", known.driver.start_error});
    r.remedy =
        known.driver.start_error == cuda_code::system_not_ready
            ? "on a machine with NVSwitch, start the fabric manager; its release must match the driver's"
            : "look for NVRM in the kernel's log; reloading nvidia_uvm or rebooting often helps after "
              "a suspend";
  } else if (const facts::device* device = device_in_use(known)) {
    add_line(r.evidence,
             {"ruled out: the driver (it starts, and offers CUDA ", cuda_text(known.driver.cuda_version),
              "); a hidden, busy or unsupported device; a fork or a sticky error"});
    if (device->memory_known && device->free_bytes >= std::size_t{512} << 20 && !memory_was_refused(s))
      add_line(r.evidence,
               {"ruled out: lack of device memory (", format_bytes(device->free_bytes), " free)"});
  }
  if (r.remedy.empty())
    r.remedy = "run again with CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=cudnn.log to get cuDNN's own log";
  if (!known.cudnn.libraries.empty() && r.other_findings.empty())
    add_line(r.evidence, {"ruled out: missing, mixed or mismatched cuDNN libraries"});
  for (const std::string& gap : known.gaps) add_line(r.evidence, {"not known: ", gap});
}

/// All that the facts show to be wrong. What lies lower in the stack is to be fixed first.
CONVGUARD_COLD inline findings judge(const report& r, const symptom& s) {
  findings out;
  judge_process(out, r.facts, s);
  const bool process_is_sound = out.blocking.empty();
  if (process_is_sound) judge_gpu(out, r.facts, s);
  const bool gpu_is_sound = out.blocking.empty();
  judge_libraries(out, r.facts, s);
  if (gpu_is_sound && !s.planning_only) judge_memory(out, r, s);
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

  if (is_environment(r.cause)) r.kind = error_kind::environment;
  if (r.cause == cause::unknown) add_ruled_out(r, s);
  if (s.no_engines && is_jit_only(r.facts))
    add_line(r.evidence,
             {"this cuDNN is set up without precompiled engines (CUDNN_LIB_CONFIG, or a JIT-only package)"});
  if (s.pending_error != 0 && !is_sticky(s.pending_error))
    add_line(r.evidence, {"CUDA error ", s.pending_error,
                          " was pending before this call, so it comes from earlier work in your program"});
}

}  // namespace convguard::detail
