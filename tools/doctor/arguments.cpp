// The command line. getopt_long reads it, so that the doctor builds with a compiler alone.
#include <getopt.h>

#include <array>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include <convguard/detail/base/text.hpp>
#include <convguard/detail/os/system.hpp>

#include "doctor.hpp"

namespace doctor {
namespace {

using namespace cg::detail;
namespace fs = std::filesystem;

constexpr const char* help_text =
    R"(Checks whether cuDNN can work on this machine, and says why not. It changes nothing.

convguard-doctor [OPTIONS]

OPTIONS:
  -h, --help               Print this help message and exit
  --version                Display program version information and exit
  --json                   Print one line of JSON
  --env [PATH]             Check a Python or conda environment: its folder, its python,
                           or the active one. The default is the one that pip installed
                           the doctor in
  --no-env                 Check no environment, but what the library path offers
  --built-against VERSION  The cuDNN that your program was built with, such as 8.9, or 'any'
  --device NUMBER          The GPU to check and to run the convolution on (default 0)
  --timeout SECONDS        Seconds to wait before giving up on a hung check (default 120)

Exit status: 0 healthy, 1 a fault was found, 2 bad usage.
)";

constexpr std::array<option, 11> known_options{{
    {"help", no_argument, nullptr, 0},
    {"version", no_argument, nullptr, 0},
    {"json", no_argument, nullptr, 0},
    {"env", optional_argument, nullptr, 0},
    {"no-env", no_argument, nullptr, 0},
    {"built-against", required_argument, nullptr, 0},
    {"device", required_argument, nullptr, 0},
    {"timeout", required_argument, nullptr, 0},
    {"as-child", required_argument, nullptr, 0},     // these two are how the doctor starts its children
    {"fatal-stage", required_argument, nullptr, 0},  // STAGE ACCOUNT
    {},
}};

struct given_option {
  std::string name;  ///< With its dashes.
  std::string value;
  std::string second_value;
  std::string complaint;  ///< Why it cannot be used. Raised later, so that --help always works.
};

usage_error bad_option(std::string_view name, std::string_view why) {
  return usage_error{concat({name, ": ", why})};
}

given_option unexpected_argument(std::string_view word) {
  return {{}, {}, {}, "convguard-doctor: The following argument was not expected: " + printable(word)};
}

std::vector<given_option> split_options(std::vector<std::string>& arguments) {
  std::string program = "convguard-doctor";
  std::vector<char*> words{program.data()};
  for (std::string& argument : arguments) words.push_back(argument.data());
  const int count = static_cast<int>(words.size());
  words.push_back(nullptr);
  const auto next_word = [&words] { return words[static_cast<std::size_t>(optind)]; };

  std::vector<given_option> options;
  while (optind < count) {
    const std::string word = next_word();
    int index = 0;
    // "-" keeps the order of the words, and ":" leaves the messages to us.
    const int found = getopt_long(count, words.data(), "-:h", known_options.data(), &index);
    if (found == -1) break;
    given_option given{word.substr(0, word.find('=')), optarg != nullptr ? optarg : "", {}, {}};
    if (found == 'h') {
      given.name = "--help";
    } else if (found == ':') {
      given.complaint = concat({given.name, ": a value is missing"});
    } else if (found != 0 || given.name.substr(2) != known_options[static_cast<std::size_t>(index)].name) {
      given = unexpected_argument(word);  // abbreviations too, since a new option would break them
    } else if (optind < count && word == "--env" && *next_word() != '-') {
      given.value = next_word();  // getopt_long takes an optional value only after "="
      ++optind;
    } else if (optind < count && given.name == "--fatal-stage") {
      given.second_value = next_word();
      ++optind;
    }
    options.push_back(given);
  }
  if (optind < count) options.push_back(unexpected_argument(next_word()));
  return options;
}

int number_within(const given_option& given, int least, int most) {
  const int number = parse_number<int>(given.value).value_or(least - 1);
  if (number >= least && number <= most) return number;
  throw bad_option(given.name,
                   concat({"Value ", printable(given.value), " not in range [", least, " - ", most, "]"}));
}

int expected_version(const given_option& given) {
  const int version = parse_cudnn_version(given.value);
  if (version != 0 || given.value == "any") return version;
  throw bad_option(given.name, "'" + printable(given.value) + "' is neither a version such as 9.1 nor 'any'");
}

/// Such as python, python3.13t or python.exe, and not python_demo.py.
bool is_named_as_python(const fs::path& file) {
  const std::string extension = lowercase(file.extension().u8string());
  return starts_with(lowercase(file.filename().u8string()), "python") &&
         (extension.empty() || extension == ".exe" || extension.find_first_of("0123456789") == 1);
}

/// A project's folder stands for the virtual environment in it.
fs::path environment_in(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(folder / "conda-meta", error) || fs::exists(folder / "pyvenv.cfg", error)) return folder;
  for (const char* usual : {".venv", "venv"}) {
    if (fs::exists(folder / usual / "pyvenv.cfg", error)) return folder / usual;
  }
  return folder;
}

