// Has the real loader find and load what a framework needs. None of the framework's own code runs.
#include <string>
#include <vector>

#include <convguard/detail/diagnosis/judge_device.hpp>
#include <convguard/detail/diagnosis/judge_libraries.hpp>
#include <convguard/detail/diagnosis/library_search.hpp>

#include "doctor.hpp"

namespace doctor {
namespace {

using namespace cg::detail;

/// `asking` stands in for the binary that has the need.
cg::facts::library locate(const needed_library& need, void* asking) {
  cg::facts::library file;
  file.name = need.names.front();
  for (const std::string& name : need.names) {
    void* const loaded = os::loaded_library(name);
    file.path = loaded != nullptr ? os::library_path(loaded) : os::find_library(name, asking);
    if (file.path.empty()) continue;
    file.name = name;
    inspect(file, false);
    break;
  }
  return file;
}

bool is_met(const cg::facts::library& file) {
  // What the driver is to blame for is told of the driver.
  return file.state == cg::facts::library_state::ok || file.lacking == linux_driver;
}

/// Where the environment has a file that the loader did not find.
void add_unreached(std::vector<std::string>& evidence, const environment& examined, const std::string& name) {
  for (const package& each : examined.packages) {
    for (const package::file& file : each.libraries) {
      if (os::name_of(file.path) != name) continue;
      add_line(evidence,
               {each.name,
                os::exists(file.path) ? " has it where the loader does not look: " : " has lost its file ",
                file.path});
    }
  }
}

void judge_other_needs(findings& out, const check_up& result, const subject& whose) {
  std::vector<std::string> names, evidence;
  bool all_missing = true;
  for (std::size_t i = 0; i < result.needs.size(); ++i) {
    const cg::facts::library& file = result.needs[i];
    if (is_met(file) || whose.user->needs[i].library == cudnn_library) continue;
    if (file.state == cg::facts::library_state::blocked)
      return judge_refused_library(out, file.name, file.error, result.symptom.clues.limits);
    names.push_back(file.name);
    all_missing = all_missing && file.path.empty();
    file.path.empty()
        ? add_unreached(evidence, whose.examined, file.name)
        : add_line(evidence, {starts_with(file.error, file.path) ? "" : file.path + ": ", file.error});
  }
  if (names.empty()) return;
  out.add(cg::cause::dependency_missing,
          {whose.user->title(), " needs ", joined(names, ", "), ", which the loader ",
           all_missing ? "does not find" : "cannot load"},
          {"install ", names.size() > 1 ? "them" : "it", ", or put the folder on the library path"}) =
      evidence;
}

/// Two packages, such as a framework's builds for the CPU and the GPU, may install the same files.
void judge_own_files(findings& out, const subject& whose) {
  const package& own = whose.user->described;
  const std::vector<const package*> twins = whose.examined.twins_of(own);
  if (!twins.empty() && !own.is_intact()) {
    out.add(cg::cause::dependency_missing,
            {twins[0]->name, " has overwritten files of ", whose.user->title()},
            {"uninstall ", twins[0]->name, ", and then reinstall ", own.name});
  } else if (!whose.user->damaged.empty()) {
    out.add(cg::cause::dependency_missing, {"files of ", whose.user->title(), " are lost or cut short"},
            {"reinstall ", own.name}) = whose.user->damaged;
  }
}

/// With cuDNN, its own rule speaks for the card.
void judge_card(findings& out, const cg::facts& known, const framework& user) {
  const cg::facts::device* const device = device_in_use(known);
  const int floor = lowest_compute_capability(0, user.cuda_version);
  if (device == nullptr || device->compute_capability == 0 || device->compute_capability >= floor ||
      (known.cudnn.version > 0 &&
       device->compute_capability < lowest_compute_capability(known.cudnn.version, known.cudnn.cuda_version)))
    return;
  out.add(cg::cause::gpu_unsupported,
          {device->name, " has compute capability ", device->compute_capability / 10, ".",
           device->compute_capability % 10, ", and ", user.title(), " is built for CUDA ",
           user.cuda_version / 1000, ", which needs ", floor / 10, ".", floor % 10, " or later"},
          {"use a build for an older CUDA, or switch to a newer GPU"});
}

/// The library's own rules speak of "the program".
void name_the_framework(fault& f, const check_up& result, const subject& whose) {
  const cg::facts::cudnn_info& cudnn = result.report.facts.cudnn;
  const std::string title = whose.user->title();
  if (f.cause == cg::cause::cudnn_not_found) {
    const std::string& name = whose.user->need_of(cudnn_library)->names.front();
    f.message = concat({title, " needs ", name, ", which the loader does not find"});
    add_unreached(f.evidence, whose.examined, name);
  } else if (f.cause == cg::cause::cudnn_version_mismatch &&
             cudnn.header_version == whose.user->least_cudnn) {
    f.message = concat({title, " needs cuDNN ", cudnn_text(cudnn.header_version), " or a later ",
                        cudnn_major(cudnn.header_version), ".x, but cuDNN ", cudnn_text(cudnn.version),
                        " is loaded"});
  }
}

}  // namespace

libraries load_needs(check_up& result, const framework& user) {
  cg::facts& known = result.report.facts;
  for (const std::string& path : user.preloaded) {
    if (!os::is_truncated(path)) os::load_library(path);
  }
  std::vector<std::string> linked;
  run_paths handed_down;
  for (const needed_library& need : user.needs) {
    void* const asking = load_empty_library(need.paths, {});
    const cg::facts::library& file = result.needs.emplace_back(locate(need, asking));
    if (need.library == cudnn_library && file.path.empty()) known.cudnn.searched = os::search_folders(asking);
    if (!need.linked || file.state != cg::facts::library_state::ok) continue;
    if (linked.empty()) handed_down.rpath = need.paths.rpath;
    linked.push_back(file.path);
  }
  // Libraries that are linked together may serve each other. One that is opened inherits only Python's run
  // path.
  load_empty_library(handed_down, linked);

  libraries loaded;
  known.runtime.version = user.cuda_version;
  for (std::size_t i = 0; i < user.needs.size(); ++i) {
    const needed_library& need = user.needs[i];
    cg::facts::library& file = result.needs[i];
    if (file.state == cg::facts::library_state::ok)
      load_empty_library({need.linked ? need.paths.rpath : user.python_rpath, {}}, {file.path});
    void* const handle = file.path.empty() ? nullptr : inspect(file, true);
    if (!file.path.empty()) file.release = release_of(file.path);
    if (need.library == cudnn_library) {
      loaded.cudnn = handle;
      known.cudnn.examined = true;
      known.cudnn.path = file.path;
      if (handle == nullptr && !file.path.empty()) known.cudnn.libraries.push_back(file);
    } else if (need.library == runtime_library && handle != nullptr) {
      loaded.runtime = handle;
      known.runtime.path = file.path;
      if (auto* const ask = os::symbol<int(int*)>(handle, "cudaRuntimeGetVersion")) {
        int version = 0;
        if (ask(&version) == 0) known.runtime.version = version;
      }
    }
  }
  return loaded;
}

void judge_needs(check_up& result, const subject& whose) {
  for (fault& f : result.findings) name_the_framework(f, result, whose);
  findings out;
  judge_card(out, result.report.facts, *whose.user);
  judge_own_files(out, whose);
  judge_other_needs(out, result, whose);
  for (const cg::finding& f : out.blocking) result.findings.push_back({f, {}});
}

}  // namespace doctor
