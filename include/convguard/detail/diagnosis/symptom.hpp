// What a failure looked like from the inside: with the facts, the input of diagnosis.
#pragma once

#include <cstddef>

#include <convguard/core/facts.hpp>
#include <convguard/detail/diagnosis/clues.hpp>
#include <convguard/detail/diagnosis/cuda_errors.hpp>

namespace convguard::detail {

/// With less free memory than this, a failure may be for lack of it, whatever its status says.
inline constexpr std::size_t room_to_launch = std::size_t{64} << 20;
/// The same for a CUDA context, a handle and its first kernels.
inline constexpr std::size_t room_to_start = std::size_t{512} << 20;

struct symptom {
  int device = -1;                 ///< The device in use or asked for; -1 if none was chosen yet.
  int cuda_error = 0;              ///< The cudaError_t that ended the work, if any.
  int cudnn_status = 0;            ///< The cudnnStatus_t that ended the work, if any.
  int pending_error = 0;           ///< The cudaError_t that the host had left before our call, if any.
  bool forked = false;             ///< CUDA was started in a parent of this process.
  bool allocation_failed = false;  ///< The device refused memory, as opposed to a limit of ours barring it.
  bool had_room = false;    ///< Little memory looks free, but a trial allocation showed that there is more.
  bool no_engines = false;  ///< cuDNN offered no precompiled engine for any form of the problem.
  bool planning_only = false;  ///< No GPU is involved, so the driver and the devices do not matter.
  bool check_up = false;       ///< Nothing has failed yet: the doctor is looking for faults of any kind.
  detail::clues clues{};       ///< From `gather_clues`.
};

/// What kept CUDA from starting, or else what ended the work.
inline int cuda_error_of(const facts& known, const symptom& s) {
  return known.driver.start_error != 0 ? known.driver.start_error : s.cuda_error;
}

/// Whether memory is known to be the obstacle, and not only suspected.
inline bool memory_was_refused(const symptom& s) {
  constexpr int device_allocation_failed = 4004;
  return s.allocation_failed || s.cuda_error == cuda_code::out_of_memory ||
         s.cudnn_status == device_allocation_failed;
}

}  // namespace convguard::detail
