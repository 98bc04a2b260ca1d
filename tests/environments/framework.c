// The binary of a framework that the doctor has never heard of. It links cuDNN, or with OPENS_CUDNN opens it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

int cudnnCreate(void** handle);

/// The file that serves cuDNN's calls, or null.
const char* cudnn_in_use(void) {
#if defined(OPENS_CUDNN)
  void* const library = dlopen("libcudnn.so.7", RTLD_NOW);
  void* const function = library != NULL ? dlsym(library, "cudnnCreate") : NULL;
#else
  void* const function = (void*)cudnnCreate;
#endif
  Dl_info found;
  return function != NULL && dladdr(function, &found) != 0 ? found.dli_fname : NULL;
}
