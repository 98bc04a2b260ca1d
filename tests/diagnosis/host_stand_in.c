// Preloaded, it plays another machine: the paths that tell of GPUs, containers and WSL are looked up under
// STAND_IN_ROOT. A device node there is a file, which may hold the errno that opening it gives.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static const char* moved(const char* path, char* buffer) {
  static const char* const prefixes[] = {"/dev/nv",
                                         "/dev/dxg",
                                         "/proc/driver/nvidia",
                                         "/proc/sys/kernel/osrelease",
                                         "/sys/bus/pci",
                                         "/etc/nv_tegra_release",
                                         "/usr/lib/wsl",
                                         "/usr/local/nvidia",
                                         "/.dockerenv",
                                         "/.singularity.d",
                                         "/run/"};
  const char* const root = getenv("STAND_IN_ROOT");
  int matches = strcmp(path, "/dev") == 0;
  for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; ++i)
    matches = matches || strncmp(path, prefixes[i], strlen(prefixes[i])) == 0;
  if (root == NULL || !matches) return path;
  snprintf(buffer, PATH_MAX, "%s%s", root, path);
  return buffer;
}

int access(const char* path, int mode) {
  char buffer[PATH_MAX];
  return NEXT(access)(moved(path, buffer), mode);
}

FILE* fopen(const char* path, const char* mode) {
  char buffer[PATH_MAX];
  return NEXT(fopen)(moved(path, buffer), mode);
}

DIR* opendir(const char* path) {
  char buffer[PATH_MAX];
  return NEXT(opendir)(moved(path, buffer));
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  char buffer[PATH_MAX], error[8] = "";
  const char* const file = moved(path, buffer);
  const int descriptor = NEXT(open)(file, flags, mode);
  const int is_node = file != path && strncmp(path, "/dev/", 5) == 0;
  if (!is_node || descriptor < 0 || read(descriptor, error, sizeof error - 1) <= 0) return descriptor;
  close(descriptor);
  errno = atoi(error);
  return -1;
}

// What _FORTIFY_SOURCE may call in its place.
int __open_2(const char* path, int flags) { return open(path, flags); }
