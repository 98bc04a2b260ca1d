// Starting programs under the launcher, and calling libraries that are loaded by name.
#pragma once

#include <dlfcn.h>
#include <sys/wait.h>

#include <catch2/matchers/catch_matchers_string.hpp>

#include <cstdio>
#include <filesystem>

#include "support.hpp"

namespace sim_test {

using Catch::Matchers::ContainsSubstring;

struct ending {
  int status;
  std::string output;
};

inline ending launch(const std::string& arguments, const std::string& preload = "") {
  const auto command = "LD_PRELOAD=" + preload + " '" SIM_LAUNCHER "' " + arguments + " 2>&1";
  FILE* const pipe = popen(command.c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  const int status = pclose(pipe);
  return {WEXITSTATUS(status), output};
}

/// Runs one of the hidden cases below in a process of its own.
inline ending launch_case(const std::string& options, const std::string& name) {
  return launch(options + " -- '" + std::filesystem::read_symlink("/proc/self/exe").string() + "' '" + name +
                "'");
}

template <class... Arguments>
int call_in(const char* library, const char* name, Arguments... arguments) {
  void* const loaded = dlopen(library, RTLD_NOW);
  REQUIRE(loaded != nullptr);
  void* const function = dlsym(loaded, name);
  REQUIRE(function != nullptr);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
int driver(const char* name, Arguments... arguments) {
  return call_in("libcuda.so.1", name, arguments...);
}

}  // namespace sim_test
