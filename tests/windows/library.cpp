// Compiled with MinGW: the whole library, and the calls that only the tools use.
#include <convguard/convguard.hpp>
#include "../../tools/doctor/child.hpp"

#if defined(min) || defined(max) || defined(ERROR) || defined(near) || defined(WINAPI)
#error "a macro of <windows.h> has leaked into the user's code"
#endif

// The library's own declarations of Windows calls must agree with the real ones.
#include <windows.h>

int main(int argc, char** argv) {
  namespace cg = convguard;
  const cg::outcome done = cg::try_call([] {
    cg::context gpu;
    const cg::tensor x{static_cast<float*>(nullptr), {1, 1, 1, 1}};
    cg::forward(gpu, x, x, x);
  });
  if (!done) std::puts(to_json(done.report()).c_str());
  return cg::detail::os::run_isolated([] {}, {argv + 1, argv + argc}, {1}).failure.empty() ? 0 : 1;
}
