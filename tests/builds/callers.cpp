// Compiled by flags.sh, which asks the compiler whether it still vectorises the loop after each call.
#include <convguard/compat.hpp>
#include <convguard/convguard.hpp>

namespace cg = convguard;

extern float sums[4096];
extern float terms[4096];

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name.
#define AFTER(name, ...)                                                                \
  void name([[maybe_unused]] cg::context& gpu, [[maybe_unused]] const cg::problem& p) { \
    [[maybe_unused]] const auto result = __VA_ARGS__;                                   \
    for (int i = 0; i < 4096; ++i) sums[i] += 2 * terms[i];                             \
  }
// NOLINTEND(bugprone-macro-parentheses)

AFTER(after_output_shape, cg::output_shape(p.x.shape, p.w.shape))
AFTER(after_context, cg::context())
AFTER(after_options, cg::options())
AFTER(after_plan, gpu.plan(p))
AFTER(after_trim, gpu.trim())
AFTER(after_convolution, cg::convolution(gpu, p))
AFTER(after_run, cg::run(gpu, p, {}))
AFTER(after_stream, cg::stream())
AFTER(after_buffer, cg::device_buffer(16))
AFTER(after_text, cg::to_string(p) + cg::to_string(p.x.shape) + cg::to_json({}))
AFTER(after_descriptor, cg::tensor_descriptor())
AFTER(after_destroy, convguardDestroy(nullptr))
AFTER(after_create, convguardCreate(nullptr))
