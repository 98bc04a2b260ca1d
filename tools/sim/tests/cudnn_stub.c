/* Exports cudnnCreate as TensorFlow does: a stub that loads cuDNN at the first call. */
#include <dlfcn.h>
#include <stdlib.h>

enum { cudnn_not_found = 77 };

int cudnnCreate(void** handle) {
  const char* const path = getenv("CUDNN_TO_LOAD");
  void* const library = path != NULL ? dlopen(path, RTLD_NOW) : NULL;
  if (library == NULL) return cudnn_not_found;
  return ((int (*)(void**))dlsym(library, "cudnnCreate"))(handle);
}
