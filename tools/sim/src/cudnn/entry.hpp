// What every call of cuDNN does before and after its own job, and the way through to the real library.
#pragma once

#include <cudnn.h>

#include <new>
#include <string>
#include <utility>

#include "core/world.hpp"

namespace sim {

/// Ends a simulated call. An empty reason leaves the real library's own in place.
struct cudnn_failure {
  cudnnStatus_t status;
  std::string reason;
};

inline void expect(bool condition, cudnnStatus_t otherwise, const char* reason) {
  if (!condition) throw cudnn_failure{otherwise, reason};
}
/// Passes on a failure of the real library.
inline void pass_on(cudnnStatus_t status) { expect(status == CUDNN_STATUS_SUCCESS, status, ""); }

/// The real library is not linked, so that the program decides which one is loaded, if any.
void* find_real(const char* name);

#define SIM_REAL(name)                                                                     \
  [] {                                                                                     \
    static const auto real = reinterpret_cast<decltype(&::name)>(::sim::find_real(#name)); \
    return real;                                                                           \
  }()

/// Hides from LeakSanitizer what the real library allocates meanwhile. It leaks each time that it
/// unloads NVRTC. Leaked descriptors show in `simulator::live` instead.
struct foreign_allocations {
  foreign_allocations();
  ~foreign_allocations();
  foreign_allocations(const foreign_allocations&) = delete;
  foreign_allocations& operator=(const foreign_allocations&) = delete;
};

/// One call in progress.
class cudnn_call_state {
 public:
  explicit cudnn_call_state(call which) : which_{which} {}

  world& w() const { return *lock_; }
  [[nodiscard]] call which() const { return which_; }
  /// The failure that a launch is to report after writing part of its output, or a release when done.
  [[nodiscard]] cudnnStatus_t late_status() const { return late_; }

  /// Calls the real library, which may take long, with the lock released.
  template <class Body>
  void forward(Body body) {
    const foreign_allocations not_ours;
    const cudnnStatus_t status = lock_.unlocked(body);
    w().current_call = info(which_).name;
    pass_on(status);
  }

  /// The handle, which must be alive and not in use by another thread.
  cudnn_handle& use(cudnnHandle_t handle);
  /// The same, and its device must be current.
  cudnn_handle& use_here(cudnnHandle_t handle);

  void begin();
  [[nodiscard]] cudnnStatus_t fail(const cudnn_failure& failure) const;
  [[nodiscard]] cudnnStatus_t fail(cuda_failure failure) const;

 private:
  locked_world lock_;
  call which_;
  cudnnStatus_t late_ = CUDNN_STATUS_SUCCESS;
};

inline constexpr const char* injected_reason = "failure injected by the simulator";

template <class Body>
cudnnStatus_t cudnn_call(call which, Body body) noexcept {
  cudnn_call_state state{which};
  try {
    state.begin();
    body(state);
    expect(state.late_status() == CUDNN_STATUS_SUCCESS, state.late_status(), injected_reason);
    return CUDNN_STATUS_SUCCESS;
  } catch (const cudnn_failure& failure) {
    return state.fail(failure);
  } catch (const cuda_failure& failure) {
    return state.fail(failure);
  } catch (const std::bad_alloc&) {
    return state.fail(
        {CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, "the simulator ran out of memory"});
  }
}

}  // namespace sim
