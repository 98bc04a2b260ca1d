// The stages of a check-up, and what is concluded from them.
#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include <convguard/detail/diagnosis/diagnose.hpp>
#include <convguard/detail/diagnosis/gather_clues.hpp>
#include <convguard/detail/diagnosis/gather_gpu.hpp>
#include <convguard/detail/diagnosis/gather_machine.hpp>
#include "child.hpp"

#include "doctor.hpp"

namespace doctor {
namespace {

using namespace cg::detail;

void gather_all_copies(cg::facts& known, const options& asked) {
  add_copy(known, "cudnn", known.cudnn.path, "system");
  add_copy(known, "runtime", known.runtime.path, "system");
  if (!asked.environment.empty()) {
    add_copies_in(known, library_folders(asked.environment), "environment");
    add_copy(known, "nvcc", concat({asked.environment, "/bin/nvcc", os::program_suffix}), "environment");
  }
  gather_in_time(known, gather_copies, "other copies of CUDA and cuDNN");
  for (cg::facts::copy& copy : known.copies) {
    if (copy.what != "nvcc") continue;
    const std::string said = os::run_program({copy.path, "--version"}, 5).output;
    constexpr std::string_view before = "release ";
    if (contains(said, before))
      copy.release = leading_version(std::string_view(said).substr(said.find(before) + before.size()));
  }
}

/// People see three CUDA versions on one machine and take that for the fault.
void note_differing_versions(check_up& result) {
  const cg::facts& known = result.report.facts;
  std::set<std::string> numbers;
  std::string note = "it is normal for these CUDA versions to differ";
  const auto mention = [&](const std::string& number, pieces text) {
    append(note, {numbers.empty() ? ": " : "; ", concat(text)});
    numbers.insert(number);
  };
  if (const std::string number = cuda_text(known.runtime.version); known.runtime.version > 0)
    mention(number, {"programs here use runtime ", number});
  if (const std::string number = cuda_text(known.driver.cuda_version); known.driver.cuda_version > 0)
    mention(number, {"nvidia-smi's ", number, " is the newest that the driver offers"});
  const auto nvcc = std::find_if(known.copies.begin(), known.copies.end(), [](const cg::facts::copy& copy) {
    return copy.what == "nvcc" && !copy.release.empty();
  });
  if (nvcc != known.copies.end())
    mention(nvcc->release, {"nvcc's ", nvcc->release, " matters only for compiling"});
  const bool too_old = std::any_of(result.findings.begin(), result.findings.end(),
                                   [](const cg::finding& f) { return f.cause == cg::cause::driver_too_old; });
  if (numbers.size() > 1 && !too_old) result.notes.push_back(note);
}

void add_notes(check_up& result, const options& asked) {
  const cg::facts& known = result.report.facts;
  note_differing_versions(result);
  if (is_jit_only(known))
    add_line(result.notes, {"this cuDNN is set up to compile all its engines at run time"});
  const bool active =
      variable_value(known, "CONDA_PREFIX") != nullptr || variable_value(known, "VIRTUAL_ENV") != nullptr;
  if (active && asked.environment.empty())
    add_line(result.notes,
             {"a Python environment is active; add --env to check the libraries that it would load"});
  const auto own_cudnn = [](const cg::facts::copy& copy) {
    return copy.what == "cudnn" && copy.source == "environment";
  };
  if (!asked.environment.empty() && !known.cudnn.path.empty() &&
      !starts_with(known.cudnn.path, asked.environment) &&
      std::none_of(known.copies.begin(), known.copies.end(), own_cudnn))
    add_line(result.notes,
             {asked.environment,
              " has no cuDNN of its own, so the system's was checked; is that the right folder?"});
  const cg::facts::device* const device = device_in_use(known);
  if (device != nullptr && !result.proof.empty() && device->memory_known &&
      device->free_bytes < device->total_bytes / 4)
    add_line(result.notes, {"only ", format_bytes(device->free_bytes),
                            " of the device's memory is free, so larger convolutions may not fit"});
  if (!result.proof.empty() && has_kernel_cache(known))
    add_line(result.notes,
             {"the kernel cache was not checked; if a program fails, ", kernel_cache_advice(known)});
  for (const std::string& gap : known.gaps) add_line(result.notes, {"not known: ", gap});
}

cg::finding crash_finding(const std::string& stage, std::string_view account) {
  cg::finding crash;
  crash.message = concat({"the check of the ", stage, " ", take_until(account, "\n")});
  crash.remedy = stage == "driver"
                     ? "look for NVRM or Xid in the kernel's log, and reboot or reinstall the driver"
                     : "reinstall cuDNN; programs that use this one are likely to fail the same way";
  while (!account.empty()) add_line(crash.evidence, {"its output: ", take_until(account, "\n")});
  return crash;
}

void conclude(check_up& result, const options& asked) {
  cg::report& r = result.report;
  const bool failed = !r.message.empty() || r.facts.driver.start_error != 0;
  if (r.message.empty()) r.message = "CUDA does not start";
  const bool explained = !judge(r, result.symptom).blocking.empty();
  diagnose(r, result.symptom);
  if (failed || explained) result.findings.push_back(r);
  for (const auto& [stage, account] : asked.fatal_stages)
    result.findings.push_back(crash_finding(stage, account));
  if (!r.facts.driver.examined && asked.fatal_stages.count("driver") == 0)
    result.findings.push_back(crash_finding("driver", "got no answer"));
  result.findings.insert(result.findings.end(), r.other_findings.begin(), r.other_findings.end());
  for (cg::finding& f : result.findings) {
    if (f.cause == cg::cause::cudnn_version_mismatch)
      add_line(f.evidence, {"expected by ", result.built_against_source});
  }
}

}  // namespace

check_up examine(const options& asked, void (*announce)(const char* stage)) {
  const auto enter = [&](const char* stage) {
    announce(stage);
    return asked.fatal_stages.count(stage) == 0;
  };
  check_up result;
  cg::facts& known = result.report.facts;
  result.symptom.check_up = true;
  result.symptom.device = known.device_in_use = asked.device;
  cg::detail::gather_machine(known);
  known.host.forked = false;                                   // the parent never starts CUDA
  cg::detail::os::set_environment("CUDA_CACHE_DISABLE", "1");  // or the driver would write to ~/.nv

  libraries loaded;
  if (enter("driver")) {
    // Only --timeout limits this: without persistence mode, a large machine's GPUs take long to wake.
    cg::detail::gather_driver(known);
    cg::detail::gather_memory(known);
  }
  if (enter("library path")) locate_cudnn(result, asked);
  if (asked.fatal_stages.count("library path") == 0 && enter("libraries"))
    loaded = examine_libraries(known, asked);
  if (enter("other copies")) gather_all_copies(known, asked);
  const bool ready = loaded.cudnn != nullptr && cg::detail::device_in_use(known) != nullptr &&
                     cg::detail::judge(result.report, result.symptom).blocking.empty();
  if (ready && enter("convolution")) prove(result, loaded, asked.device);
  announce("report");
  result.symptom.clues = cg::detail::gather_clues(known);
  conclude(result, asked);
  add_notes(result, asked);
  return result;
}

}  // namespace doctor
