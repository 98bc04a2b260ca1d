// convguard-doctor: checks whether cuDNN can work here, and says why not.
//
// This process loads nothing of NVIDIA's. A child does the examination and announces each stage; if it
// aborts, crashes or hangs, another child is started that knows of this and leaves that stage out.
#include <CLI/CLI.hpp>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "child.hpp"

#include "doctor.hpp"

namespace {

using namespace convguard::detail;

constexpr int exit_healthy = 0, exit_fault = 1, exit_usage = 2;

// The libraries write to the same stream, so the child's own lines are set apart.
constexpr std::string_view stage_mark = "\n\036stage ";
constexpr std::string_view report_mark = "\n\036report ";
constexpr std::string_view end_mark = "\036end";

void say(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void examine_as_child(const doctor::options& asked) {
  const doctor::check_up result = examine(asked, [](const char* stage) {
    say(concat({stage_mark, stage, "\n"}));
  });
  say(concat({report_mark, result.findings.empty() ? "+" : "-",
              asked.json ? to_json(result) : to_checklist(result, asked.colour), end_mark}));
}

/// How a child ended, and then its last words.
std::string account_of(const os::child_result& child, std::string_view said) {
  constexpr std::size_t longest = 600;
  said = trimmed(said.substr(said.size() - std::min(said.size(), longest)));
  return concat({child.failure.empty() ? "ended early" : child.failure, "\n", said});
}

int supervise(doctor::options asked, std::vector<std::string> arguments, unsigned seconds) {
  arguments.insert(arguments.end(), {"--as-child", asked.colour ? "colour" : "plain"});
  for (;;) {
    const os::child_result child =
        os::run_isolated([&asked] { examine_as_child(asked); }, arguments, seconds);
    const std::string& output = child.output;
    const std::size_t start = output.rfind(report_mark), end = output.rfind(end_mark);
    if (start != std::string::npos && end != std::string::npos && end > start) {
      const std::size_t verdict = start + report_mark.size();
      say(output.substr(verdict + 1, end - verdict - 1));
      return output[verdict] == '+' ? exit_healthy : exit_fault;
    }
    const std::size_t last = output.rfind(stage_mark);
    std::string_view said =
        last == std::string::npos ? "" : std::string_view(output).substr(last + stage_mark.size());
    const std::string stage(take_until(said, "\n"));
    const std::string account = account_of(child, said);
    if (stage.empty() || !asked.fatal_stages.emplace(stage, account).second) {
      doctor::check_up failed;
      failed.findings.push_back(
          {convguard::cause::unknown,
           concat({"the examination ", child.failure}),
           "check that this user may start processes, or allow more time with --timeout",
           {}});
      say(asked.json ? to_json(failed)
                     : concat({failed.findings[0].message, "; ", failed.findings[0].remedy, "\n"}));
      return exit_fault;
    }
    arguments.insert(arguments.end(), {"--fatal-stage", stage, account});
  }
}

/// The prefix of the environment that `--env` names: a folder, its python, or with no value the active one.
std::string environment_prefix(const std::string& given) {
  namespace fs = std::filesystem;
  fs::path path = fs::u8path(given);
  for (const char* active : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (path.empty()) path = concat({os::environment(active)});
  }
  if (path.empty())
    throw CLI::ValidationError("--env", "no environment is active; give the folder of the one to check");
  std::error_code error;
  if (!fs::exists(path, error))
    throw CLI::ValidationError(
        "--env", printable(path.u8string()) + " does not exist; give a folder, or the full path of a python");
  if (!fs::is_directory(path, error) && !starts_with(lowercase(path.filename().u8string()), "python"))
    throw CLI::ValidationError("--env", printable(path.u8string()) + " is neither a folder nor a python");
  // A virtual environment's python is a link to the system's, so links are not followed.
  path = fs::absolute(path).lexically_normal();
  if (!fs::is_directory(path, error) || !path.has_filename()) path = path.parent_path();
  return (path.filename() == "bin" || path.filename() == "Scripts" ? path.parent_path() : path).u8string();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments = os::arguments_of(argc, argv);
  doctor::options asked;
  std::string environment, built_against, as_child;
  std::vector<std::pair<std::string, std::string>> fatal_stages;
  unsigned seconds = 120;

  CLI::App app("Checks whether cuDNN can work on this machine, and says why not. It changes nothing.",
               "convguard-doctor");
  app.set_version_flag("--version", concat({"convguard-doctor ", CONVGUARD_VERSION_MAJOR, ".",
                                            CONVGUARD_VERSION_MINOR, ".", CONVGUARD_VERSION_PATCH}));
  app.add_flag("--json", asked.json, "Print one line of JSON");
  const CLI::Option* const env =
      app.add_option("--env", environment,
                     "Check a Python or conda environment: its folder, its python, or the active one")
          ->expected(0, 1)
          ->type_name("[PATH]");
  app.add_option("--built-against", built_against,
                 "The cuDNN that your program was built with, such as 8.9, or 'any'")
      ->type_name("VERSION");
  app.add_option("--device", asked.device, "The GPU to check and to run the convolution on")
      ->check(CLI::Range(0, 1023))
      ->capture_default_str();
  app.add_option("--timeout", seconds, "Seconds to wait before giving up on a hung check")
      ->check(CLI::Range(1U, 86400U))
      ->capture_default_str();
  app.add_option("--as-child", as_child)->group("");
  app.add_option("--fatal-stage", fatal_stages)->group("");
  app.footer("Exit status: 0 healthy, 1 a fault was found, 2 bad usage.");
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    if (env->count() > 0) asked.environment = environment_prefix(environment);
    if (app.count("--built-against") > 0) asked.built_against = doctor::parse_cudnn_version(built_against);
    if (asked.built_against == 0 && built_against != "any")
      throw CLI::ValidationError(
          "--built-against", "'" + printable(built_against) + "' is neither a version such as 9.1 nor 'any'");
  } catch (const CLI::ParseError& problem) {
    if (app.exit(problem) == 0) return exit_healthy;
    if (std::find(arguments.begin(), arguments.end(), "--json") != arguments.end()) {
      doctor::check_up refused;
      refused.findings.push_back(
          {convguard::cause::invalid_usage, problem.what(), "see convguard-doctor --help", {}});
      say(to_json(refused));
    }
    return exit_usage;
  }

  if (as_child.empty()) {
    asked.colour = os::is_colour_terminal() && concat({os::environment("NO_COLOR")}).empty();
    return supervise(asked, arguments, seconds);
  }
  asked.colour = as_child == "colour";
  asked.fatal_stages.insert(fatal_stages.begin(), fatal_stages.end());
  examine_as_child(asked);
}
