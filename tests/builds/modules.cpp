// Loading and unloading plug-ins that use convguard changes nothing for the program.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include <convguard/convguard.hpp>
#include <convguard_sim/control.hpp>

namespace {

template <class... Arguments>
void call(void* module, const char* name, Arguments... arguments) {
  reinterpret_cast<void (*)(Arguments...)>(dlsym(module, name))(arguments...);
}

bool context_crosses_modules_in_a_worker(void* hidden) {
  call(hidden, "touch");
  if (fork() == 0) {
    convguard::context gpu;
    _exit(convguard::try_call([&] { call(hidden, "wait_on", &gpu); }) ? 0 : 1);
  }
  int status = 1;
  wait(&status);
  return status == 0;
}

bool frees_after_unloading(const char* path) {
  void* const module = dlopen(path, RTLD_NOW);
  call(module, "make_a_stream");
  dlclose(module);
  { const convguard::stream later; }
  return dlopen(path, RTLD_NOW | RTLD_NOLOAD) == nullptr && sim::control().live().streams == 0;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const bool crosses = context_crosses_modules_in_a_worker(dlopen(arguments[1], RTLD_NOW));
  const bool frees = frees_after_unloading(arguments[2]);
  std::printf("a context crosses modules: %s; resources are freed after dlclose: %s\n",
              crosses ? "yes" : "no", frees ? "yes" : "no");
  return crosses && frees ? 0 : 1;
}
