// Fetching the driver's functions by name and version.
#include <string>
#include <string_view>

#include "core/unsimulated.hpp"
#include "driver/entry.hpp"
#include "loader/libraries.hpp"
#include "loader/static_runtimes.hpp"

namespace sim {

namespace {

// From which version of CUDA a bare name means its _v2. For most it is 3.2, or 4.0 for a few that changed
// only in meaning.
int second_version_since(std::string_view name) {
  if (name == "cuCtxGetDevice" || name == "cuCtxSynchronize") return 13000;
  if (name == "cuStreamGetCtx") return 12050;
  if (name == "cuGetProcAddress") return 12000;
  if (name == "cuStreamGetCaptureInfo") return 11030;
  return 3020;
}

const char* version_suffix(std::string_view name, int version) {
  if (name == "cuStreamGetCaptureInfo" && version >= 12030) return "_v3";
  return version >= second_version_since(name) ? "_v2" : "";
}

// What is not simulated is found too, and ends the program only if it is called.
void* find_entry_point(const std::string& name, int version, bool per_thread) {
  const std::string bare = "convguard_sim_" + name;
  if (name.rfind("cu", 0) != 0) return nullptr;
  for (const auto& each : {bare + version_suffix(name, version), bare}) {
    for (const char* suffix : {per_thread ? "_ptsz" : "", per_thread ? "_ptds" : "", ""}) {
      if (void* const found = own_function((each + suffix).c_str())) return found;
    }
  }
  return nullptr;
}

template <class Result>
void tell_entry_point(const char* name, void** function, int version, bool per_thread, Result* result) {
  *function = find_entry_point(name, version, per_thread);
  if (result != nullptr)
    *result = *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
}

// The lookups wait for the loader's lock, and so are made outside the world's.
cudaError_t get_entry_point(call which, const char* name, void** function, int version,
                            unsigned long long flags, cudaDriverEntryPointQueryResult* result) {
  bool per_thread = flags == cudaEnablePerThreadDefaultStream;
  const cudaError_t status = cuda_call(which, [&](world& w) {
    require(name != nullptr && function != nullptr);
    if (flags == cudaEnableDefault) per_thread = w.thread().null_stream_is_own;
  });
  if (status == cudaSuccess) tell_entry_point(name, function, version, per_thread, result);
  return status;
}

}  // namespace

SIM_EXPORT cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                               cudaDriverEntryPointQueryResult* result) {
  const int major = runtime_major();
  // CUDA 11's has no fourth parameter.
  return get_entry_point(call::cudaGetDriverEntryPoint, name, function,
                         major == CUDART_VERSION / 1000 ? CUDART_VERSION : major * 1000, flags,
                         major >= 12 ? result : nullptr);
}

SIM_EXPORT cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                                        unsigned long long flags,
                                                        cudaDriverEntryPointQueryResult* result) {
  return get_entry_point(call::cudaGetDriverEntryPointByVersion, name, function, static_cast<int>(version),
                         flags, result);
}

SIM_DRIVER(cuGetProcAddress_v2)
(const char* name, void** function, int version, std::uint64_t flags, int* result) {
  const int status =
      driver_call(needs::nothing, [&](world&) { require(name != nullptr && function != nullptr); });
  if (status == cudaSuccess)
    tell_entry_point(name, function, version, flags == cudaEnablePerThreadDefaultStream, result);
  return status;
}

SIM_DRIVER(cuGetProcAddress)(const char* name, void** function, int version, std::uint64_t flags) {
  const int status = convguard_sim_cuGetProcAddress_v2(name, function, version, flags, nullptr);
  return status == cudaSuccess && *function == nullptr ? cudaErrorSymbolNotFound : status;
}

// A CUDA runtime cannot start without the driver's undocumented tables. NVIDIA's own libraries each hold a
// runtime and plan without it, and a redirected one asks only when it names an error. Any other would fail
// every call, in a program that may not check.
SIM_DRIVER(cuGetExportTable)() {
  const void* const from = __builtin_return_address(0);
  const auto caller = path_at(from);
  const bool expected =
      is_nvidia_library(caller) || library_name(caller) == "libcuda" || has_redirected_runtime(from);
  return driver_call(needs::nothing, [&](world& w) {
    if (expected || w.driver_error() != cudaSuccess) return cudaErrorNotSupported;
    end_unsimulated(std::string{caller} +
                    " has a static CUDA runtime whose functions were not found; link it with the shared one "
                    "(nvcc -cudart shared, or CUDA::cudart in CMake)");
  });
}

}  // namespace sim
