// The machine that the simulator pretends to be.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sim {

inline constexpr std::size_t mib = std::size_t{1} << 20;
inline constexpr std::size_t gib = std::size_t{1} << 30;

/// Another process that holds device memory.
struct holder {
  unsigned pid = 0;
  std::string name;  ///< Empty when NVML cannot tell.
  std::size_t bytes = 0;
  int device = 0;
  bool graphics = false;  ///< Listed among the graphics processes rather than the compute ones.
};

enum class driver_state { ok, none, stub, mismatch };

struct machine {
  std::string gpu = "h100";  ///< A name from gpus/, or the path of a device description.
  int devices = 1;
  /// What cudaMemGetInfo first reports on each device. A holder without a name has the rest.
  std::optional<std::size_t> free_bytes;
  std::vector<holder> holders;
  /// Only on an integrated GPU: memory that cudaMemGetInfo counts as used, and that can be allocated all the
  /// same.
  std::size_t page_cache_bytes = 0;

  driver_state driver = driver_state::ok;
  int driver_cuda = 0;        ///< As cudaDriverGetVersion gives it (12040); 0 matches the runtime.
  std::string kernel_module;  ///< Empty for the driver's own release.
  bool busy = false;          ///< Exclusive compute mode, and another process has the device.
  bool nvml = true;
  bool memory_pools = true;
  bool compute = true;  ///< When false, bounds and coverage are checked but no data moves.

  std::size_t context_bytes = 320 * mib;    ///< Device memory that a CUDA context takes.
  std::size_t handle_bytes = 64 * mib;      ///< Device memory that a cuDNN handle takes.
  std::size_t pool_chunk_bytes = 32 * mib;  ///< The step in which a pool grows while there is room.
};

/// A device as the driver and NVML see it.
struct device_status {
  std::string name;
  std::string pci_bus_id;
  std::string uuid;
  std::map<int, int> attributes;  ///< By cudaDeviceAttr, whose numbers the driver shares.
  std::size_t total_bytes = 0;
  std::size_t free_bytes = 0;
  std::vector<holder> processes;  ///< This process is among them once it has a context.
  bool has_context = false;
};

/// The installation as the driver and NVML see it.
struct machine_status {
  machine setup;             ///< With `driver_cuda` and `kernel_module` filled in.
  int start_error = 0;       ///< What cuInit answers.
  std::vector<int> visible;  ///< Indices into `devices`, in CUDA's order.
  std::vector<device_status> devices;
};

}  // namespace sim
