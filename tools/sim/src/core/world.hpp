// The whole state of the simulated machine. One lock guards it.
#pragma once

#include <convguard_sim/control.hpp>

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/injector.hpp"
#include "core/objects.hpp"
#include "setup/setup.hpp"

#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace sim {

/// Ends a simulated call with a status. Never leaves the simulator.
struct cuda_failure {
  cudaError_t status;
};

struct device {
  std::vector<holder> holders;  ///< The named ones.
  std::size_t unnamed_bytes = 0;
  std::size_t own_bytes = 0;  ///< All that this process holds.
  object_id context = 0;      ///< 0 until it is made, and again after a device reset.
  object_id legacy_stream = 0;
  timeline left_by_blocking, left_by_others;  ///< The work of destroyed streams.
  object_id default_pool = 0, current_pool = 0;
};

/// Plain data, so that it can still be used while the process exits.
struct thread_state {
  object_id epoch;
  int device;
  bool has_context;
  bool in_host_function;
  bool null_stream_is_own;  ///< Inside a _ptds or _ptsz entry point.
  bool in_driver;           ///< Inside a call of the driver, to which the runtime's version is nothing.
  cudaError_t last_error;
  cudaStreamCaptureMode capture_mode;
  std::array<object_id, max_devices> own_streams;
  std::array<char, 256> cudnn_reason;
};

struct queued_work {
  stamp when;
  work what;
};

struct convolution_rules {
  std::vector<launch_rule> launches;
  std::vector<match> removed;
  std::vector<std::pair<match, std::size_t>> inflated;
  std::vector<std::pair<match, double>> time_factors;
};

struct world {
  explicit world(const options& chosen);

  machine setup;
  bool shows_launches = false;
  card gpu;
  object_id epoch;  ///< Objects with smaller ids belong to an earlier world.
  std::vector<device> devices;
  std::vector<int> visible;
  bool started = false;
  bool driver_initialized = false;  ///< By cuInit. Starting the runtime does it too.
  bool forked = false;
  cudaError_t sticky = cudaSuccess;
  const char* current_call = "";

  std::map<std::uintptr_t, std::shared_ptr<block>> blocks;
  std::set<std::uintptr_t> orphans;  ///< Blocks of earlier worlds, which may be freed without harm.
  std::map<object_id, stream> streams;
  std::map<object_id, event> events;
  std::map<object_id, graph> graphs;
  std::map<object_id, user_object> user_objects;
  std::vector<user_object> unreferenced;  ///< User objects whose destructors have yet to run.
  std::map<object_id, std::shared_ptr<pool>> pools;
  std::map<object_id, cudnn_handle> handles;
  std::map<object_id, physical_memory> physical;
  std::map<object_id, gpu_module> modules;
  std::map<object_id, cublas_handle> cublas_handles;
  std::vector<std::shared_ptr<capture>> captures;
  std::set<const void*> descriptors;

  std::deque<queued_work> queue;
  timeline host;  ///< What any thread has seen finish.

  injector failures;
  convolution_rules rules;
  counters counts;
  std::deque<convolution> launches;

  thread_state& thread() const;

  /// What cuInit would answer. Reads CUDA_VISIBLE_DEVICES until CUDA has started.
  cudaError_t driver_error();
  /// What every runtime call answers when CUDA cannot start.
  cudaError_t start_error();
  void start();

  /// A device by CUDA's ordinal.
  device& device_at(int ordinal);
  /// Makes the device's context if there is none, and binds the calling thread.
  device& enter_context(int ordinal);
  /// What can be allocated.
  [[nodiscard]] std::size_t free_bytes(const device& on) const;
  /// The same less the page cache, which an integrated GPU counts as used until an allocation evicts it.
  [[nodiscard]] std::size_t reported_free_bytes(const device& on) const;
  /// Takes device memory, or fails with cudaErrorMemoryAllocation.
  void charge(int ordinal, std::size_t bytes);
  void set_free(device& on, std::size_t bytes) const;
  device_status describe(int index);
  device_status describe_ordinal(int ordinal) {
    return describe(static_cast<int>(&device_at(ordinal) - devices.data()));
  }

  void throw_if_sticky() const {
    if (sticky != cudaSuccess) throw cuda_failure{sticky};
  }

  /// Records misuse by the current call, and prints it.
  void report(const char* kind, const std::string& message) const;
  /// The same, and ends the call.
  [[noreturn]] void refuse(const char* kind, const std::string& message, cudaError_t status) const;

  void check_not_inherited() const {
    if (forked) report("inherited", "a forked child destroys what its parent made");
  }

  /// The object behind a handle, which must be alive.
  template <class Object>
  Object& find(std::map<object_id, Object>& table, const void* handle, const char* noun) const {
    const auto found = table.find(address_of(handle));
    if (found != table.end()) return found->second;
    if (handle == nullptr) throw cuda_failure{cudaErrorInvalidResourceHandle};
    refuse("dead-object", std::string{"the "} + noun + " was destroyed, lost in a reset, or never made",
           cudaErrorInvalidResourceHandle);
  }
  /// Whether a handle was made before the simulator was last reset.
  [[nodiscard]] bool outlived(const void* handle) const;
};

object_id new_id();
template <class Handle>
Handle as_handle(object_id id) {
  return reinterpret_cast<Handle>(id);
}

/// Holds the lock, and through it reaches the world, which the first use builds.
class locked_world {
 public:
  locked_world();
  world& operator*() const;
  world* operator->() const { return &**this; }

  /// Lets other threads in while `body` runs. References into the world may not be kept across it.
  template <class Body>
  auto unlocked(Body body) {
    struct relock {
      std::unique_lock<std::recursive_mutex>& lock;
      ~relock() { lock.lock(); }
    } guard{lock_};
    lock_.unlock();
    return body();
  }

  void replace(const options& chosen) const;
  [[nodiscard]] std::vector<fault> take_faults() const;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

/// What the launcher was asked for.
options launch_options();

/// Read without the lock, since it exists to make calls cheap.
inline std::atomic<bool> empty_launches{false};

}  // namespace sim
