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
  if (const std::string number = cuda_text(known.runtime.version); !known.runtime.path.empty())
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

void note_environment(check_up& result, const subject& whose) {
  const cg::facts& known = result.report.facts;
  const std::string& prefix = whose.examined.prefix;
  const std::string* active = variable_value(known, "VIRTUAL_ENV");
  if (active == nullptr) active = variable_value(known, "CONDA_PREFIX");
  if (active != nullptr && !active->empty() &&
      (prefix.empty() || (whose.user == nullptr && os::real_path(*active) != os::real_path(prefix))))
    add_line(result.notes, {"the Python environment ", *active,
                            " is active; add --env to check the libraries that it would load"});
  if (prefix.empty() || whose.user != nullptr) return;
  add_line(result.notes, {"no framework that uses cuDNN or cuBLAS was found in ", prefix,
                          "; one that is built for the CPU alone uses neither"});
  const auto own_cudnn = [](const cg::facts::copy& copy) {
    return copy.what == "cudnn" && copy.source == "environment";
  };
  if (!known.cudnn.path.empty() && !starts_with(known.cudnn.path, prefix) && !any(known.copies, own_cudnn))
    add_line(result.notes,
             {prefix, " has no cuDNN of its own, so the system's was checked; is that the right folder?"});
}

void add_notes(check_up& result, const subject& whose) {
  const cg::facts& known = result.report.facts;
  note_differing_versions(result);
  if (is_jit_only(known))
    add_line(result.notes, {"this cuDNN is set up to compile all its engines at run time"});
  note_environment(result, whose);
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

fault crash_finding(const std::string& stage, std::string_view account) {
  fault crash;
  crash.message = concat({"the check of the ", stage, " ", take_until(account, "\n")});
  crash.remedy = stage == "driver"
                     ? "look for NVRM or Xid in the kernel's log, and reboot or reinstall the driver"
                     : "reinstall cuDNN; programs that use this one are likely to fail the same way";
  if (const limit_reached limit = allocation_limit(os::read_limits());
      limit && contains(account, "bad_alloc")) {
    crash.cause = cg::cause::host_limit;
    crash.message = concat({"the check of the ", stage, " ran out of CPU memory: ", limit.name});
    crash.remedy = limit.remedy;
  }
  while (!account.empty()) add_line(crash.evidence, {"its output: ", take_until(account, "\n")});
  return crash;
}

void conclude(check_up& result, const subject& whose, std::map<std::string, std::string> crashes) {
  cg::report& r = result.report;
  const bool part_at_fault = crashes.count("parts") > 0 && explain_abort(r.facts, crashes["parts"]);
  const bool failed = !r.message.empty() || r.facts.driver.start_error != 0;
  if (r.message.empty()) r.message = "CUDA does not start";
  const bool explained = !judge(r, result.symptom).blocking.empty();
  // A fault that would not stop a program cannot be why cuDNN aborted.
  if ((part_at_fault && explained) || crashes.count("libraries") > 0) crashes.erase("parts");
  diagnose(r, result.symptom);
  if (failed || explained) result.findings.push_back({r, {}});
  for (const auto& [stage, account] : crashes) result.findings.push_back(crash_finding(stage, account));
  if (!r.facts.driver.examined && crashes.count("driver") == 0)
    result.findings.push_back(crash_finding("driver", "got no answer"));
  for (const cg::finding& f : r.other_findings) result.findings.push_back({f, {}});
  for (cg::finding& f : result.findings) {
    if (f.cause == cg::cause::cudnn_version_mismatch)
      add_line(f.evidence, {"expected by ", result.built_against_source});
  }
  if (whose.user != nullptr) judge_needs(result, whose);
  add_commands(result, whose);
}

}  // namespace

check_up examine(const subject& whose, const options& asked, void (*announce)(const char* stage)) {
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
  expect_cudnn(result, whose, asked);
  if (enter("libraries")) {
    loaded =
        whose.user != nullptr ? load_needs(result, *whose.user) : load_any_cudnn(known, asked.environment);
    // cuDNN goes first: a part that we had loaded might hide why it cannot.
    if (loaded.cudnn != nullptr && enter("parts")) let_cudnn_load_parts(loaded.cudnn);
    announce("libraries");
    if (loaded.cudnn != nullptr) examine_parts(known.cudnn, loaded.cudnn);
    if (whose.user == nullptr) loaded.runtime = load_any_runtime(known, asked.environment);
  }
  const bool parts_load = asked.fatal_stages.count("parts") == 0 || is_jit_only(known);
  if (enter("other copies")) gather_all_copies(known, asked);
  const bool ready = loaded.cudnn != nullptr && parts_load && cg::detail::device_in_use(known) != nullptr &&
                     cg::detail::judge(result.report, result.symptom).blocking.empty();
  if (ready && enter("convolution")) prove(result, loaded, asked.device);
  announce("report");
  result.symptom.clues = cg::detail::gather_clues(known);
  conclude(result, whose, asked.fatal_stages);
  add_notes(result, whose);
  return result;
}

}  // namespace doctor
