// The facts as lines of a message, and as JSON.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include <convguard/core/facts.hpp>
#include <convguard/detail/base/json_writer.hpp>
#include <convguard/detail/base/lines.hpp>

namespace convguard::detail {

constexpr int cudnn_major(int version) { return version >= 90000 ? version / 10000 : version / 1000; }
constexpr int cudnn_minor(int version) { return version / 100 % (version >= 90000 ? 100 : 10); }

inline std::string cudnn_text(int version) {
  return concat({cudnn_major(version), ".", cudnn_minor(version), ".", version % 100});
}

inline std::string cuda_text(int version) { return concat({version / 1000, ".", version % 1000 / 10}); }

inline const facts::device* device_in_use(const facts& known) {
  const auto index = static_cast<std::size_t>(known.device_in_use);
  return index < known.devices.size() ? &known.devices[index] : nullptr;
}

/// In a container, only the GPU tells. No other has these compute capabilities.
inline bool is_jetson(const facts& known) {
  const int capability = known.devices.empty() ? 0 : known.devices[0].compute_capability;
  return known.host.jetson || capability == 53 || capability == 62 || capability == 72 || capability == 87 ||
         capability == 110;
}

/// The value of one of the recorded environment variables, or null when it is unset.
inline const std::string* variable_value(const facts& known, std::string_view name) {
  for (const facts::variable& v : known.variables) {
    if (v.name == name) return &v.value;
  }
  return nullptr;
}

/// "the Jupyter kernel of train.ipynb".
inline std::string describe_kernel(const facts::process& holder) {
  if (holder.is_ancestor) return "this notebook's own kernel";
  return holder.notebook.empty() ? "another Jupyter kernel" : "the Jupyter kernel of " + holder.notebook;
}

/// "pid 2211 python3 (5011 MiB)".
CONVGUARD_COLD inline std::string describe(const facts::process& holder, const facts& known) {
  std::string out = holder.pid == known.host.pid ? "this process" : concat({"pid ", holder.pid});
  if (!holder.name.empty() && holder.pid != known.host.pid) append(out, {" ", holder.name});
  if (holder.is_kernel && holder.pid != known.host.pid) append(out, {", ", describe_kernel(holder)});
  if (holder.bytes > 0) append(out, {" (", format_bytes(holder.bytes), ")"});
  return out;
}

inline std::string describe_holders(const facts::device& device, const facts& known) {
  constexpr std::size_t shown = 3;
  std::string out;
  for (std::size_t i = 0; i < std::min(shown, device.holders.size()); ++i)
    append(out, {i > 0 ? ", " : "", describe(device.holders[i], known)});
  if (device.holders.size() > shown) append(out, {" and ", device.holders.size() - shown, " more"});
  return out;
}

/// "GeForce GTX 1660 Ti, 41 MiB free of 5944 MiB".
inline std::string describe(const facts::device& device) {
  std::string out = device.name;
  if (device.memory_known)
    append(out, {", ", format_bytes(device.free_bytes), " free of ", format_bytes(device.total_bytes)});
  if (device.mode == facts::compute_mode::exclusive) out += ", exclusive mode";
  if (device.mode == facts::compute_mode::prohibited) out += ", compute prohibited";
  return out;
}

CONVGUARD_COLD inline std::string describe(const facts::library& library) {
  if (library.path.empty()) return concat({library.name, ": not found"});
  std::string out = library.path;
  if (!library.release.empty()) append(out, {" (", library.release, ")"});
  if (library.state == facts::library_state::other_release) out += ": from a different release";
  if (!library.lacking.empty()) append(out, {": needs ", library.lacking});
  if (library.state == facts::library_state::blocked) out += ": the host would not load it";
  return out;
}

CONVGUARD_COLD inline void append_device_lines(std::string& out, const facts& known) {
  const facts::device* const device = device_in_use(known);
  if (device == nullptr) return;
  append_line(out, concat({"device ", known.device_in_use}), {describe(*device)});
  if (!device->holders.empty()) append_line(out, "held by", {describe_holders(*device, known)});
}

CONVGUARD_COLD inline void append_version_lines(std::string& out, const facts& known) {
  const facts::driver_info& driver = known.driver;
  std::string line;
  if (driver.cuda_version > 0) {
    append(line, {", driver ", driver.release, driver.release.empty() ? "(CUDA " : " (CUDA ",
                  cuda_text(driver.cuda_version), ")"});
  }
  if (known.runtime.version > 0) append(line, {", runtime ", cuda_text(known.runtime.version)});
  if (known.cudnn.version > 0) append(line, {", cuDNN ", cudnn_text(known.cudnn.version)});
  if (known.cudnn.version > 0 && !known.cudnn.path.empty())
    append(line,
           {" (", std::string_view(known.cudnn.path).substr(0, known.cudnn.path.find_last_of("/\\")), ")"});
  if (!line.empty()) append_line(out, "versions", {line.c_str() + 2});
  // In the log of a job with many ranks, this says which machine to look at.
  if (!known.host.rank.empty())
    append_line(out, "host", {known.host.name, ", rank ", known.host.rank, ", pid ", known.host.pid});
}

inline void write_json(json_writer& json, std::string_view name, const std::vector<std::string>& lines) {
  json.begin_array(name);
  for (const std::string& line : lines) json.text({}, line);
  json.end_array();
}

CONVGUARD_COLD inline void write_json(json_writer& json, const std::vector<facts::library>& libraries) {
  static constexpr std::array needs{"everything", "precompiled-engines", "legacy-calls",
                                    "runtime-compilation", "nothing"};
  static constexpr std::array states{"ok",     "missing", "damaged", "other-release", "lacks-dependency",
                                     "blocked"};
  json.begin_array("libraries");
  for (const facts::library& library : libraries) {
    json.begin_object()
        .text("name", library.name)
        .text("path", library.path)
        .text("release", library.release);
    json.text("needed_by", needs[static_cast<std::size_t>(library.needed_by)]);
    json.text("state", states[static_cast<std::size_t>(library.state)]);
    json.text("error", library.error).text("lacking", library.lacking).end_object();
  }
  json.end_array();
}

CONVGUARD_COLD inline void write_json(json_writer& json, const facts::cudnn_info& cudnn) {
  json.begin_object("cudnn").boolean("examined", cudnn.examined).text("path", cudnn.path);
  json.integer("version", cudnn.version).integer("header_version", cudnn.header_version);
  json.integer("cuda_version", cudnn.cuda_version).integer("load_status", cudnn.load_status);
  json.boolean("lacks_precompiled_engines", cudnn.lacks_precompiled_engines);
  write_json(json, cudnn.libraries);
  write_json(json, "searched", cudnn.searched);
  json.end_object();
}

CONVGUARD_COLD inline void write_json(json_writer& json, const facts::device& device) {
  static constexpr std::array modes{"shared", "exclusive", "prohibited"};
  json.begin_object().text("name", device.name).text("pci_bus_id", device.pci_bus_id);
  json.integer("compute_capability", device.compute_capability);
  json.text("mode", modes[static_cast<std::size_t>(device.mode)]).boolean("has_context", device.has_context);
  json.integer("total_bytes", device.total_bytes);
  device.memory_known ? json.integer("free_bytes", device.free_bytes) : json.null("free_bytes");
  json.begin_array("holders");
  for (const facts::process& holder : device.holders) {
    json.begin_object().integer("pid", holder.pid).text("name", holder.name);
    json.integer("bytes", holder.bytes).boolean("is_ancestor", holder.is_ancestor);
    json.boolean("is_kernel", holder.is_kernel).text("notebook", holder.notebook).end_object();
  }
  json.end_array().end_object();
}

CONVGUARD_COLD inline void write_json(json_writer& json, std::string_view name, const facts& known) {
  const facts::driver_info& driver = known.driver;
  json.begin_object(name).begin_object("driver").boolean("examined", driver.examined);
  json.text("path", driver.path).text("origin", driver.origin).text("error", driver.error);
  json.text("release", driver.release).text("kernel_module", driver.kernel_module);
  json.integer("cuda_version", driver.cuda_version).integer("start_error", driver.start_error);
  json.integer("installed_devices", driver.installed_devices).end_object();
  json.begin_object("runtime").text("path", known.runtime.path).integer("version", known.runtime.version);
  json.integer("header_version", known.runtime.header_version).end_object();
  write_json(json, known.cudnn);
  json.begin_array("devices");
  for (const facts::device& device : known.devices) write_json(json, device);
  json.end_array().integer("device_in_use", known.device_in_use).begin_array("copies");
  for (const facts::copy& copy : known.copies) {
    json.begin_object().text("what", copy.what).text("source", copy.source).text("path", copy.path);
    json.text("release", copy.release).boolean("in_use", copy.in_use).end_object();
  }
  json.end_array().begin_object("variables");
  for (const facts::variable& v : known.variables) json.text(v.name, v.value);
  const facts::host_info& host = known.host;
  json.end_object().begin_object("host").text("name", host.name).text("rank", host.rank);
  json.text("container", host.container).integer("pid", host.pid).boolean("wsl", host.wsl);
  write_json(json.boolean("forked", host.forked).boolean("jetson", host.jetson).end_object(), "gaps",
             known.gaps);
  json.end_object();
}

}  // namespace convguard::detail
