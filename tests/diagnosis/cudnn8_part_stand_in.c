// Plays the libcudnn_cnn_infer of release 8.5. It loads even if it does not find the driver under its
// unversioned name, and leaves the loader's error pending.
#include <dlfcn.h>

__attribute__((constructor)) static void load_driver(void) { dlopen("libcuda.so", RTLD_LAZY); }
