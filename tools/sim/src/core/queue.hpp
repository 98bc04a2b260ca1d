// Work waits in streams until something makes it run, and is checked for races as it is queued.
#pragma once

#include "core/world.hpp"

namespace sim {

/// The stream behind a handle. The default streams are those of the current device.
stream& find_stream(world& w, cudaStream_t handle);

/// Orders the stream after whatever the legacy default stream's rules make it wait for.
void join_implicit(world& w, stream& on);
/// Whether a blocking stream of the legacy stream's device is capturing, which bars the legacy stream.
bool barred_by_capture(const world& w, const stream& on);

/// Takes the stream's next place, for something that does not run.
stamp advance(world& w, stream& on);
/// Queues work, or records it if the stream is capturing.
void submit(world& w, stream& on, work what);
/// Queues a kernel that corrupts the context when it runs.
void submit_crash(world& w, stream& on, cudaError_t error);
/// Reports a race if anything that uses the block is not ordered before `point` or seen by the host.
void check_idle(const world& w, const block& memory, const timeline& point);

/// Runs the work up to `point`, and says whether there was any. The host learns nothing from it.
bool run_until(world& w, const timeline& point);
void run_everything(world& w);
/// Runs the work up to `point`, and lets the host know.
void wait_for(world& w, const timeline& point);
void wait_for_device(world& w, int device);

/// For calls that CUDA forbids while a capture is open, as far as the capture modes reach.
void forbid_during_capture(world& w);
[[noreturn]] void invalidate(capture& open, cudaError_t status);
/// Lets the streams of a capture go, and leaves its graph.
void close_capture(world& w, const std::shared_ptr<capture>& open);
/// The same, and destroys its graph.
void abandon_capture(world& w, const std::shared_ptr<capture>& open);

/// Calls a function of the program's, which may not call CUDA.
void call_host_function(world& w, cudaHostFn_t function, void* data);

}  // namespace sim
