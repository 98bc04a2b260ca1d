#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <sstream>
#include <stdexcept>

#include "experiment.hpp"
#include "verbs.hpp"

namespace kit {
namespace {

struct experiment {
  const char* name;
  outcome (*run)();
  const char* question;  // null for one that only another experiment runs
};

constexpr experiment experiments[] = {
    {"capture", capture_before_first_launch, "Can a plan that never ran be captured?"},
    {"full-card-engines", engines_on_full_card, "Does a full card make engines vanish?"},
    {"empty-card-engines", engines_on_empty_card, nullptr},
    {"create", starting_with_little_memory,
     "What does a start need, and cudnnCreate return when memory is short?"},
    {"partial-write", refusal_on_full_card, "Can a refusal follow a partial write?"},
    {"partial-write-new-plan", refusal_of_plan_built_on_full_card,
     "Can it, if the plan was built on a full card?"},
    {"relu-nan", relu_keeps_nan, "Does ReLU keep NaN, fused and unfused?"},
    {"winograd", transform_errors, "Are Winograd engines, 5x5 too, and FFT engines within our tolerance?"},
    {"legacy-workspace", legacy_workspaces,
     "Which legacy algorithms need a workspace, and refuse a short one?"},
    {"new-thread", pointer_on_new_thread, "Does a thread's first CUDA call get a pointer's device address?"}};

}  // namespace

nlohmann::json ask_new_process(const std::string& arguments, const std::string& key) {
  setenv("CONVGUARD_KIT_PROGRAM", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);
  const std::string command = "exec \"$CONVGUARD_KIT_PROGRAM\" " + arguments;
  // NOLINTNEXTLINE(bugprone-command-processor): the arguments are the kit's own words
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "r"), pclose);
  if (!output) throw std::runtime_error("no second process could be started");
  std::stringstream text;
  for (int c = 0; (c = std::fgetc(output.get())) != EOF;) text.put(static_cast<char>(c));
  // A library may print lines of its own, or begin ours.
  for (std::string line; std::getline(text, line);) {
    for (std::size_t at = line.find('{'); at != std::string::npos; at = line.find('{', at + 1)) {
      nlohmann::json row = nlohmann::json::parse(line.substr(at), nullptr, false);
      if (row.contains(key)) return row;
    }
  }
  return nullptr;
}

int list_experiments() {
  for (const experiment& e : experiments) {
    json row;
    if (e.question != nullptr) print(row.begin_object().text("name", e.name).text("question", e.question));
  }
  return 0;
}

int run_experiment(const std::string& name) {
  for (const experiment& e : experiments) {
    if (name != e.name) continue;
    outcome found = e.run();
    if (found.left_out > 0)
      found.answer += concat({" Cases left out, which fail for another reason: ", found.left_out, "."});
    json row;
    row.begin_object().text("answer", found.answer);
    found.as_assumed ? row.boolean("as_assumed", *found.as_assumed) : row.null("as_assumed");
    row.begin_array("observations");
    for (const std::string& line : found.observations) row.text({}, line);
    print(row.end_array());
    return 0;
  }
  throw std::runtime_error("there is no experiment '" + name + "'");
}

}  // namespace kit
