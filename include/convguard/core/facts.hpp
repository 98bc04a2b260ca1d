// What was found out about the machine when something failed. What is not known is zero or empty.
// Versions are NVIDIA's numbers: 13000 is CUDA 13.0, 91900 is cuDNN 9.19.0, and 8907 is cuDNN 8.9.7.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace convguard {

/// The state of the machine at the time of a failure.
struct facts {
  /// The NVIDIA driver.
  struct driver_info {
    bool examined = false;  ///< False when no GPU was involved, or when the driver did not answer.
    std::string path;       ///< Empty if there is no driver.
    std::string origin;     ///< What led the loader to that file, such as "LD_LIBRARY_PATH".
    std::string error;      ///< Why the file does not load.
    std::string release;    ///< Such as "580.65.06".
    std::string kernel_module;
    int cuda_version = 0;        ///< The newest CUDA that the driver offers.
    int start_error = 0;         ///< What cuInit answers.
    int installed_devices = -1;  ///< As NVML counts them, the hidden ones too; -1 without NVML.
  };

  /// The CUDA runtime.
  struct runtime_info {
    int header_version = 0;
    int version = 0;
    std::string path;  ///< Empty when it is linked statically.
  };

  /// Who cannot do without a library.
  enum class need { everything, precompiled_engines, legacy_calls, runtime_compilation, nothing };
  /// Whether a library can be used.
  enum class library_state {
    ok,
    missing,
    damaged,
    other_release,     ///< It does not fit the rest of cuDNN.
    lacks_dependency,  ///< See `lacking`.
    blocked,           ///< The host would not load it, for lack of address space for example.
  };

  /// A sub-library of cuDNN, or something else that cuDNN loads.
  struct library {
    std::string name;
    std::string path;
    std::string release;  ///< From the file's name or its package, where either tells.
    std::string error;    ///< The loader's own words.
    std::string lacking;
    need needed_by = need::everything;
    library_state state = library_state::missing;
  };

  /// The cuDNN that this process has loaded.
  struct cudnn_info {
    bool examined = false;
    int header_version = 0;  ///< What the program was built against.
    int version = 0;
    int cuda_version = 0;  ///< The CUDA that this cuDNN was built for.
    std::string path;      ///< Empty when it is absent or linked statically.
    int load_status = 0;   ///< cuDNN's own verdict on its sub-libraries, as a cudnnStatus_t.
    bool lacks_precompiled_engines = false;
    std::vector<library> libraries;
    std::vector<std::string> searched;  ///< The folders in which libraries were sought.
  };

  /// A process that holds device memory.
  struct process {
    unsigned pid = 0;
    std::string name;
    std::size_t bytes = 0;
    bool is_ancestor = false;  ///< It started this process, directly or not.
    bool is_kernel = false;    ///< It is a Jupyter kernel.
    std::string notebook{};    ///< That kernel's, if it is known.
  };

  /// Whether several processes may use a device.
  enum class compute_mode { shared, exclusive, prohibited };

  /// A GPU.
  struct device {
    std::string name;
    std::string pci_bus_id;
    int compute_capability = 0;  ///< 75 for 7.5.
    compute_mode mode = compute_mode::shared;
    bool has_context = false;  ///< This process has started CUDA on it.
    std::size_t total_bytes = 0;
    std::size_t free_bytes = 0;
    bool memory_known = false;
    std::vector<process> holders;  ///< The largest first.
  };

  /// An installation of cuDNN, the CUDA runtime or nvcc, whether or not it is the one in use.
  struct copy {
    std::string what;    ///< "cudnn", "runtime" or "nvcc".
    std::string source;  ///< "system", "conda", "pip", "library path" or "PATH".
    std::string path;
    std::string release;
    bool in_use = false;
  };

  /// An environment variable.
  struct variable {
    std::string name;
    std::string value;
  };

  /// The machine and this process.
  struct host_info {
    std::string name;
    std::string rank;  ///< In a job started by torchrun, MPI or Slurm.
    std::string container;
    unsigned pid = 0;
    bool wsl = false;
    bool forked = false;  ///< This process is a fork that has not started a program of its own.
    bool jetson = false;  ///< It runs NVIDIA's system for Jetson boards.
  };

  driver_info driver;
  runtime_info runtime;
  cudnn_info cudnn;
  std::vector<device> devices;  ///< The visible ones, in CUDA's order.
  int device_in_use = -1;
  std::vector<copy> copies;         ///< Sought only when the installation is at fault.
  std::vector<variable> variables;  ///< Those that are set, from a fixed list.
  host_info host;
  std::vector<std::string> gaps;  ///< What could not be found out, and why.
};

}  // namespace convguard
