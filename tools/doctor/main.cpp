// convguard-doctor: checks whether cuDNN can work here, and says why not.
//
// This process loads nothing of NVIDIA's. Each framework first runs in a child. Another child then examines
// the libraries that it had, and announces each stage; if it aborts, crashes or hangs, another child is
// started that knows of this and leaves that stage out.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include <convguard/core/report_text.hpp>
#include <convguard/detail/compat/report_file.hpp>
#include <convguard/detail/report/report_json.hpp>

#include "child.hpp"
#include "doctor.hpp"

namespace {

using namespace convguard::detail;

constexpr int exit_healthy = 0, exit_fault = 1, exit_usage = 2, exit_interrupted = 130;

// The libraries write to the same stream, so the child's own lines are set apart.
constexpr std::string_view stage_mark = "\n\036stage ";
constexpr std::string_view report_mark = "\n\036report ";
constexpr std::string_view end_mark = "\036end";

void say(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void examine_as_child(const doctor::subject& whose, const doctor::options& asked) {
  const doctor::check_up result = examine(whose, asked, [](const char* stage) {
    say(concat({stage_mark, stage, "\n"}));
  });
  say(concat({report_mark, encoded(to_verdict(result, whose, asked.colour)), end_mark}));
}

doctor::verdict verdict_of(const convguard::finding& only) {
  doctor::verdict whole;
  whole.faults.push_back({only});
  json_writer attempts, facts;
  write_json(attempts, std::vector<convguard::attempt>());
  write_json(facts, "facts", convguard::facts());
  whole.attempts_json = attempts.str();
  whole.facts_json = facts.str();
  return whole;
}

/// How a child ended, and then its last words.
std::string account_of(const os::child_result& child, std::string_view said) {
  constexpr std::size_t longest = 600;
  said = trimmed(said.substr(said.size() - std::min(said.size(), longest)));
  return concat({child.failure.empty() ? "ended early" : child.failure, "\n", said});
}

doctor::verdict supervise(const doctor::subject& whose, doctor::options asked,
                          std::vector<std::string> arguments, unsigned seconds) {
  arguments.insert(arguments.end(), {"--as-child", asked.colour ? "colour" : "plain"});
  for (;;) {
    const os::child_result child =
        os::run_isolated([&] { examine_as_child(whose, asked); }, arguments, {seconds});
    if (child.was_interrupted) throw doctor::interrupted{};
    const std::string& output = child.output;
    const std::size_t start = output.rfind(report_mark), end = output.rfind(end_mark);
    if (start != std::string::npos && end != std::string::npos && end > start)
      return doctor::decoded(std::string_view(output).substr(0, end).substr(start + report_mark.size()));
    const std::size_t last = output.rfind(stage_mark);
    std::string_view said =
        last == std::string::npos ? "" : std::string_view(output).substr(last + stage_mark.size());
    const std::string stage(take_until(said, "\n"));
    const std::string account = account_of(child, said);
    if (stage.empty() || !asked.fatal_stages.emplace(stage, account).second) {
      return verdict_of({convguard::cause::unknown,
                         concat({"the examination ", child.failure}),
                         "check that this user may start processes, or allow more time with --timeout",
                         {}});
    }
    arguments.insert(arguments.end(), {"--fatal-stage", stage, account});
  }
}

void show_progress(pieces text) { std::fprintf(stderr, "%s\n", printable(concat(text)).c_str()); }

/// One at a time, since a framework may take the whole card.
doctor::survey run_frameworks(const doctor::command_line& given) {
  const doctor::options& asked = given.asked;
  doctor::survey found = find_frameworks(doctor::read_environment(asked.environment, asked.python));
  for (doctor::framework& user : found.frameworks) {
    if (!asked.runs || user.known == nullptr || found.examined.python.empty()) continue;
    show_progress({"Waiting for ", user.title(), " to run a convolution..."});
    observe(user,
            doctor::run_framework(found.examined.python, user.known->module, asked.device, given.seconds));
  }
  return found;
}

/// The environment is that of the Python which ran, unless one was named.
doctor::survey survey_of_program(doctor::run ran, doctor::command_line& given) {
  if (!given.names_environment && doctor::is_named_as_python(ran.program) && os::exists(ran.program))
    choose_environment(given.asked, ran.program);
  doctor::survey found =
      find_frameworks(doctor::read_environment(given.asked.environment, given.asked.python), true);
  observe_program(found, std::move(ran));
  return found;
}

doctor::survey run_program(doctor::command_line& given) {
  show_progress({"Waiting for ", doctor::joined(given.command, " "), ", which is stopped after ",
                 given.seconds, " s..."});
  return survey_of_program(doctor::run_command(given.command, given.seconds), given);
}

int examine_all(doctor::command_line& given, const std::vector<std::string>& arguments) {
  const doctor::survey found = given.command.empty() ? run_frameworks(given) : run_program(given);
  const doctor::options& asked = given.asked;
  std::vector<doctor::verdict> verdicts;
  verdicts.reserve(found.frameworks.size());
  for (const doctor::framework& user : found.frameworks)
    verdicts.push_back(supervise({found, &user}, asked, arguments, given.seconds));
  if (verdicts.empty()) verdicts.push_back(supervise({found, nullptr}, asked, arguments, given.seconds));
  say(asked.json ? to_json(found, verdicts) : to_text(found, verdicts, asked.colour));
  return any(verdicts, [](const doctor::verdict& each) { return !each.faults.empty(); }) ? exit_fault
                                                                                         : exit_healthy;
}

/// The guarded program waits for this, and its user expects the guard's reports in CONVGUARD_REPORT_FILE.
void explain_record(doctor::command_line& given) {
  constexpr unsigned patience = 20;
  const std::string record(std::istreambuf_iterator<char>(std::cin), {});
  const doctor::survey found = survey_of_program(doctor::read_run(record), given);
  if (found.frameworks[0].worked()) return;
  const doctor::verdict only = supervise({found, found.frameworks.data()}, given.asked, {}, patience);
  const std::string path = concat({os::environment("CONVGUARD_REPORT_FILE")});
  if (path.empty() || !append_to_file(path.c_str(), to_explanation(found, only, wants_json(path))))
    say(to_explanation(found, only, false));
}

int refuse(const std::runtime_error& problem, const std::vector<std::string>& arguments) {
  std::fprintf(stderr, "%s\nRun with --help for more information.\n", problem.what());
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  if (std::find(arguments.begin(), dashes, "--json") != dashes)
    say(doctor::to_json(
        {},
        {verdict_of({convguard::cause::invalid_usage, problem.what(), "see convguard-doctor --help", {}})}));
  return exit_usage;
}

}  // namespace

int main(int argc, char** argv) {
  doctor::leave_guard(argv);
  const std::vector<std::string> arguments = os::arguments_of(argc, argv);
  try {
    doctor::command_line given = doctor::parse_arguments(arguments);
    if (!given.reply.empty()) {
      say(given.reply);
    } else if (given.as_child) {
      examine_as_child(
          {{doctor::read_environment(given.asked.environment, given.asked.python), {}, {}}, nullptr},
          given.asked);
    } else if (given.explains_record) {
      explain_record(given);
    } else {
      given.asked.colour =
          !given.asked.json && os::is_colour_terminal() && concat({os::environment("NO_COLOR")}).empty();
      return examine_all(given, arguments);
    }
    return exit_healthy;
  } catch (const std::runtime_error& problem) {  // bad usage, or a program or a folder that cannot be had
    return refuse(problem, arguments);
  } catch (const doctor::interrupted&) {
    return exit_interrupted;
  }
}
