// With stand_in.c, this plays the libcudnn of release 8.5. It takes any error that is pending after loading a
// part for a failure to load it, so it aborts only if nothing has loaded that part before.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int cudnnOpsInferVersionCheck(void) { return 0; }

int cudnnCnnInferVersionCheck(void) {
  const char* const part = "libcudnn_cnn_infer.so.8";
  dlopen(part, RTLD_LAZY);
  const char* const error = dlerror();
  if (error == NULL) return 0;
  fprintf(stderr, "Could not load library %s. Error: %s\n", part, error);
  abort();
}
