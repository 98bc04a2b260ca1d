// What the tests under convguard-exec share. They call cuDNN, and nothing of the library.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "sim/tests/backend.hpp"

namespace sim_test {

using Catch::Matchers::ContainsSubstring;

/// What is written to standard error during `work`.
template <class Work>
std::string said_during(Work work) {
  struct redirection {
    int file = memfd_create("stderr", 0), before = dup(STDERR_FILENO);
    ~redirection() {
      dup2(before, STDERR_FILENO);
      close(before);
      close(file);
    }
  } const errors;
  dup2(errors.file, STDERR_FILENO);
  work();
  std::string text(static_cast<std::size_t>(lseek(errors.file, 0, SEEK_END)), '\0');
  REQUIRE(pread(errors.file, text.data(), text.size(), 0) == static_cast<ssize_t>(text.size()));
  return text;
}

inline std::ptrdiff_t lines_in(const std::string& text) { return std::count(text.begin(), text.end(), '\n'); }

}  // namespace sim_test
