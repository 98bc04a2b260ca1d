// Puts the preload into the environment of the programs that this one starts, or takes it out.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#if defined(_WIN32)

namespace convguard::preload {
inline std::string put_in_front() { return "there is no preload for Windows"; }
}  // namespace convguard::preload

#else

#include <dlfcn.h>

#include <convguard/detail/base/lines.hpp>

namespace convguard::preload {

inline constexpr const char* library_file = "libconvguard_preload.so";

inline std::string real_path(const std::string& path) {
  char* const resolved = realpath(path.c_str(), nullptr);
  std::string text = resolved != nullptr ? resolved : "";
  std::free(resolved);
  return text;
}

/// In a wheel, in a build folder, or in an installation.
inline std::string find_library() {
  const std::string program = real_path("/proc/self/exe");
  for (const char* folder : {"lib/convguard", "lib", LIBRARY_FOLDER}) {
    std::string path =
        real_path(program.substr(0, program.rfind('/')) + "/../" + folder + "/" + library_file);
    if (!path.empty()) return path;
  }
  return {};
}

/// The same file by way of `$LIB`, which only glibc's loader expands. To a child that is linked with musl,
/// and could not load the library, it is a file that does not exist, and that child starts unguarded.
inline std::string for_glibc_only(const std::string& path) {
  std::string detour = "/$LIB/../../../.." + path;
  dlerror();
  // Without loading it, this fails only if there is no such file, as on a system that has no /lib.
  const bool exists = dlopen(detour.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr || dlerror() == nullptr;
  return exists ? detour : path;
}

inline void add_to_list(const char* variable, const std::string& entry, bool in_front) {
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

/// Returns why it cannot, or nothing.
inline std::string put_in_front() {
  std::string path = find_library();
  if (path.empty())
    return std::string(library_file) +
           " is not in the lib folder beside this program's; install convguard again";
  if (path.find(':') != std::string::npos)
    return "the loader cannot preload " + path + ", as its path has a colon";
  path = for_glibc_only(path);
  // LD_PRELOAD has no way to quote a space.
  const bool has_space = path.find(' ') != std::string::npos;
  if (has_space) add_to_list("LD_LIBRARY_PATH", path.substr(0, path.rfind('/')), false);
  add_to_list("LD_PRELOAD", has_space ? library_file : path, true);
  add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0",
              true);  // or a program built with ASan would not start
  return {};
}

/// Returns whether it was there.
inline bool take_away() {
  const std::string before = detail::concat({std::getenv("LD_PRELOAD")});
  if (!detail::contains(before, library_file)) return false;
  unsetenv("LD_PRELOAD");
  unsetenv("CONVGUARD_EXEC");
  for (std::string_view rest = before; !rest.empty();) {
    const std::string entry(detail::take_until(rest, ": "));
    if (!entry.empty() && !detail::contains(entry, library_file)) add_to_list("LD_PRELOAD", entry, false);
  }
  return true;
}

}  // namespace convguard::preload

#endif
