/* lookups [PLUG_IN]...: prints what the lookups of a program without cuDNN find, and which runtime each
 * plug-in calls. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void show(const char* what, const void* found) {
  printf("%s: %s%s\n", what, found != NULL ? "found" : "missing", dlerror() != NULL ? ", with an error" : "");
}

static int call(void* plug_in, const char* name) {
  void* const address = dlsym(plug_in, name);
  int (*function)(void) = NULL;
  memcpy((void*)&function, (const void*)&address, sizeof function);
  return function();
}

int main(int argc, char** argv) {
  for (int i = 0; i < 2 * (argc - 1); ++i) { /* at first one takes the other's place, and then both stay */
    void* const plug_in = dlopen(argv[1 + i % (argc - 1)], RTLD_LAZY);
    if (plug_in == NULL) return 1;
    printf("runtimes %d and %d\n", call(plug_in, "by_call"), call(plug_in, "by_tail_call"));
    if (i < argc - 1) dlclose(plug_in);
  }

  void* const self = dlopen(NULL, RTLD_LAZY);
  show("a function of cuDNN's anywhere", dlsym(RTLD_DEFAULT, "cudnnCreate"));
  show("a function of the runtime's in the program", dlsym(self, "cudaMalloc"));
  show("a function of the driver's in libm", dlsym(dlopen("libm.so.6", RTLD_LAZY), "cuMemAlloc_v2"));
  show("a function of libc's after the program", dlsym(RTLD_NEXT, "puts"));
  show("a library that does not exist", dlopen("libcudnn_absent.so.9", RTLD_LAZY));
  return 0;
}
