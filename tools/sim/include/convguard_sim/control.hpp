// Steers the simulator from inside a test. Nothing is linked, so the same binary runs on a real GPU:
//
//   if (!sim::present()) SKIP("needs the simulator");
//   auto& gpu = sim::control();
//   gpu.reset();
//   gpu.fail("cudnnCreate", CUDNN_STATUS_INTERNAL_ERROR, sim::nth(1));
//   ...
//   CHECK(gpu.take_faults().empty());
#pragma once

#include <dlfcn.h>

#include <convguard_sim/machine.hpp>
#include <convguard_sim/rules.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

namespace sim {

/// Which calls fail, counted from 1 and from the moment the failure is set.
struct occasions {
  std::uint64_t first = 1;
  std::uint64_t last = std::numeric_limits<std::uint64_t>::max();
};
inline constexpr occasions always{};
constexpr occasions nth(std::uint64_t n) { return {n, n}; }
constexpr occasions from(std::uint64_t n) { return {n, always.last}; }
constexpr occasions first(std::uint64_t n) { return {1, n}; }

/// When a failing launch fails. Other calls ignore it.
enum class moment { before_writing, after_partial_write };

/// Misuse of CUDA or cuDNN, which a real card might have let pass.
struct fault {
  std::string kind;  ///< One of those in docs/simulator.md, such as "out-of-bounds".
  std::string message;
};

/// A call that was made to fail.
struct injected_failure {
  std::string call;
  bool is_launch = false;
};

/// What was made since the last reset and not yet destroyed.
struct live_objects {
  std::size_t allocations = 0;  ///< Device, managed and pinned.
  std::size_t streams = 0, events = 0, pools = 0, graphs = 0, handles = 0;
  std::size_t descriptors = 0;  ///< Of the backend API, and legacy ones.

  [[nodiscard]] std::size_t total() const {
    return allocations + streams + events + pools + graphs + handles + descriptors;
  }
};

/// Totals since the last reset.
struct counters {
  std::uint64_t calls = 0;  ///< Every call that can be made to fail.
  std::uint64_t injected = 0;
  std::uint64_t allocations = 0;
  std::uint64_t synchronisations = 0;  ///< Implicit ones too, as in cudaFree.
  std::uint64_t heuristic_queries = 0;
  std::uint64_t plans_built = 0;
  std::uint64_t launches = 0;  ///< Convolutions accepted, whether or not they have run.
  std::uint64_t winograd_or_fft_launches = 0;
};

/// Any thread may call any member. Bad arguments throw std::invalid_argument.
class simulator {
 public:
  /// Forgets every object, rule and counter, and becomes `setup`. CUDA_VISIBLE_DEVICES is read again.
  /// Destroying what was made before is harmless; using it is a fault. Real descriptors and plans live on.
  virtual void reset(const machine& setup) = 0;
  /// The same, with the machine that the launcher was asked for.
  virtual void reset() = 0;
  virtual machine_status status() = 0;

  /// Grows or shrinks the unnamed holder so that `bytes` are free now (or as near as can be).
  void set_free(std::size_t bytes) { set_free(bytes, 0); }
  virtual void set_free(std::size_t bytes, int device) = 0;
  /// Replaces all other processes, the unnamed holder among them.
  virtual void set_holders(const std::vector<holder>& holders) = 0;

  /// Makes the named call return `status`. A call that releases something still releases it.
  void fail(const std::string& call, int status, occasions when = always) {
    fail(call, status, when, moment::before_writing);
  }
  virtual void fail(const std::string& call, int status, occasions when, moment at) = 0;
  /// For sweeps: fails the `n`th call of any kind from now, with a status plausible for it, and when
  /// `for_good` every later call of that name too. `counts().calls` of a clean run bounds `n`.
  /// A launch fails after a partial write.
  virtual void fail_nth_call(std::uint64_t n, bool for_good) = 0;
  virtual void fail_at_random(const fault_schedule& schedule) = 0;
  /// The name of the call that an injected failure last struck, or nothing.
  virtual std::string last_injected() = 0;
  /// The failures injected since the last call, oldest first; at most 4,096.
  virtual std::vector<injected_failure> take_injected() = 0;
  /// While suspended, no call is made to fail, and none counts towards a failure that is set.
  virtual void suspend_failures(bool suspended) = 0;
  /// Corrupts CUDA for the whole process, as another kernel's illegal access would.
  virtual void raise_sticky(cudaError_t error) = 0;
  /// Leaves an error for this thread's cudaGetLastError.
  virtual void raise_pending(cudaError_t error) = 0;

  virtual void on_launch(const launch_rule& rule) = 0;
  /// Matching engines vanish from the heuristics' lists, and plans for them do not build.
  virtual void remove_engines(const match& where) = 0;
  /// Matching engines ask for, and need, this much workspace.
  virtual void inflate_workspace(const match& where, std::size_t bytes) = 0;
  /// Multiplies the made-up time of matching launches, but for a fixed cost of launching and of writing.
  virtual void scale_time(const match& where, double factor) = 0;
  /// Drops every failure, schedule and rule. A corrupted context stays so.
  virtual void clear_rules() = 0;

  /// For host-cost benchmarks: convolution calls return success at once, and variant packs go straight to
  /// cuDNN. A pack that is filled in this mode cannot be executed outside it.
  virtual void set_empty_launches(bool empty) = 0;

  virtual live_objects live() = 0;
  virtual counters counts() = 0;
  virtual std::uint64_t calls_to(const std::string& call) = 0;
  /// The convolutions accepted since the last call, oldest first; at most the latest 4,096.
  virtual std::vector<convolution> take_launches() = 0;
  /// Runs all queued work, then counts the bytes of a device range that hold nothing that was written.
  virtual std::size_t unwritten_bytes(const void* address, std::size_t bytes) = 0;
  /// Acknowledges the faults so far. A process that ends with others, reset or not, exits with status 70.
  virtual std::vector<fault> take_faults() = 0;

  simulator() = default;
  simulator(const simulator&) = delete;
  simulator& operator=(const simulator&) = delete;
  simulator(simulator&&) = delete;
  simulator& operator=(simulator&&) = delete;

 protected:
  ~simulator() = default;
};

namespace detail {
inline simulator* find() {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): dlsym gives functions as void*
  static const auto entry = reinterpret_cast<simulator* (*)()>(dlsym(RTLD_DEFAULT, "convguard_sim_control"));
  return entry != nullptr ? entry() : nullptr;
}
}  // namespace detail

inline bool present() { return detail::find() != nullptr; }

inline simulator& control() {
  if (!present()) throw std::logic_error("this needs the simulator: run it under convguard-sim");
  return *detail::find();
}

}  // namespace sim
