#include "core/queue.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "core/memory.hpp"
#include "core/user_objects.hpp"

namespace sim {

namespace {

// A real launch queue is finite too: a program that never waits still makes progress.
constexpr std::size_t queue_depth = 1024;
constexpr std::size_t accesses_kept = 256;

void check_order(const world& w, const stream& on, const operand& use) {
  const auto& memory = *use.memory;
  const auto ordered = [&](stamp when) { return on.reached.covers(when) || w.host.covers(when); };
  if (!ordered(memory.born)) {
    w.report("race", "uses pool memory without being ordered after its allocation on another stream");
  }
  for (const auto& past : memory.accesses) {
    // Strided operands may interleave without touching, so they clash only when they start together.
    const bool overlap = past.dense && use.shape.dense() ? past.begin < use.end() && use.offset < past.end
                                                         : past.begin == use.offset;
    if (overlap && (past.writes || use.mode != access::read) && !ordered(past.when)) {
      w.report("race",
               std::string{"shares memory with "} + past.by + " on another stream, and neither waits");
      return;
    }
  }
}

void remember(const world& w, const operand& use, stamp when, const char* by) {
  const past_access now{use.offset, use.end(), use.shape.dense(), use.mode != access::read, when, by};
  auto& accesses = use.memory->accesses;
  const auto superseded = [&](const past_access& past) {
    return w.host.covers(past.when) ||
           (past.when.stream == when.stream && past.begin == now.begin && past.end == now.end &&
            past.dense == now.dense && past.writes == now.writes);
  };
  accesses.erase(std::remove_if(accesses.begin(), accesses.end(), superseded), accesses.end());
  if (accesses.size() == accesses_kept) accesses.erase(accesses.begin());
  accesses.push_back(now);
}

void run_one(world& w, const work& what) {
  if (w.sticky != cudaSuccess) return;
  const char* const caller = std::exchange(w.current_call, what.by);
  what.run();
  w.current_call = caller;
}

}  // namespace

stream& find_stream(world& w, cudaStream_t handle) {
  if (handle != nullptr && handle != cudaStreamLegacy && handle != cudaStreamPerThread) {
    return w.find(w.streams, handle, "stream");
  }
  auto& me = w.thread();
  const auto& on = w.enter_context(me.device);
  const bool own = handle == cudaStreamPerThread || (handle == nullptr && me.null_stream_is_own);
  if (!own) return w.streams.at(on.legacy_stream);
  auto& id = me.own_streams[static_cast<std::size_t>(me.device)];
  if (w.streams.count(id) == 0) {
    id = new_id();
    w.streams[id] = {id, me.device, stream::role::per_thread, true, 0, {}, {}};
  }
  return w.streams.at(id);
}

bool barred_by_capture(const world& w, const stream& on) {
  if (on.kind != stream::role::legacy || w.captures.empty()) return false;
  return std::any_of(w.streams.begin(), w.streams.end(), [&](const auto& entry) {
    return entry.second.device == on.device && entry.second.blocking && entry.second.capturing;
  });
}

void join_implicit(world& w, stream& on) {
  if (on.kind == stream::role::legacy) {
    on.reached.include(w.device_at(on.device).left_by_blocking);
    for (const auto& [id, other] : w.streams) {
      if (other.device != on.device || !other.blocking || id == on.id) continue;
      if (other.capturing) invalidate(*other.capturing, cudaErrorStreamCaptureImplicit);
      on.reached.include(other.reached);
    }
  } else if (on.blocking) {
    on.reached.include(w.streams.at(w.device_at(on.device).legacy_stream).reached);
  }
  on.reached.forget(w.host);
  on.reached.catch_up(w.host);
}

stamp advance(world& w, stream& on) {
  join_implicit(w, on);
  const stamp when{on.id, ++on.ticks};
  on.reached.include(when);
  return when;
}

void submit(world& w, stream& on, work what) {
  if (on.capturing) {
    auto& open = *on.capturing;
    if (open.invalid) throw cuda_failure{cudaErrorStreamCaptureInvalidated};
    auto& nodes = w.graphs.at(open.id).nodes;
    nodes.push_back(std::move(what));
    open.branches[on.id].include(stamp{on.id, nodes.size()});
    return;
  }
  const stamp when = advance(w, on);
  on.reached.spend(what.milliseconds);
  for (const auto& use : what.operands) check_order(w, on, use);
  for (const auto& use : what.operands) remember(w, use, when, what.by);
  w.queue.push_back({when, std::move(what)});
  if (w.queue.size() > queue_depth) {
    run_one(w, w.queue.front().what);
    w.queue.pop_front();
  }
}

void submit_crash(world& w, stream& on, cudaError_t error) {
  submit(w, on, {w.current_call, {}, [&w, error] { w.sticky = error; }});
}

void check_idle(const world& w, const block& memory, const timeline& point) {
  // Nothing runs any more in a corrupted context, so nothing can race there.
  if (w.sticky != cudaSuccess) return;
  const auto ordered = [&](stamp when) { return point.covers(when) || w.host.covers(when); };
  if (!ordered(memory.born))
    return w.report("race", "frees pool memory before its allocation on another stream");
  for (const auto& past : memory.accesses) {
    if (!ordered(past.when)) {
      return w.report("race", std::string{"frees memory that "} + past.by + " may still be using");
    }
  }
}

bool run_until(world& w, const timeline& point) {
  const auto due = std::stable_partition(
      w.queue.begin(), w.queue.end(), [&](const queued_work& queued) { return !point.covers(queued.when); });
  const std::vector<queued_work> batch(std::make_move_iterator(due), std::make_move_iterator(w.queue.end()));
  w.queue.erase(due, w.queue.end());
  for (const auto& queued : batch) run_one(w, queued.what);
  return !batch.empty();
}

void run_everything(world& w) {
  for (const auto& queued : std::exchange(w.queue, {})) run_one(w, queued.what);
}

void wait_for(world& w, const timeline& point) {
  ++w.counts.synchronisations;
  run_until(w, point);
  w.host.include(point);
  run_due_destructors(w);
  for (const auto& entry : w.pools) trim(w, *entry.second, entry.second->release_threshold);
}

void wait_for_device(world& w, int device) {
  timeline all = w.device_at(device).left_by_others;
  all.include(w.device_at(device).left_by_blocking);
  for (const auto& entry : w.streams) {
    if (entry.second.device == device) all.include(entry.second.reached);
  }
  wait_for(w, all);
}

void forbid_during_capture(world& w) {
  const auto own_mode = w.thread().capture_mode;
  if (own_mode == cudaStreamCaptureModeRelaxed) return;
  for (const auto& open : w.captures) {
    const bool forbids = open->thread == std::this_thread::get_id()
                             ? open->mode != cudaStreamCaptureModeRelaxed
                             : open->mode == cudaStreamCaptureModeGlobal && own_mode == open->mode;
    if (forbids) invalidate(*open, cudaErrorStreamCaptureUnsupported);
  }
}

void invalidate(capture& open, cudaError_t status) {
  open.invalid = true;
  throw cuda_failure{status};
}

void close_capture(world& w, const std::shared_ptr<capture>& open) {
  w.captures.erase(std::remove(w.captures.begin(), w.captures.end(), open), w.captures.end());
  for (auto& entry : w.streams) {
    if (entry.second.capturing == open) entry.second.capturing.reset();
  }
}

void abandon_capture(world& w, const std::shared_ptr<capture>& open) {
  close_capture(w, open);
  erase_graph(w, open->id);
}

void call_host_function(world& w, cudaHostFn_t function, void* data) {
  const char* const caller = w.current_call;
  w.thread().in_host_function = true;
  function(data);
  w.thread().in_host_function = false;
  w.current_call = caller;
}

}  // namespace sim
