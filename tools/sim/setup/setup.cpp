#include "setup/setup.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "tables.hpp"

namespace sim {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(holder, pid, name, bytes, device, graphics)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(occasions, first, last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(named_failure, call, status, when)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(machine, gpu, devices, holders, page_cache_bytes, driver, driver_cuda,
                                   kernel_module, busy, nvml, memory_pools, compute, handle_bytes)

namespace {

std::string card_text(const std::string& name_or_path) {
  std::string names;
  for (const auto& [name, text] : built_in_cards) {
    if (name == name_or_path) return std::string{text};
    names.append(name).append(", ");
  }
  std::ifstream file{name_or_path};
  std::string text(64 * std::size_t{1024}, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  text.resize(static_cast<std::size_t>(file.gcount()));
  if (text.empty()) {
    throw std::invalid_argument("unknown GPU '" + name_or_path + "': give one of " + names +
                                "or a file with a device description");
  }
  return text;
}

std::map<int, int> card_attributes(const nlohmann::json& json) {
  const int version = json.at("deviceVer");
  // A description does not say so. These are Jetson Xavier, Orin and Thor, and the GB10.
  const bool integrated = version == 720 || version == 870 || version == 1100 || version == 1210;
  constexpr int virtual_memory_attribute = 102;  // only the driver has a name for it
  std::map<int, int> attributes{{cudaDevAttrComputeCapabilityMajor, version / 100},
                                {cudaDevAttrComputeCapabilityMinor, version % 100 / 10},
                                {cudaDevAttrIntegrated, integrated ? 1 : 0},
                                {cudaDevAttrUnifiedAddressing, 1},
                                {cudaDevAttrManagedMemory, 1},
                                {cudaDevAttrConcurrentManagedAccess, 1},
                                {cudaDevAttrCanMapHostMemory, 1},
                                {cudaDevAttrConcurrentKernels, 1},
                                {virtual_memory_attribute, 1},
                                {cudaDevAttrMaxBlockDimX, 1024},
                                {cudaDevAttrMaxBlockDimY, 1024},
                                {cudaDevAttrMaxBlockDimZ, 64},
                                {cudaDevAttrMaxGridDimX, std::numeric_limits<int>::max()},
                                {cudaDevAttrMaxGridDimY, 65535},
                                {cudaDevAttrMaxGridDimZ, 65535},
                                {cudaDevAttrTotalConstantMemory, 65536},
                                {cudaDevAttrMaxPitch, std::numeric_limits<int>::max()}};
  const std::pair<cudaDeviceAttr, const char*> described[] = {
      {cudaDevAttrMultiProcessorCount, "multiProcessorCount"},
      {cudaDevAttrWarpSize, "warpSize"},
      {cudaDevAttrMaxSharedMemoryPerBlock, "maxSharedMemoryPerBlock"},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, "maxSharedMemoryPerBlockOptin"},
      {cudaDevAttrMaxThreadsPerBlock, "maxThreadsPerBlock"},
      {cudaDevAttrMaxThreadsPerMultiProcessor, "maxThreadsPerSM"},
      {cudaDevAttrMaxRegistersPerBlock, "regsPerBlock"},
      {cudaDevAttrClockRate, "smClockRateKHz"},
      {cudaDevAttrMemoryClockRate, "memClockRateKHz"},
      {cudaDevAttrL2CacheSize, "l2CacheSize"}};
  for (const auto& [attribute, key] : described) attributes[attribute] = json.at(key);
  // A file may lack these. Only cuDNN insists on them, and only when it plans.
  const std::pair<cudaDeviceAttr, const char*> optional[] = {
      {cudaDevAttrReservedSharedMemoryPerBlock, "reservedSharedMemoryPerBlock"},
      {cudaDevAttrMaxRegistersPerMultiprocessor, "maxRegistersPerSM"},
      {cudaDevAttrMaxBlocksPerMultiprocessor, "maxCtasPerSM"},
      {cudaDevAttrGlobalMemoryBusWidth, "memoryBusWidth"},
      {cudaDevAttrCooperativeLaunch, "supportCoopLaunch"}};
  for (const auto& [attribute, key] : optional) attributes[attribute] = json.value(key, 0);
  attributes[cudaDevAttrMaxSharedMemoryPerMultiprocessor] =
      attributes[cudaDevAttrMaxSharedMemoryPerBlockOptin] +
      attributes[cudaDevAttrReservedSharedMemoryPerBlock];
  return attributes;
}

std::size_t held_on(int device, const std::vector<holder>& holders, const card& gpu) {
  std::size_t held = 0;
  for (const auto& other : holders) {
    if (other.device == device) held += std::min(other.bytes, gpu.total_bytes + 1);
  }
  return held;
}

std::string capacity(const card& gpu) {
  return "the " + std::to_string(gpu.total_bytes / mib) + " MiB of the " + gpu.name;
}

}  // namespace

bool is_built_in_card(const std::string& name) {
  return std::any_of(std::begin(built_in_cards), std::end(built_in_cards),
                     [&](const named_text& known) { return known.name == name; });
}

card load_card(const std::string& name_or_path) {
  card gpu;
  gpu.description = card_text(name_or_path);
  try {
    const auto json = nlohmann::json::parse(gpu.description);
    gpu.name = json.at("deviceName");
    gpu.compute_capability = json.at("deviceVer").get<int>() / 10;
    gpu.total_bytes = json.at("totalGlobalMem");
    gpu.attributes = card_attributes(json);
  } catch (const nlohmann::json::exception& error) {
    throw std::invalid_argument("'" + name_or_path + "' is not a device description: " + error.what());
  }
  return gpu;
}

std::string fields_missing_from(const card& gpu) {
  const auto given = nlohmann::json::parse(gpu.description);
  const auto complete = nlohmann::json::parse(built_in_cards[0].text);
  std::string names;
  for (const auto& field : complete.items()) {
    if (!given.contains(field.key())) names += (names.empty() ? "" : ", ") + field.key();
  }
  return names;
}

void validate(const std::vector<holder>& holders, int devices, const card& gpu) {
  for (const auto& other : holders) {
    if (other.device < 0 || other.device >= devices) {
      throw std::invalid_argument("a holder is on device " + std::to_string(other.device) +
                                  ", which is absent");
    }
    if (held_on(other.device, holders, gpu) > gpu.total_bytes) {
      throw std::invalid_argument("the holders have more than " + capacity(gpu));
    }
  }
}

void validate(const machine& setup, const card& gpu) {
  if (setup.devices < 0 || setup.devices > max_devices) {
    throw std::invalid_argument("the number of devices must be 0 to " + std::to_string(max_devices));
  }
  if (setup.pool_chunk_bytes == 0) throw std::invalid_argument("pool_chunk_bytes must not be 0");
  if (setup.page_cache_bytes != 0 && gpu.attributes.at(cudaDevAttrIntegrated) == 0) {
    throw std::invalid_argument("the " + gpu.name +
                                " has memory of its own, and so no page cache; try agx-orin");
  }
  if (setup.page_cache_bytes > gpu.total_bytes - std::min(gpu.total_bytes, setup.free_bytes.value_or(0))) {
    throw std::invalid_argument("the free memory and the page cache add up to more than " + capacity(gpu));
  }
  validate(setup.holders, setup.devices, gpu);
  for (int device = 0; device < setup.devices; ++device) {
    if (setup.free_bytes.value_or(0) > gpu.total_bytes - held_on(device, setup.holders, gpu)) {
      throw std::invalid_argument("the free memory and the holders add up to more than " + capacity(gpu));
    }
  }
}

std::string encode(const options& chosen) {
  nlohmann::json json{{"machine", chosen.setup},
                      {"failures", chosen.failures},
                      {"wrong", chosen.wrong_engines},
                      {"failing", chosen.failing_engines},
                      {"show", chosen.shows_launches}};
  if (chosen.setup.free_bytes) json["free"] = *chosen.setup.free_bytes;
  // Process names and paths are bytes, and JSON takes only UTF-8.
  const auto bytes = [](const std::string& text) { return std::vector<char>(text.begin(), text.end()); };
  json["machine"]["gpu"] = "";
  json["names"].push_back(bytes(chosen.setup.gpu));
  for (auto& other : json["machine"]["holders"]) {
    json["names"].push_back(bytes(other["name"]));
    other["name"] = "";
  }
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

options decode(const std::string& text) try {
  const auto json = nlohmann::json::parse(text);
  options chosen{json.at("machine"), json.at("failures"), json.at("wrong")};
  json.at("failing").get_to(chosen.failing_engines);
  json.at("show").get_to(chosen.shows_launches);
  if (json.contains("free")) chosen.setup.free_bytes = json["free"].get<std::size_t>();
  std::size_t next = 0;
  const auto next_name = [&] {
    const auto bytes = json.at("names").at(next++).get<std::vector<char>>();
    return std::string(bytes.begin(), bytes.end());
  };
  chosen.setup.gpu = next_name();
  for (auto& other : chosen.setup.holders) other.name = next_name();
  return chosen;
} catch (const nlohmann::json::exception& error) {
  throw std::invalid_argument(std::string{options_variable} + " is damaged: " + error.what());
}

std::string driver_release(const machine& setup) {
  const int major = (setup.driver_cuda != 0 ? setup.driver_cuda : CUDART_VERSION) / 1000;
  const char* release = driver_releases[0].name;
  for (const auto& known : driver_releases) {
    if (known.number <= major) release = known.name;
  }
  return release;
}

}  // namespace sim
