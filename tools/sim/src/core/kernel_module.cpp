// The two files in which NVIDIA's kernel module tells its release. All other files open as usual.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string>

#include "core/world.hpp"

namespace sim {

namespace {

// A descriptor that reads as the file, -1 if no module is loaded, or nothing for any other path.
std::optional<int> open_module_file(const char* path) {
  if (path == nullptr) return std::nullopt;
  const bool banner = std::strcmp(path, "/proc/driver/nvidia/version") == 0;
  if (!banner && std::strcmp(path, "/sys/module/nvidia/version") != 0) return std::nullopt;

  std::string text = locked_world {
    } -> setup.kernel_module;
  if (text.empty()) {
    errno = ENOENT;
    return -1;
  }
  if (banner)
    text = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  " + text + "  Thu Jan  1 00:00:00 UTC 2026";
  text += '\n';
  const int file = memfd_create("nvidia-version", MFD_CLOEXEC);
  if (file >= 0 && pwrite(file, text.data(), text.size(), 0) < 0) {
    close(file);
    return -1;
  }
  return file;
}

FILE* open_stream(const char* symbol, const char* path, const char* mode) {
  if (const auto file = open_module_file(path)) return *file < 0 ? nullptr : fdopen(*file, "r");
  return reinterpret_cast<FILE* (*)(const char*, const char*)>(dlsym(RTLD_NEXT, symbol))(path, mode);
}

int open_file(const char* symbol, const char* path, int flags, va_list rest) {
  if (const auto file = open_module_file(path)) return *file;
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  return reinterpret_cast<int (*)(const char*, int, ...)>(dlsym(RTLD_NEXT, symbol))(path, flags, mode);
}

}  // namespace

// The symbols are named by label, because the C library may define these functions inline.
#define SIM_INTERPOSE_OPEN(suffix)                                                       \
  SIM_EXPORT FILE* sim_fopen##suffix(const char*, const char*) __asm__("fopen" #suffix); \
  SIM_EXPORT int sim_open##suffix(const char*, int, ...) __asm__("open" #suffix);        \
  FILE* sim_fopen##suffix(const char* path, const char* mode) {                          \
    return open_stream("fopen" #suffix, path, mode);                                     \
  }                                                                                      \
  int sim_open##suffix(const char* path, int flags, ...) {                               \
    va_list rest;                                                                        \
    va_start(rest, flags);                                                               \
    const int file = open_file("open" #suffix, path, flags, rest);                       \
    va_end(rest);                                                                        \
    return file;                                                                         \
  }

SIM_INTERPOSE_OPEN()
SIM_INTERPOSE_OPEN(64)

}  // namespace sim
