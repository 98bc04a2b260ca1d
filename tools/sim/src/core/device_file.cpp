// JAX looks for /dev/nvidiactl before it tries CUDA. So `stat` finds a device there while the kernel module
// is loaded. It cannot be opened.
#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>

#include "core/world.hpp"

namespace sim {

namespace {

int tell_file_status(const char* path, struct stat* status) {
  if (path != nullptr && std::strcmp(path, "/dev/nvidiactl") == 0) {
    const locked_world w;
    if (!w->setup.kernel_module.empty()) path = "/dev/null";
  }
  return fstatat(AT_FDCWD, path, status, 0);
}

}  // namespace

// By label, as `open` is. A program built with glibc 2.32 or older calls the second function.
#define SIM_INTERPOSE_STAT(suffix)                                                                       \
  SIM_EXPORT int sim_stat##suffix(const char*, struct stat*) __asm__("stat" #suffix);                    \
  SIM_EXPORT int sim_xstat##suffix(int, const char*, struct stat*) __asm__("__xstat" #suffix);           \
  int sim_stat##suffix(const char* path, struct stat* status) { return tell_file_status(path, status); } \
  int sim_xstat##suffix(int, const char* path, struct stat* status) { return tell_file_status(path, status); }

SIM_INTERPOSE_STAT()
SIM_INTERPOSE_STAT(64)

}  // namespace sim
