// A check-up as a checklist for people, and as JSON.
#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>

#include <convguard/core/report_text.hpp>
#include <convguard/detail/util/json_writer.hpp>

#include "doctor.hpp"

namespace doctor {
namespace {

using namespace cg::detail;

enum class mark { ok, failed, skipped, none };

class checklist {
 public:
  checklist(const check_up& result, bool colour)
      : result_(result), known_(result.report.facts), colour_(colour) {}

  std::string text() {
    host();
    driver();
    devices();
    cudnn();
    row(!result_.proof.empty() ? mark::ok
        : result_.proof_tried  ? mark::failed
                               : mark::skipped,
        "convolution",
        {!result_.proof.empty() ? result_.proof
         : result_.proof_tried
             ? result_.report.attempts.empty() ? "failed" : describe_alike(result_.report.attempts, 0)
             : "not run"});
    background();
    verdict();
    return out_;
  }

 private:
  [[nodiscard]] std::string painted(const char* code, const std::string& text) const {
    return colour_ ? concat({"\x1b[", code, "m", text, "\x1b[0m"}) : text;
  }

  void row(mark outcome, std::string heading, pieces text) {
    static constexpr std::array words{"ok  ", "FAIL", "--  ", "    "};
    static constexpr std::array colours{"32", "1;31", "33", "0"};
    const auto index = static_cast<std::size_t>(outcome);
    heading.resize(std::max<std::size_t>(heading.size() + 1, 13), ' ');
    append(out_, {painted(colours[index], words[index]), "  ", heading, printable(concat(text)), "\n"});
  }

  [[nodiscard]] mark unless(std::initializer_list<cg::cause> causes) const {
    for (const cg::finding& f : result_.findings) {
      if (std::find(causes.begin(), causes.end(), f.cause) != causes.end()) return mark::failed;
    }
    return mark::ok;
  }

  void host() {
    const cg::facts::host_info& host = known_.host;
    row(unless({cg::cause::host_limit}) == mark::ok ? mark::none : mark::failed, "host",
        {host.name, host.rank.empty() ? "" : ", rank ", host.rank, host.wsl ? ", WSL" : "",
         host.container.empty() ? "" : ", container: ", host.container});
  }

  void driver() {
    using cg::cause;
    const cg::facts::driver_info& driver = known_.driver;
    const mark outcome = !driver.examined || (driver.start_error != 0 &&
                                              unless({cause::no_device, cause::devices_hidden}) == mark::ok)
                             ? mark::failed
                             : unless({cause::no_driver, cause::stub_driver, cause::driver_too_old,
                                       cause::driver_mismatch, cause::driver_not_ready});
    if (driver.path.empty()) return row(outcome, "driver", {driver.examined ? "not found" : "no answer"});
    std::string line = driver.release.empty() ? "" : driver.release + ", ";
    if (driver.cuda_version > 0) append(line, {"offers CUDA ", cuda_text(driver.cuda_version), ", "});
    if (driver.kernel_module != driver.release && !driver.kernel_module.empty())
      append(line, {"kernel module ", driver.kernel_module, ", "});
    row(outcome, "driver", {line, driver.path});
  }

  void devices() {
    using cg::cause;
    const mark present = unless({cause::no_device, cause::devices_hidden});
    if (device_in_use(known_) == nullptr)
      row(present == mark::ok ? mark::skipped : present, concat({"device ", known_.device_in_use}),
          {present == mark::ok ? "needs a working driver" : "not there"});
    const mark usable = unless({cause::device_busy, cause::gpu_unsupported, cause::memory_held_by_others,
                                cause::memory_held_by_self, cause::out_of_memory, cause::hardware_fault});
    int number = 0;
    for (const cg::facts::device& device : known_.devices) {
      row(&device == device_in_use(known_) ? usable : mark::none, concat({"device ", number++}),
          {describe(device), ", compute capability ", device.compute_capability / 10, ".",
           device.compute_capability % 10});
      if (!device.holders.empty()) row(mark::none, "", {"held by ", describe_holders(device, known_)});
    }
  }