/// `given` is a folder or its python, or is empty for the active environment.
void choose_environment(options& asked, const std::string& given) {
  fs::path path = fs::u8path(given);
  for (const char* active : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (path.empty()) path = concat({os::environment(active)});
  }
  if (path.empty())
    throw bad_option("--env", "no environment is active; give the folder of the one to check");
  std::error_code error;
  const fs::path whole = fs::absolute(path, error);  // fails in a folder that has been deleted
  if (error || !fs::exists(path, error))
    throw bad_option(
        "--env", printable(path.u8string()) + " does not exist; give a folder, or the full path of a python");
  if (!fs::is_directory(path, error) && !is_named_as_python(path))
    throw bad_option("--env", printable(path.u8string()) + " is neither a folder nor a python");
  // A virtual environment's python is a link to the system's, so links are not followed.
  path = whole.lexically_normal();
  if (fs::is_directory(path, error)) {
    path = environment_in(path);
  } else {
    asked.python = path.u8string();
  }
  if (!asked.python.empty() || !path.has_filename()) path = path.parent_path();
  asked.environment =
      (path.filename() == "bin" || path.filename() == "Scripts" ? path.parent_path() : path).u8string();
}

void apply_option(const given_option& given, command_line& line) {
  options& asked = line.asked;
  if (given.name == "--json") asked.json = true;
  if (given.name == "--env") choose_environment(asked, given.value);
  if (given.name == "--built-against") asked.built_against = expected_version(given);
  if (given.name == "--device") asked.device = number_within(given, 0, 1023);
  if (given.name == "--timeout") line.seconds = static_cast<unsigned>(number_within(given, 1, 86400));
  if (given.name == "--fatal-stage") asked.fatal_stages.emplace(given.value, given.second_value);
  if (given.name == "--as-child") {
    line.as_child = true;
    asked.colour = given.value == "colour";
  }
}

}  // namespace

command_line parse_arguments(std::vector<std::string> arguments) {
  const std::vector<given_option> all = split_options(arguments);
  command_line line;
  for (const given_option& given : all) {
    if (given.name == "--help") line.reply = help_text;
    if (given.name == "--version") {
      line.reply = concat({"convguard-doctor ", CONVGUARD_VERSION_MAJOR, ".", CONVGUARD_VERSION_MINOR, ".",
                           CONVGUARD_VERSION_PATCH, "\n"});
    }
    if (!line.reply.empty()) return line;
  }
  std::set<std::string> seen;
  for (const given_option& given : all) {
    if (!given.complaint.empty()) throw usage_error{given.complaint};
    const bool repeatable = given.name == "--json" || given.name == "--fatal-stage";
    if (!seen.insert(given.name).second && !repeatable) throw bad_option(given.name, "given more than once");
    apply_option(given, line);
  }
  const std::size_t choices = seen.count("--env") + seen.count("--no-env");
  if (choices > 1) throw bad_option("--no-env", "it cannot be given with --env");
  if (const std::string own = own_environment(); choices == 0 && !own.empty())
    choose_environment(line.asked, own);
  return line;
}

}  // namespace doctor
