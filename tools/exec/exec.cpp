// convguard-exec: starts a program with the preload. See docs/exec.md.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include <convguard/core/config.hpp>

#include "launch.hpp"

namespace {

constexpr const char* usage =
    "usage: convguard-exec [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "\n"
    "Runs an unchanged program, and its children, with cuDNN guarded: failures are cured or explained.\n"
    "\n"
    "  --verify         check the first result of each convolution, and replace an engine that is wrong\n"
    "  --guard-queries  let a legacy program go on whose algorithm is unsupported, or whose workspace is too "
    "large\n"
    "  --quiet          leave out the closing line\n"
    "\n"
    "Example: convguard-exec -- python train.py\n"
    "CONVGUARD_LOG=FILE.jsonl records the program's convolutions. The exit status is the program's.\n";

// As `env` has them.
constexpr int bad_usage = 2, own_failure = 125, cannot_run = 126, not_found = 127;

int fail(int status, const std::string& message) {
  std::fprintf(stderr, "convguard-exec: %s\n", message.c_str());
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  int first = 1;
  for (; first < argc && argv[first][0] == '-'; ++first) {
    const std::string_view option = argv[first];
    if (option == "--") {
      ++first;
      break;
    }
    if (option == "--help" || option == "-h") return std::fputs(usage, stdout) < 0 ? own_failure : 0;
    if (option == "--version") {
      std::printf("convguard-exec %d.%d.%d\n", CONVGUARD_VERSION_MAJOR, CONVGUARD_VERSION_MINOR,
                  CONVGUARD_VERSION_PATCH);
      return 0;
    }
    const char* const variable = option == "--verify"          ? "CONVGUARD_VERIFY"
                                 : option == "--guard-queries" ? "CONVGUARD_GUARD_QUERIES"
                                 : option == "--quiet"         ? "CONVGUARD_QUIET"
                                                               : nullptr;
    if (variable == nullptr)
      return fail(bad_usage, "there is no option " + std::string(option) + "; see --help");
    setenv(variable, "1", 1);
  }
  if (first == argc) return fail(bad_usage, "give a command, as in: convguard-exec -- python train.py");

  if (const std::string obstacle = convguard::preload::put_in_front(); !obstacle.empty())
    return fail(own_failure, obstacle);
  setenv("CONVGUARD_EXEC", "1", 1);

  execvp(argv[first], argv + first);
  return fail(errno == ENOENT ? not_found : cannot_run,
              std::string("cannot run ") + argv[first] + ": " + std::strerror(errno));
}
