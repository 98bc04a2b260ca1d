// Why something failed. The codes are public and stay stable; docs/doctor.md has a cure for each.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

namespace convguard {

/// The reason for a failure. docs/doctor.md explains each.
enum class cause {
  unknown,
  no_driver,
  stub_driver,
  driver_too_old,
  driver_mismatch,
  no_device,
  devices_hidden,
  device_busy,
  gpu_unsupported,
  cudnn_not_found,
  cudnn_version_mismatch,
  cudnn_incomplete,
  cudnn_mixed,
  dependency_missing,
  memory_held_by_self,
  memory_held_by_others,
  out_of_memory,
  context_corrupted,
  forked_process,
  capture_unprepared,
  invalid_problem,
  unsupported_problem,
  wrong_results,
  invalid_usage,  ///< A bad option, environment variable or errata rule, or a broken threading rule.
  hardware_fault,
  host_limit,
  driver_not_ready,
  device_inaccessible,
  framework_unfit,  ///< Only the doctor gives this one.
};

/// The code as reports spell it, such as "memory-held-by-others".
inline const char* to_string(cause code) {
  static constexpr std::array codes{"unknown",
                                    "no-driver",
                                    "stub-driver",
                                    "driver-too-old",
                                    "driver-mismatch",
                                    "no-device",
                                    "devices-hidden",
                                    "device-busy",
                                    "gpu-unsupported",
                                    "cudnn-not-found",
                                    "cudnn-version-mismatch",
                                    "cudnn-incomplete",
                                    "cudnn-mixed",
                                    "dependency-missing",
                                    "memory-held-by-self",
                                    "memory-held-by-others",
                                    "out-of-memory",
                                    "context-corrupted",
                                    "forked-process",
                                    "capture-unprepared",
                                    "invalid-problem",
                                    "unsupported-problem",
                                    "wrong-results",
                                    "invalid-usage",
                                    "hardware-fault",
                                    "host-limit",
                                    "driver-not-ready",
                                    "device-inaccessible",
                                    "framework-unfit"};
  static_assert(codes.size() == static_cast<std::size_t>(cause::framework_unfit) + 1);
  return codes[static_cast<std::size_t>(code)];
}

/// One thing that is wrong.
struct finding {
  convguard::cause cause = convguard::cause::unknown;
  std::string message;                ///< One sentence, with no full stop.
  std::string remedy;                 ///< What the user can do about it.
  std::vector<std::string> evidence;  ///< The facts that point to this cause, or that rule others out.
};

}  // namespace convguard
