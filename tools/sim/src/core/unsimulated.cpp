// Every function in NVIDIA's headers that needs a device is defined here, weakly. The simulated ones replace
// these definitions when the library is linked, and the rest stop the program with their name.
#include "core/unsimulated.hpp"

#include <unistd.h>

#include <cstdio>

namespace sim {

void end_unsimulated(const std::string& why) {
  std::fflush(nullptr);
  std::fprintf(stderr, "convguard-sim: %s\n", why.c_str());
  _exit(unsimulated_exit_status);
}

}  // namespace sim

#define SIM_UNSIMULATED(name)                                           \
  extern "C" __attribute__((weak, visibility("default"))) void name() { \
    sim::end_unsimulated(#name " is not simulated");                    \
  }
#include "device_calls.inc"

#define SIM_DRIVER_CALL(name)                                                          \
  extern "C" __attribute__((weak, visibility("default"))) int convguard_sim_##name() { \
    return sim::unsimulated_driver_call(#name);                                        \
  }
#include "driver_calls.inc"
