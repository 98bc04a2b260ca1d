// Rules about a device that CUDA has: whether cuDNN supports it, and whether it is free.
#pragma once

#include <string>
#include <string_view>

#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/findings.hpp>
#include <convguard/detail/diagnosis/judge_context.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

namespace convguard::detail {

/// The oldest compute capability that a cuDNN serves, such as 75.
constexpr int lowest_compute_capability(int cudnn_version, int built_for_cuda) {
  if (cudnn_version >= 91100 || built_for_cuda >= 13000) return 75;
  if (cudnn_version >= 90000 || built_for_cuda >= 12000) return 50;
  return built_for_cuda >= 11000 ? 35 : 30;
}

/// Whether a CUDA toolkit is known to make binaries for a compute capability, such as 120.
constexpr bool has_binaries_for(int capability, int cuda_version) {
  switch (capability / 10) {
    case 8: return cuda_version >= 11000;
    case 9: return cuda_version >= 11080;
    case 10:
    case 12: return cuda_version >= 12080;
    case 11: return cuda_version >= 13000;
    default: return capability < 80;
  }
}

CONVGUARD_COLD inline void judge_capability(findings& out, const facts::cudnn_info& cudnn,
                                            std::string_view name, int capability) {
  const int floor = lowest_compute_capability(cudnn.version, cudnn.cuda_version);
  if (cudnn.version == 0 || capability == 0 || capability >= floor) return;
  const char* const last = capability >= 50   ? "9.10.2 for CUDA 12"
                           : capability >= 35 ? "8.7 for CUDA 11"
                                              : "7.6 for CUDA 10";
  out.add(cause::gpu_unsupported,
          {name, " has compute capability ", capability / 10, ".", capability % 10, ", and cuDNN ",
           cudnn_text(cudnn.version), " needs ", floor / 10, ".", floor % 10, " or later"},
          {"use cuDNN ", last, ", which supports this GPU, or switch to a newer GPU"});
}

/// A GPU that is newer than its cuDNN may work through PTX, so it is blamed only for a failure that fits.
CONVGUARD_COLD inline void judge_support(findings& out, const facts& known, const facts::device& device,
                                         const symptom& s) {
  constexpr int arch_mismatch = 3007, execution_failed = 5000;
  const facts::cudnn_info& cudnn = known.cudnn;
  const int capability = device.compute_capability;
  if (cudnn.version == 0 || cudnn.cuda_version == 0 || capability == 0) return;
  if (capability < lowest_compute_capability(cudnn.version, cudnn.cuda_version)) return;
  const std::string gpu = concat({"compute capability ", capability / 10, ".", capability % 10});
  const std::string release =
      concat({"cuDNN ", cudnn_text(cudnn.version), " for CUDA ", cuda_text(cudnn.cuda_version)});
  const bool refused = s.cudnn_status == arch_mismatch || s.cuda_error == cuda_code::no_kernel_image;
  if (has_binaries_for(capability, cudnn.cuda_version)) {
    // Which GPUs a later CUDA drops is not known yet.
    if (refused || cudnn.cuda_version >= 14000)
      return add_line(out.doubts, {"whether ", release, " supports this GPU, which has ", gpu});
    return add_line(out.ruled_out, {"a GPU that is too old or too new for this cuDNN (", gpu, ")"});
  }
  const char* const remedy = "use a newer cuDNN, built for a CUDA that knows this GPU";
  // Only the builds for CUDA 12 and later promise to run on later GPUs.
  const bool failed = s.no_engines || (s.cudnn_status >= execution_failed && !memory_was_refused(s));
  if (refused || (failed && cudnn.cuda_version < 12000)) {
    out.add(cause::gpu_unsupported, {device.name, " has ", gpu, ", which is too new for ", release},
            {remedy});
  } else {
    add_line(out.doubts, {"whether ", release, " supports this GPU, whose ", gpu, " may be too new for it"});
    add_line(out.to_try, {remedy});
  }
}

CONVGUARD_COLD inline void judge_sharing(findings& out, const facts& known, const facts::device& device,
                                         const symptom& s) {
  const int error = cuda_error_of(known, s);
  const bool exclusive = device.mode == facts::compute_mode::exclusive;
  if (device.mode == facts::compute_mode::prohibited) {
    out.add(cause::device_busy, {"the GPU's compute mode prohibits all use"},
            {"pick another device, or have an administrator run nvidia-smi -c DEFAULT"});
  } else if (error == cuda_code::devices_unavailable ||
             (error == 0 && s.cudnn_status != 0 && exclusive && !is_used_here(device, known) &&
              !device.holders.empty())) {
    const facts::process* const user = device.holders.empty() ? nullptr : device.holders.data();
    out.add(cause::device_busy,
            {exclusive ? "the GPU is in exclusive mode and another process is using it"
                       : "the GPU is busy or unavailable"},
            {user == nullptr     ? "wait for the other process to end"
             : user->is_ancestor ? "do the work in the process that started this one, which has the GPU,"
                                 : concat({"wait for pid ", user->pid, " to end"}),
             " or pick another device", exclusive ? "; nvidia-smi -c DEFAULT lets processes share it" : ""});
  } else if (device.has_context || (!exclusive && !device.name.empty())) {
    add_line(out.ruled_out, {"a device that is hidden, or reserved by its compute mode"});
  }
}

inline void judge_device(findings& out, const facts& known, const facts::device& device, const symptom& s) {
  judge_capability(out, known.cudnn, device.name, device.compute_capability);
  judge_support(out, known, device, s);
  judge_sharing(out, known, device, s);
}

}  // namespace convguard::detail
