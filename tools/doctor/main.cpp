// convguard-doctor: checks whether cuDNN can work here, and says why not.
//
// This process loads nothing of NVIDIA's. A child does the examination and announces each stage; if it
// aborts, crashes or hangs, another child is started that knows of this and leaves that stage out.
#include <algorithm>
#include <cstdio>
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

int refuse(const doctor::usage_error& problem, const std::vector<std::string>& arguments) {
  std::fprintf(stderr, "%s\nRun with --help for more information.\n", problem.what());
  if (std::find(arguments.begin(), arguments.end(), "--json") != arguments.end()) {
    doctor::check_up refused;
    refused.findings.push_back(
        {convguard::cause::invalid_usage, problem.what(), "see convguard-doctor --help", {}});
    say(to_json(refused));
  }
  return exit_usage;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments = os::arguments_of(argc, argv);
  doctor::command_line given;
  try {
    given = doctor::parse_arguments(arguments);
  } catch (const doctor::usage_error& problem) {
    return refuse(problem, arguments);
  }

  if (!given.reply.empty()) {
    say(given.reply);
  } else if (given.as_child) {
    examine_as_child(given.asked);
  } else {
    given.asked.colour = os::is_colour_terminal() && concat({os::environment("NO_COLOR")}).empty();
    return supervise(given.asked, arguments, given.seconds);
  }
  return exit_healthy;
}
