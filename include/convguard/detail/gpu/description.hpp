// A card that need not be there, from cuDNN's JSON for a device.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include <convguard/detail/gpu/target.hpp>
#include <convguard/detail/report/installation.hpp>

namespace convguard::detail {

/// The fields that some release of cuDNN needs, each with a value that it accepts.
inline constexpr std::array<std::string_view, 25> description_fields{
    R"("deviceVer":900)",
    R"("deviceName":"GPU")",
    R"("multiProcessorCount":132)",
    R"("warpSize":32)",
    R"("maxSharedMemoryPerBlock":49152)",
    R"("maxSharedMemoryPerBlockOptin":232448)",
    R"("oversizedSharedMemoryPerBlock":0)",
    R"("reservedSharedMemoryPerBlock":1024)",
    R"("maxRegistersPerSM":65536)",
    R"("maxCtasPerSM":32)",
    R"("maxThreadsPerBlock":1024)",
    R"("maxThreadsPerSM":2048)",
    R"("regsPerBlock":65536)",
    R"("totalGlobalMem":85017493504)",
    R"("smClockRateKHz":1980000)",
    R"("l2CacheSize":52428800)",
    R"("maxBlockSize":[1024,1024,64])",
    R"("memClockRateKHz":2619000)",
    R"("memoryBusWidth":5120)",
    R"("maxGridSize":[2147483647,65535,65535])",
    R"("supportCoopLaunch":1)",
    R"("pciDeviceId":0)",
    R"("isTccDriver":0)",
    R"("cudaDeviceId":0)",
    R"("driverVer":13000)"};

/// Whether cuDNN reads `json` once every field but `left_out` is supplied in front. It takes the first of a
/// name.
inline bool reads_when_completed(std::string_view json, std::string_view left_out) try {
  std::string completed = "{";
  for (const std::string_view field : description_fields) {
    if (field != left_out) append(completed, {completed.size() > 1 ? "," : "", field});
  }
  take_until(json, "{");
  append(completed, {starts_with(trimmed(json), "}") ? "" : ",", json});
  const target accepted(completed, {});
  return true;
} catch (const call_failure&) {
  return false;
}

/// cuDNN does not say which field it objects to, and what it needs differs between releases. So it is asked
/// about each in turn.
inline std::string faulty_fields(std::string_view json) {
  if (!reads_when_completed(json, {})) return {};
  std::string missing, malformed;
  for (const std::string_view field : description_fields) {
    if (reads_when_completed(json, field)) continue;
    const std::string_view name = field.substr(0, field.find(':'));
    const bool given = contains(json, name);
    std::string& list = given ? malformed : missing;
    append(list, {list.empty() ? "" : ", ", given ? field : name});
  }
  return concat({missing.empty() ? "" : "it lacks ", missing,
                 missing.empty() || malformed.empty() ? "" : "; ",
                 malformed.empty() ? "" : "it needs values of the same kind as in ", malformed});
}

/// The value of `name`, which is given with its quotes. Nothing if it is missing or no number.
inline std::optional<double> described_number(std::string_view json, std::string_view name) {
  json.remove_prefix(std::min(json.find(name), json.size()));
  take_until(json, ":");
  return parse_number<double>(trimmed(take_until(json, ",}")));
}

/// Throws `usage_error` for a description that cuDNN refuses.
inline target described_target(std::string_view json) {
  preflight();
  if (std::min<std::size_t>(CUDNN_VERSION, cudnnGetVersion()) < first_version_with_descriptions) {
    refuse(cause::invalid_usage, {"planning without a GPU needs cuDNN 9.8"},
           {"upgrade cuDNN, or use context::plan"});
  }
  json = without_byte_order_mark(json);
  // "deviceVer": 900 is compute capability 9.0.
  constexpr double lowest_version = 200, highest_version = 100'000;  // 120 is meant as 12.0, not as 1.2
  const std::optional<double> version = described_number(json, "\"deviceVer\"");
  std::string why = "its \"deviceVer\" is no compute capability times 100";
  if (described_number(json, "\"multiProcessorCount\"").value_or(1) < 1) {
    why = "its \"multiProcessorCount\" is below 1";
  } else if (!version || (*version >= lowest_version && *version <= highest_version)) {
    try {
      const auto told = [json](std::string_view name) { return described_number(json, name).value_or(0); };
      card_figures gpu{static_cast<int>(version.value_or(0)) / 10};
      gpu.take(told("\"multiProcessorCount\""), told("\"smClockRateKHz\""), told("\"memClockRateKHz\""),
               told("\"memoryBusWidth\""));
      target device(json, gpu);
      if (version) return device;
    } catch (const call_failure& failure) {
      why = faulty_fields(json);
      if (why.empty()) {
        why = concat({"it is not a JSON object, or lacks a field that is new in this release (",
                      failure.what_failed.status_name, ": ", failure.what_failed.reason, ")"});
      }
    }
  }
  refuse(cause::invalid_usage,
         {"this is no device description that cuDNN ", cudnn_text(static_cast<int>(cudnnGetVersion())),
          " reads: ", why},
         {"start from one of the files in gpus/"});
}

}  // namespace convguard::detail
