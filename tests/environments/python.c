// Plays an environment's Python: it imports the module that is named, and prints which cuDNN that got.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* const module = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  const char* (*const ask)(void) =
      module != NULL ? (const char* (*)(void))dlsym(module, "cudnn_in_use") : NULL;
  const char* const file = ask != NULL ? ask() : NULL;
  return file == NULL || fputs(file, stdout) == EOF;
}
