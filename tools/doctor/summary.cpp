// Joins the verdicts on all frameworks, for people and as JSON.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <convguard/core/report_text.hpp>
#include <convguard/detail/report/report_json.hpp>

#include "doctor.hpp"
#include "rows.hpp"

namespace doctor {
namespace {

using namespace cg::detail;

struct shared_fault {
  fault found;
  std::vector<std::string> frameworks;  ///< Those that it strikes.
};

bool is_of_driver_or_device(const shared_fault& f) {
  using cg::cause;
  return has(std::array{cause::no_driver, cause::stub_driver, cause::driver_too_old, cause::driver_mismatch,
                        cause::driver_not_ready, cause::no_device, cause::devices_hidden, cause::device_busy,
                        cause::device_inaccessible, cause::gpu_unsupported, cause::hardware_fault},
             f.found.cause);
}

/// A fault of the machine is in every verdict, and is told once.
std::vector<shared_fault> all_faults(const survey& found, const std::vector<verdict>& verdicts) {
  std::vector<shared_fault> all;
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    for (const fault& f : verdicts[i].faults) {
      auto same = std::find_if(all.begin(), all.end(), [&f](const shared_fault& other) {
        return other.found.message == f.message && other.found.command == f.command;
      });
      if (same == all.end()) same = all.insert(all.end(), {f, {}});
      if (i < found.frameworks.size()) same->frameworks.push_back(found.frameworks[i].described.name);
    }
  }
  // Each verdict is in order by itself, but the driver or the card may fail only a later framework.
  if (verdicts.size() > 1) std::stable_partition(all.begin(), all.end(), is_of_driver_or_device);
  return all;
}

std::vector<std::string> all_notes(const survey& found, const std::vector<verdict>& verdicts) {
  std::vector<std::string> notes;
  for (const verdict& each : verdicts) {
    for (const std::string& note : each.notes) add_once(notes, note);
  }
  if (!found.extensions.empty())
    add_line(notes, {"not checked, since they use the libraries that a framework has loaded: ",
                     joined(found.extensions, ", ")});
  return notes;
}

/// The verdict whose facts stand for all: the first with a fault.
const verdict& leading(const std::vector<verdict>& verdicts) {
  const auto faulty =
      std::find_if(verdicts.begin(), verdicts.end(), [](const verdict& v) { return !v.faults.empty(); });
  return faulty != verdicts.end() ? *faulty : verdicts.front();
}

/// Says that all is well only of what was checked.
std::string good_news(const survey& found, const std::vector<verdict>& verdicts) {
  std::vector<std::string> sound;
  for (std::size_t i = 0; i < found.frameworks.size(); ++i) {
    if (verdicts[i].faults.empty()) sound.push_back(found.frameworks[i].title());
  }
  if (!sound.empty()) return concat({"All is well with ", joined(sound, ", "), "."});
  if (!verdicts.front().faults.empty()) return {};
  if (found.examined.prefix.empty()) return "All is well with the cuDNN on the library path.";
  return "This cuDNN works, but no framework was checked.";
}

void write_fault(json_writer& json, const fault& f) {
  cg::finding whole = f;
  if (!f.command.empty()) append(whole.remedy, {": ", f.command});
  write_members(json, whole);
  if (!f.command.empty()) json.text("command", f.command);
}

void write_framework(json_writer& json, const framework& user, const verdict& its) {
  json.begin_object().text("name", user.described.name).text("version", user.described.version);
  json.boolean("ok", its.faults.empty());
  if (!its.faults.empty()) write_fault(json, its.faults.front());
  json.boolean("proved", its.proved).members(its.libraries_json).members(its.facts_json).end_object();
}

}  // namespace

std::string to_text(const survey& found, const std::vector<verdict>& verdicts, bool colour) {
  std::string out = leading(verdicts).machine_rows;
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    if (i < found.frameworks.size())
      append(out, {"\n", checklist_row(colour, verdicts[i].faults.empty() ? mark::ok : mark::failed,
                                       "framework", {found.frameworks[i].title()})});
    out += verdicts[i].library_rows;
  }
  append(out, {found.frameworks.empty() ? "" : "\n", leading(verdicts).background_rows});
  for (const std::string& note : all_notes(found, verdicts))
    out += checklist_row(colour, mark::none, "note", {note});
  if (const std::string news = good_news(found, verdicts); !news.empty())
    append(out, {"\n", painted(colour, "1;32", printable(news)), "\n"});

  const std::vector<shared_fault> faults = all_faults(found, verdicts);
  if (faults.size() > 1) append(out, {"\n", faults.size(), " faults, in the order to fix them:\n"});
  const std::string* last_command = nullptr;
  for (const auto& [f, frameworks] : faults) {
    append(out, {"\n", painted(colour, "1", printable(f.message)), " [", to_string(f.cause), "]"});
    if (verdicts.size() > 1) append_line(out, "affects", {joined(frameworks, ", ")});
    for (const std::string& line : f.evidence)
      append_line(out, &line == f.evidence.data() ? "evidence" : "", {line});
    const bool repeated = last_command != nullptr && !f.command.empty() && *last_command == f.command;
    append_line(out, "to fix", {repeated ? "the command above cures this too" : f.remedy.c_str()});
    if (!f.command.empty() && !repeated) append_line(out, "run", {f.command});
    last_command = &f.command;
    out += '\n';
  }
  return out;
}

std::string to_json(const survey& found, const std::vector<verdict>& verdicts) {
  const std::vector<shared_fault> faults = all_faults(found, verdicts);
  json_writer json;
  json.begin_object().boolean("ok", faults.empty());
  if (!faults.empty()) write_fault(json, faults.front().found);
  json.members(leading(verdicts).attempts_json).begin_array("findings");
  for (const auto& [f, frameworks] : faults) {
    write_fault(json.begin_object(), f);
    write_json(json, "frameworks", frameworks);
    json.end_object();
  }
  json.end_array().boolean("proved", leading(verdicts).proved);
  write_json(json, "notes", all_notes(found, verdicts));
  json.members(leading(verdicts).facts_json)
      .text("environment", found.examined.prefix)
      .begin_array("frameworks");
  for (std::size_t i = 0; i < found.frameworks.size(); ++i)
    write_framework(json, found.frameworks[i], verdicts[i]);
  return json.end_array().end_object().str() + '\n';
}

}  // namespace doctor
