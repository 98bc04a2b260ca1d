// A plug-in that uses convguard.
#include <convguard/convguard.hpp>

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED void make_a_stream() { const convguard::stream made; }

EXPORTED void wait_on(convguard::context* gpu) { gpu->synchronize(); }

/// It starts nothing of CUDA's, but makes this module count forks from now on.
EXPORTED void touch() { const convguard::device_buffer empty; }
