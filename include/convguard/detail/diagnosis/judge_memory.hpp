// Rules about memory that was refused: whether the device or the host is short, and who has it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

#include <convguard/core/report.hpp>
#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/judge_limits.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

namespace convguard::detail {

/// Lack of memory also surfaces as NOT_INITIALIZED, INTERNAL_ERROR and EXECUTION_FAILED, but those are
/// put down to it only when very little is free.
inline bool memory_is_suspect(const report& r, const symptom& s, const facts::device& device) {
  const int family = s.cudnn_status / 1000;
  const std::size_t little = r.kind == error_kind::handle ? room_to_start : room_to_launch;
  return r.cause == cause::unknown && (s.cudnn_status == 1001 || family == 4 || family == 5) &&
         device.memory_known && device.free_bytes < little && !s.had_room;
}

/// A process that started this one counts as this one: stopping it would be no cure.
struct memory_shares {
  std::size_t own = 0;
  std::size_t others = 0;
  const facts::process* largest_other = nullptr;
  const facts::process* ancestor = nullptr;
};

inline memory_shares shares_of(const facts::device& device, const report& r, const clues& found) {
  memory_shares shares;
  bool listed = false;
  for (const facts::process& holder : device.holders) {
    const bool is_self = holder.pid == r.facts.host.pid, own = is_self || holder.is_ancestor;
    listed = listed || is_self;
    (own ? shares.own : shares.others) += holder.bytes;
    if (!own && shares.largest_other == nullptr) shares.largest_other = &holder;
    if (holder.is_ancestor && shares.ancestor == nullptr) shares.ancestor = &holder;
  }
  // In a container NVML may give the host's pids, so that one of the "others" is one of ours.
  if ((device.has_context && !listed) || (found.ancestor_uses_gpu && shares.ancestor == nullptr)) {
    const bool alone = device.holders.size() == 1 && device.holders[0].name.empty();
    shares = {alone ? shares.others : 0, 0, nullptr, nullptr};
  }
  shares.own = std::max(shares.own, r.memory.held_bytes);
  return shares;
}

/// Returns whether it was the host that refused memory. Device memory takes the process's addresses too.
CONVGUARD_COLD inline bool judge_host_memory(findings& out, const report& r, const symptom& s,
                                             const facts::device& device) {
  constexpr int host_allocation_failed = 4003;
  const os::host_limits& limits = s.clues.limits;
  const std::size_t needed = std::max(r.memory.needed_bytes, room_to_start);
  const bool device_has_room = device.memory_known && device.free_bytes >= needed;
  limit_reached limit;
  const char* failure = "CUDA could not allocate memory";
  if (s.cudnn_status == host_allocation_failed) {
    failure = "cuDNN could not allocate CPU memory";
    limit = allocation_limit(limits);
    // This status was once ALLOC_FAILED, which a full card gives too, so it does not decide by itself.
    if (!limit) add_line(out.to_try, {"free CPU memory, or raise the memory limit of the job or container"});
  } else if (memory_was_refused(s) && (device_has_room || !device.memory_known)) {
    limit = memory_limit(limits, room_to_start);
    // CUDA reserves many more addresses than it is asked for, so they run out first if they are fewer than
    // the device's free bytes.
    const std::size_t request = std::max(needed + room_to_start, device.free_bytes);
    if (!limit && limits.address_space.left() < request)
      limit = size_limit(limits.address_space, "address space", "-v");
  } else if (r.cause == cause::unknown && s.cudnn_status != 0 && device_has_room) {
    failure = "cuDNN failed with next to no CPU memory left";
    limit = memory_limit(limits, room_to_launch);
  }
  if (!limit) return false;
  if (out.has(cause::host_limit)) return true;
  auto& evidence = add_limit(out, failure, limit);
  if (device.memory_known) add_line(evidence, {"the GPU has ", format_bytes(device.free_bytes), " free"});
  return true;
}

CONVGUARD_COLD inline void judge_memory(findings& out, const report& r, const symptom& s) {
  static const facts::device unknown_device;
  const facts::device& device = device_in_use(r.facts) != nullptr ? *device_in_use(r.facts) : unknown_device;
  if (judge_host_memory(out, r, s, device)) return;
  if (!memory_was_refused(s) && !memory_is_suspect(r, s, device)) {
    if (device.memory_known && device.free_bytes >= room_to_start)
      add_line(out.ruled_out, {"lack of device memory (", format_bytes(device.free_bytes), " free)"});
    return;
  }
  const std::size_t used = device.total_bytes - std::min(device.free_bytes, device.total_bytes);
  const memory_shares shares = shares_of(device, r, s.clues);
  // A holder is to blame if it has most of what is in use, and the work would fit without it.
  const auto to_blame = [&](std::size_t held) {
    return device.memory_known && device.free_bytes < used / 2 && held > used / 2 &&
           r.memory.needed_bytes <= device.free_bytes + held;
  };
  const char* const shortage = r.kind == error_kind::handle
                                   ? "the GPU has too little free memory to start cuDNN"
                                   : "the GPU has too little free memory for this work";
  if (to_blame(shares.others)) {
    const facts::process& other = *shares.largest_other;
    out.add(cause::memory_held_by_others,
            {shortage, other.is_kernel ? ": " + describe_kernel(other) + " holds it" : ""},
            {other.is_kernel ? "shut that kernel down in Jupyter (pid " : "stop pid ", other.pid,
             other.is_kernel ? ")" : "", " or make it allocate on demand, or pick another device"});
  } else if (to_blame(shares.own) && shares.ancestor != nullptr && shares.ancestor->bytes > shares.own / 2) {
    auto& evidence = out.add(
        cause::memory_held_by_self,
        {shortage, ": ",
         shares.ancestor->is_kernel ? describe_kernel(*shares.ancestor) : "the process that started this one",
         " holds most of it"},
        {"free memory there, or make its pool grow on demand"});
    add_line(evidence, {"held by ", describe(*shares.ancestor, r.facts)});
  } else if (to_blame(shares.own)) {
    auto& evidence =
        out.add(cause::memory_held_by_self, {shortage, ": this process holds most of it"},
                {r.kind == error_kind::handle ? "create the context before reserving memory"
                                              : "free some memory first",
                 ", make the program's own pool grow on demand, or give convguard a reclaim hook"});
    add_line(evidence, {"this process holds ", format_bytes(shares.own), ", of which convguard holds ",
                        format_bytes(r.memory.held_bytes)});
  } else if (r.cause != cause::out_of_memory) {
    auto& evidence = out.add(
        cause::out_of_memory,
        {device.free_bytes < used || !device.memory_known ? shortage : "the GPU refused an allocation"},
        {"free device memory (nvidia-smi shows who holds it), or pick another device"});
    if (shares.own + shares.others < used / 2)
      add_line(evidence, {"this process cannot see which processes hold the memory"});
  }
}

}  // namespace convguard::detail
