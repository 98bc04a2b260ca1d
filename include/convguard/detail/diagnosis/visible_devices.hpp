// Reads CUDA_VISIBLE_DEVICES as the driver does: entry by entry, up to the first that names no GPU.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <convguard/detail/diagnosis/clues.hpp>
#include <convguard/detail/diagnosis/facts_text.hpp>

namespace convguard::detail {

struct device_list {
  /// The index of each GPU listed. It is -1 for a MIG device, and for a UUID that cannot be looked up.
  std::vector<int> gpus;
  std::string fault;       ///< Why the list ends early or is void.
  bool unchecked = false;  ///< NVML could not confirm some entry.
};

/// A leading number counts, whatever follows it. The result is negative if there is none.
inline int leading_index(std::string_view entry) {
  if (starts_with(entry, "+")) entry.remove_prefix(1);
  const std::size_t end = entry.find_first_not_of("0123456789", starts_with(entry, "-") ? 1 : 0);
  return parse_number<int>(entry.substr(0, end)).value_or(-1);
}

/// Any unique beginning of a UUID will do.
CONVGUARD_COLD inline void add_by_uuid(device_list& list, std::string_view entry, const clues& found) {
  const bool mig = starts_with(entry, "MIG-");
  int matches = 0, index = -1;
  bool all_known = !found.cards.empty() && !starts_with(entry, "MIG-GPU-");  // the form before release 470
  const auto compare = [&](const std::string& uuid) {
    all_known = all_known && !uuid.empty();
    const bool same = starts_with(lowercase(uuid), lowercase(entry));
    if (same) ++matches;
    return same;
  };
  for (std::size_t i = 0; i < found.cards.size(); ++i) {
    if (compare(found.cards[i].uuid)) index = static_cast<int>(i);
    for (const std::string& uuid : found.cards[i].instances) compare(uuid);
  }
  if (!mig && (entry.size() == 4 || entry.find_first_not_of("0123456789abcdefABCDEF-", 4) != entry.npos)) {
    list.fault = concat({"\"", entry, "\" is not a well-formed UUID"});
  } else if (matches > 1 || (matches == 0 && all_known)) {
    list.fault = concat({"\"", entry, "\" is the UUID of ", matches > 1 ? "several GPUs" : "no GPU here"});
  } else {
    list.gpus.push_back(index);
    list.unchecked = list.unchecked || matches == 0;
  }
}

CONVGUARD_COLD inline device_list read_device_list(std::string_view value, int installed,
                                                   const clues& found) {
  int numbered = installed;  // each MIG device may have an index of its own
  for (const card& gpu : found.cards) numbered += std::max(static_cast<int>(gpu.instances.size()) - 1, 0);
  device_list list;
  if (trimmed(value).empty()) list.fault = "it is set, but empty";
  while (!value.empty() && list.fault.empty()) {
    const std::string_view entry = trimmed(take_until(value, ","));
    const int index = leading_index(entry);
    if (starts_with(entry, "GPU-") || starts_with(entry, "MIG-")) {
      add_by_uuid(list, entry, found);
    } else if (index < 0) {
      list.fault = concat({"\"", entry, "\" is neither a GPU's index nor its UUID"});
    } else if (installed >= 0 && index >= numbered) {
      list.fault = concat({"there is no GPU ", index});
    } else {
      list.gpus.push_back(index);
      list.unchecked = list.unchecked || (installed < 0 && index > 0);
    }
    if (list.fault.empty() && list.gpus.back() >= 0 &&
        std::count(list.gpus.begin(), list.gpus.end(), list.gpus.back()) > 1) {
      list.fault = concat({"GPU ", list.gpus.back(), " is listed twice, which voids the list"});
      list.gpus.clear();
    }
  }
  return list;
}

/// Whether the variable keeps CUDA from having device `wanted`, which the machine may well have.
inline bool is_hidden(int wanted, const facts& known, const clues& found) {
  const std::string* const value = variable_value(known, "CUDA_VISIBLE_DEVICES");
  const int installed = known.driver.installed_devices;
  if (value == nullptr || (installed >= 0 && installed <= wanted)) return false;
  return static_cast<int>(read_device_list(*value, installed, found).gpus.size()) <= wanted;
}

}  // namespace convguard::detail
