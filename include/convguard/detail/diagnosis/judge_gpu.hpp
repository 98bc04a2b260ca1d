// The order in which the rules about the driver and the device are asked.
#pragma once

#include <algorithm>

#include <convguard/detail/diagnosis/judge_context.hpp>
#include <convguard/detail/diagnosis/judge_device.hpp>
#include <convguard/detail/diagnosis/judge_driver.hpp>
#include <convguard/detail/diagnosis/judge_limits.hpp>
#include <convguard/detail/diagnosis/judge_missing_device.hpp>
#include <convguard/detail/diagnosis/judge_nodes.hpp>

namespace convguard::detail {

/// Returns whether the error has one cause only, which the table of errors words.
inline bool judge_by_error(findings& out, int error) {
  const cuda_error_meaning meaning = meaning_of(error);
  if (meaning.why == cause::unknown || meaning.message == nullptr) return false;
  if (!out.has(meaning.why))
    add_line(out.add(meaning.why, {meaning.message}, {meaning.remedy}), {"CUDA error ", error});
  return true;
}

/// The driver makes no context when it starts, so its "out of memory" is nearly always about the host.
CONVGUARD_COLD inline void judge_start_for_memory(findings& out, const clues& found) {
  const auto is_full = [](const card& gpu) { return gpu.free_bytes < room_to_launch; };
  if (const limit_reached limit = start_limit(found.limits, true)) {
    add_line(add_limit(out, "CUDA cannot start", limit),
             {"the driver does not start: CUDA error 2, out of memory"});
  } else if (!found.cards.empty() && std::all_of(found.cards.begin(), found.cards.end(), is_full)) {
    auto& evidence = out.add(cause::out_of_memory, {"the GPU has too little free memory to start CUDA"},
                             {"free device memory (nvidia-smi shows who holds it)"});
    add_line(evidence, {"GPU 0 has ", format_bytes(found.cards[0].free_bytes), " free"});
  }
}

/// For a driver that does not start, or has no device, and whose error does not say why.
CONVGUARD_COLD inline void judge_start(findings& out, const facts& known, const clues& found) {
  const int error = known.driver.start_error;
  if (error == cuda_code::out_of_memory) return judge_start_for_memory(out, found);
  const bool finds_none = finds_no_gpu(error);
  if (finds_none && (judge_mig(out, known, found) || judge_hidden(out, 0, known, found))) return;
  if (judge_cards(out, known, found) || judge_kernel_module(out, known, found.kernel)) return;
  // A driver that can open no node finds no GPU, but one that lacks memory says something else.
  const limit_reached limit =
      finds_none ? file_limit(found.limits, files_to_start) : start_limit(found.limits, false);
  if (limit)
    add_line(add_limit(out, "CUDA cannot start", limit), {"the driver does not start: CUDA error ", error});
  // With no file to spare, trying the nodes has shown nothing.
  if ((found.limits.open_files.left() > 0 && judge_nodes(out, known, found)) || limit) return;
  if (finds_none) return judge_no_gpu(out, known, found);
  if (error == cuda_code::not_permitted) {
    auto& evidence = out.add(cause::device_inaccessible, {"this process is not permitted to use the GPU"},
                             {"check the rules of its sandbox or container; with MIG, it must be able to "
                              "read its files in /dev/nvidia-caps"});
    add_line(evidence, {"the driver does not start: CUDA error ", error});
  }
}

CONVGUARD_COLD inline void judge_gpu(findings& out, const facts& known, const symptom& s) {
  const int error = cuda_error_of(known, s);
  if (!known.driver.examined) {
    judge_by_error(out, error);
    return;
  }
  if (!judge_driver(out, known, s)) return;
  if (const facts::device* const device = device_in_use(known)) {
    if (judge_cards(out, known, s.clues)) return;
    judge_device(out, known, *device, s);
    if (!judge_by_error(out, error) && error == cuda_code::no_device) judge_no_gpu(out, known, s.clues);
  } else if (!known.devices.empty()) {
    judge_missing_device(out, known, s);
  } else if (error == cuda_code::devices_unavailable) {
    if (!judge_cards(out, known, s.clues)) judge_sharing(out, known, {}, s);
  } else if (!judge_by_error(out, error) && meaning_of(known.driver.start_error).why == cause::unknown) {
    judge_start(out, known, s.clues);
  }
}

}  // namespace convguard::detail
