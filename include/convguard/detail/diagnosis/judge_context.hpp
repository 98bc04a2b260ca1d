// Rules about a CUDA context that is lost: to a fork, to a kernel's fault, or to the hardware.
#pragma once

#include <string>
#include <vector>

#include <convguard/core/report.hpp>
#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/findings.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

namespace convguard::detail {

/// What an nvmlReturn_t says is wrong with the hardware, or null.
constexpr const char* hardware_trouble(int nvml_status) {
  switch (nvml_status) {
    case 8: return "has no power cable attached";
    case 11: return "has a fault in its interrupts";
    case 15: return "has fallen off the bus";
    case 16: return "needs a reset";
    default: return nullptr;
  }
}

/// Returns whether NVML reports a fault in the GPU in use, or in any if CUDA has none.
CONVGUARD_COLD inline bool judge_cards(findings& out, const facts& known, const clues& found) {
  std::string which = "a GPU";
  int status = found.nvml_status;
  for (std::size_t i = 0; i < found.cards.size() && hardware_trouble(status) == nullptr; ++i) {
    if (!found.cards[i].in_use && device_in_use(known) != nullptr) continue;
    which = concat({"GPU ", i});
    status = found.cards[i].status;
  }
  if (hardware_trouble(status) == nullptr) return false;
  auto& evidence = out.add(cause::hardware_fault, {which, " ", hardware_trouble(status)},
                           {"check the GPU's power and cooling, and ", after_hardware_fault});
  add_line(evidence, {"NVML fails with status ", status});
  return true;
}

inline unsigned long long uncorrected_errors(const facts& known, const clues& found) {
  unsigned long long count = 0;
  for (const card& gpu : found.cards) {
    if (gpu.in_use || device_in_use(known) == nullptr) count += gpu.uncorrected_errors;
  }
  return count;
}

/// A context that was made with the driver's own calls shows only in the list of holders.
inline bool is_used_here(const facts::device& device, const facts& known) {
  for (const facts::process& holder : device.holders) {
    if (holder.pid == known.host.pid) return true;
  }
  return device.has_context;
}

/// Whether `error` came before this process could have run a kernel.
inline bool precedes_kernels(int error, const report& r, const symptom& s) {
  if (r.facts.driver.start_error == error || (s.check_up && r.kind == error_kind::handle)) return true;
  if (r.kind != error_kind::handle || is_sticky(s.pending_error) || r.facts.devices.empty()) return false;
  for (const facts::device& device : r.facts.devices) {
    if (is_used_here(device, r.facts)) return false;
  }
  return true;
}

inline const char* remedy_for_kernel_fault(const report& r, const symptom& s) {
  if (s.check_up) {
    return "the check's own buffers are right, so try another cuDNN release, and look for Xid in the "
           "kernel's log (sudo dmesg)";
  }
  if (is_sticky(s.pending_error))
    return "find the kernel at fault with CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer";
  // A call that starts cuDNN is given no buffers.
  if (r.kind == error_kind::handle) {
    return "find the earlier kernel at fault with CUDA_LAUNCH_BLOCKING=1; if the program has run none, look "
           "for Xid in the kernel's log (sudo dmesg)";
  }
  return "check that each buffer is as large as its tensor, and run under compute-sanitizer";
}

CONVGUARD_COLD inline void judge_sticky_error(findings& out, int error, const report& r, const symptom& s) {
  const cuda_error_meaning meaning = meaning_of(error);
  const unsigned long long ecc_errors = uncorrected_errors(r.facts, s.clues);
  const bool from_outside = error == cuda_code::mps_client_terminated || error == cuda_code::external_device;
  const bool earlier = is_sticky(s.pending_error);
  std::vector<std::string>* evidence = nullptr;
  if (meaning.why == cause::hardware_fault) {
    evidence = &out.add(meaning.why, {meaning.message, " (CUDA error ", error, ")"}, {meaning.remedy});
  } else if (judge_cards(out, r.facts, s.clues)) {
    evidence = &out.blocking.back().evidence;
    add_line(*evidence, {"CUDA error ", error, ": ", meaning.message});
  } else if (error == cuda_code::contained && ecc_errors > 0) {
    evidence =
        &out.add(cause::hardware_fault, {"the GPU contained a fault of its memory (CUDA error ", error, ")"},
                 {after_hardware_fault});
  } else if (from_outside) {
    evidence =
        &out.add(meaning.why, {"the CUDA context is lost: ", meaning.message, " (CUDA error ", error, ")"},
                 {meaning.remedy, "; only a new process can use the GPU again"});
  } else if (precedes_kernels(error, r, s)) {
    evidence =
        &out.add(cause::hardware_fault,
                 {"the GPU faulted before this process had run anything on it (CUDA error ", error, ")"},
                 {after_hardware_fault});
  } else {
    evidence = &out.add(cause::context_corrupted,
                        {earlier ? "the CUDA context was already corrupted before this call, by earlier work"
                                 : "the CUDA context became corrupted during this call",
                         " (CUDA error ", error, ")"},
                        {meaning.remedy != nullptr ? meaning.remedy : remedy_for_kernel_fault(r, s),
                         "; only a new process can use the GPU again"});
    add_line(*evidence, {"CUDA error ", error, ": ", meaning.message});
    if (!earlier)
      add_line(
          *evidence,
          {"the error was not pending before this call, but work queued earlier could still be the cause"});
  }
  if (ecc_errors > 0)
    add_line(*evidence, {"uncorrected ECC errors since the driver was loaded: ", ecc_errors});
}

inline void judge_context(findings& out, const report& r, const symptom& s) {
  const facts& known = r.facts;
  if (s.forked || (known.host.forked && cuda_error_of(known, s) == cuda_code::not_initialized)) {
    out.add(cause::forked_process,
            {"CUDA was started in a parent of this process, and does not survive a fork"},
            {"fork before the first CUDA call, or start workers as new programs (\"spawn\" in Python)"});
    return;
  }
  for (const int error : {s.pending_error, s.cuda_error, known.driver.start_error}) {
    if (is_sticky(error)) return judge_sticky_error(out, error, r, s);
  }
}

}  // namespace convguard::detail
