// convguard-exec: starts a program with the preload. See docs/exec.md.
#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include <convguard/core/config.hpp>

namespace {

constexpr const char* library = "libconvguard_preload.so";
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

std::string real_path(const std::string& path) {
  char* const resolved = realpath(path.c_str(), nullptr);
  std::string text = resolved != nullptr ? resolved : "";
  std::free(resolved);
  return text;
}

/// In a wheel, in a build folder, or in an installation.
std::string find_library() {
  const std::string program = real_path("/proc/self/exe");
  for (const char* folder : {"lib/convguard", "lib", LIBRARY_FOLDER}) {
    std::string path = real_path(program.substr(0, program.rfind('/')) + "/../" + folder + "/" + library);
    if (!path.empty()) return path;
  }
  return {};
}

/// The same file by way of `$LIB`, which only glibc's loader expands. To a child that is linked with musl,
/// and could not load the library, it is a file that does not exist, and that child starts unguarded.
std::string for_glibc_only(const std::string& path) {
  std::string detour = "/$LIB/../../../.." + path;
  dlerror();
  // Without loading it, this fails only if there is no such file, as on a system that has no /lib.
  const bool exists = dlopen(detour.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr || dlerror() == nullptr;
  return exists ? detour : path;
}

void add_to_list(const char* variable, const std::string& entry, bool in_front) {
  const char* const value = std::getenv(variable);
  const std::string before = value != nullptr ? value : "";
  if ((":" + before + ":").find(":" + entry + ":") != std::string::npos) return;
  setenv(variable,
         (before.empty() ? entry
          : in_front     ? entry + ":" + before
                         : before + ":" + entry)
             .c_str(),
         1);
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

  std::string path = find_library();
  if (path.empty())
    return fail(own_failure, std::string(library) +
                                 " is not in the lib folder beside this program's; install convguard again");
  if (path.find(':') != std::string::npos)
    return fail(own_failure, "the loader cannot preload " + path + ", as its path has a colon");
  path = for_glibc_only(path);
  // LD_PRELOAD has no way to quote a space.
  const bool has_space = path.find(' ') != std::string::npos;
  if (has_space) add_to_list("LD_LIBRARY_PATH", path.substr(0, path.rfind('/')), false);
  add_to_list("LD_PRELOAD", has_space ? library : path, true);
  add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0",
              true);  // or a program built with ASan would not start
  setenv("CONVGUARD_EXEC", "1", 1);

  execvp(argv[first], argv + first);
  return fail(errno == ENOENT ? not_found : cannot_run,
              std::string("cannot run ") + argv[first] + ": " + std::strerror(errno));
}
