/* Prints what the lookups of a program without cuDNN find. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <stdio.h>

static void show(const char* what, const void* found) {
  printf("%s: %s%s\n", what, found != NULL ? "found" : "missing", dlerror() != NULL ? ", with an error" : "");
}

extern int cudnnCreate(void** handle) __attribute__((weak));

int main(void) {
  printf("a weak reference to cuDNN: %s\n", cudnnCreate != NULL ? "found" : "null");
  void* const self = dlopen(NULL, RTLD_LAZY);
  show("a function of cuDNN's anywhere", dlsym(RTLD_DEFAULT, "cudnnCreate"));
  show("a function of the runtime's in the program", dlsym(self, "cudaMalloc"));
  show("a function of the driver's in libm", dlsym(dlopen("libm.so.6", RTLD_LAZY), "cuMemAlloc_v2"));
  show("a function of libc's after the program", dlsym(RTLD_NEXT, "puts"));
  show("a library that does not exist", dlopen("libcudnn_absent.so.9", RTLD_LAZY));
  return 0;
}