  void cudnn() {
    using cg::cause;
    const cg::facts::cudnn_info& cudnn = known_.cudnn;
    if (known_.runtime.path.empty()) {
      row(mark::skipped, "runtime",
          {"no shared CUDA runtime was found; programs may have their own built in"});
    } else {
      row(mark::ok, "runtime", {"CUDA ", cuda_text(known_.runtime.version), ", ", known_.runtime.path});
    }
    std::string line = cudnn.version > 0 ? cudnn_text(cudnn.version) : "";
    if (cudnn.cuda_version > 0) append(line, {" for CUDA ", cuda_text(cudnn.cuda_version)});
    row(cudnn.version == 0 ? mark::failed : unless({cause::cudnn_version_mismatch}), "cuDNN",
        {line, line.empty() ? "" : ", ", cudnn.path.empty() ? "not found" : cudnn.path});
    if (cudnn.header_version > 0)
      row(mark::none, "",
          {cudnn_text(cudnn.header_version), " is expected by ", result_.built_against_source});
    if (cudnn.libraries.empty()) return;
    const auto sound = [](const cg::facts::library& library) {
      return library.state == cg::facts::library_state::ok;
    };
    const auto blocked = [](const cg::facts::library& library) {
      return library.state == cg::facts::library_state::blocked;
    };
    const mark outcome =
        std::any_of(cudnn.libraries.begin(), cudnn.libraries.end(), blocked)
            ? mark::skipped
            : unless({cause::cudnn_incomplete, cause::cudnn_mixed, cause::dependency_missing});
    row(outcome, "libraries",
        {std::count_if(cudnn.libraries.begin(), cudnn.libraries.end(), sound), " of ", cudnn.libraries.size(),
         " are in place"});
    for (const cg::facts::library& library : cudnn.libraries) {
      if (!sound(library)) row(mark::none, "", {describe(library)});
    }
  }

  void background() {
    const char* heading = "other copies";
    for (const cg::facts::copy& copy : known_.copies) {
      if (copy.in_use) continue;
      row(mark::none, std::exchange(heading, ""),
          {copy.what == "cudnn" ? "cuDNN" : copy.what, copy.release.empty() ? "" : " ", copy.release, " (",
           copy.source, "), ", copy.path});
    }
    heading = "variables";
    for (const cg::facts::variable& v : known_.variables)
      row(mark::none, std::exchange(heading, ""), {v.name, "=", v.value});
    for (const std::string& note : result_.notes) row(mark::none, "note", {note});
  }

  void verdict() {
    if (result_.findings.empty()) append(out_, {"\n", painted("1;32", "All is well."), "\n"});
    if (result_.findings.size() > 1)
      append(out_, {"\n", result_.findings.size(), " faults, in the order to fix them:\n"});
    for (const cg::finding& f : result_.findings) {
      append(out_, {"\n", painted("1", printable(f.message)), " [", to_string(f.cause), "]"});
      for (const std::string& line : f.evidence)
        append_line(out_, &line == f.evidence.data() ? "evidence" : "", {line});
      append_line(out_, "to fix", {f.remedy});
      out_ += '\n';
    }
  }

  const check_up& result_;
  const cg::facts& known_;
  bool colour_;
  std::string out_;
};

}  // namespace

std::string to_checklist(const check_up& result, bool colour) { return checklist(result, colour).text(); }

std::string to_json(const check_up& result) {
  cg::detail::json_writer json;
  json.begin_object().boolean("ok", result.findings.empty());
  if (!result.findings.empty()) write_members(json, result.findings.front());
  write_json(json, result.report.attempts);
  json.begin_array("findings");
  for (const cg::finding& f : result.findings) {
    write_members(json.begin_object(), f);
    json.end_object();
  }
  json.end_array().boolean("proved", !result.proof.empty());
  write_json(json, "notes", result.notes);
  write_json(json, "facts", result.report.facts);
  return json.end_object().str() + '\n';
}

}  // namespace doctor
