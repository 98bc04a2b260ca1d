// Rules about the host's limits. Many machines have some and work, so a limit is blamed only for a failure
// of the kind that it causes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <convguard/detail/diagnosis/findings.hpp>
#include <convguard/detail/os/host.hpp>

namespace convguard::detail {

/// Starting, CUDA reserves addresses for all the memory of the GPUs and the host. No machine needs this many.
inline constexpr std::uint64_t room_to_reserve = std::uint64_t{16} << 40;
/// More than the largest of NVIDIA's libraries takes.
inline constexpr std::uint64_t room_to_load = std::uint64_t{2} << 30;
/// The driver keeps a few dozen files open.
inline constexpr std::uint64_t files_to_start = 64;

struct limit_reached {
  std::string name;  ///< Empty if none was.
  std::string remedy;
  std::string evidence;

  explicit operator bool() const { return !name.empty(); }
};

CONVGUARD_COLD inline limit_reached size_limit(const os::quota& quota, const char* what, const char* option) {
  return {concat({"the process's ", what, " is limited to ", format_bytes(quota.limit), " (ulimit ", option,
                  " ", quota.limit / 1024, ")"}),
          concat({"run ulimit ", option,
                  " unlimited before the program; under a scheduler, ask for no limit on virtual memory"}),
          concat({"in use: ", format_bytes(quota.used), " of ", what})};
}

/// The tighter of the two limits on memory, if it leaves less than `room`.
inline limit_reached memory_limit(const os::host_limits& limits, std::uint64_t room) {
  if (limits.data.left() < std::min(room, limits.address_space.left()))
    return size_limit(limits.data, "data segment", "-d");
  if (limits.address_space.left() < room) return size_limit(limits.address_space, "address space", "-v");
  return {};
}

inline limit_reached overcommit_limit(const os::host_limits& limits) {
  if (!limits.strict_overcommit) return {};
  return {"the kernel does not overcommit memory (vm.overcommit_memory is 2)",
          "run sudo sysctl vm.overcommit_memory=0, or add swap space",
          {}};
}

/// What would refuse an ordinary allocation or mapping.
CONVGUARD_COLD inline limit_reached allocation_limit(const os::host_limits& limits) {
  limit_reached limit = memory_limit(limits, room_to_load);
  return limit ? limit : overcommit_limit(limits);
}

inline limit_reached file_limit(const os::host_limits& limits, std::uint64_t room) {
  const os::quota& files = limits.open_files;
  if (files.left() >= room) return {};
  return {concat({"the process may have only ", files.limit, " files open (ulimit -n)"}),
          "run ulimit -n \"$(ulimit -Hn)\" before the program, or have it close files that it is done with",
          concat({"open files: ", files.used})};
}

/// What would keep the driver from starting. `for_memory` says that the driver itself blames memory.
CONVGUARD_COLD inline limit_reached start_limit(const os::host_limits& limits, bool for_memory) {
  if (for_memory && limits.shadow_gap) {
    return {"AddressSanitizer protects its shadow gap, where CUDA maps memory",
            "run with ASAN_OPTIONS=protect_shadow_gap=0",
            {}};
  }
  if (limit_reached limit = memory_limit(limits, for_memory ? room_to_reserve : room_to_load)) return limit;
  if (limit_reached limit = file_limit(limits, files_to_start)) return limit;
  if (limits.refuses_threads) {
    return {"the process may not start another thread",
            "raise ulimit -u, or the container's limit (docker run --pids-limit -1)",
            {}};
  }
  return for_memory ? overcommit_limit(limits) : limit_reached{};
}

/// Returns the finding's evidence.
inline std::vector<std::string>& add_limit(findings& out, std::string_view failure,
                                           const limit_reached& limit, bool blocks = true) {
  auto& evidence = out.add(cause::host_limit, {failure, ": ", limit.name}, {limit.remedy}, blocks);
  if (!limit.evidence.empty()) add_line(evidence, {limit.evidence});
  return evidence;
}

/// For a library that the host would not load; `error` is the loader's.
CONVGUARD_COLD inline void judge_refused_library(findings& out, std::string_view name, std::string_view error,
                                                 const os::host_limits& limits, bool blocks = true) {
  limit_reached limit = file_limit(limits, contains(error, "open files") ? files_to_start : 1);
  if (contains(error, "static TLS")) {
    limit = {"the loader has no static thread-local storage left",
             "load that library first, by naming it in LD_PRELOAD",
             {}};
  }
  if (!limit) limit = allocation_limit(limits);
  if (!limit) {
    limit = {"the system refused it memory, a file or the right to execute",
             "free CPU memory or enlarge the swap or paging file, and check that the library's file system "
             "is not mounted noexec",
             {}};
  }
  auto& evidence = add_limit(out, concat({name, " could not be loaded"}), limit, blocks);
  if (!error.empty()) add_line(evidence, {error});
}

}  // namespace convguard::detail
