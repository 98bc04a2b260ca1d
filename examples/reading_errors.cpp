// Catching an error, and acting on what its report says.
#include <cstdio>
#include <vector>

#include <convguard/convguard.hpp>

namespace cg = convguard;

int main() try {
  cg::options options;
  options.policy.workspace_limit = 0;
  cg::report spared;
  options.observer = [&spared](const cg::notice& news) { spared = news.report.value_or(spared); };
  cg::context gpu(options);
  const std::vector<float> ones(4096, 1);
  const cg::device_buffer d_x(ones), d_w(ones), d_y(ones);
  const cg::tensor x{d_x.data<float>(), {1, 4, 8, 8}}, y{d_y.data<float>(), {1, 4, 6, 6}};

  // Each kind of failure has an exception of its own. This filter has a channel too few.
  try {
    cg::forward(gpu, x, {d_w.data<float>(), {4, 3, 3, 3}}, y, {}, {}, "stem");
    return 1;
  } catch (const cg::invalid_problem& failure) {
    std::printf("For people:\n%s\n\n", failure.what());
    const cg::report& report = failure.report();
    std::printf("For code: cause %s in %s, output %s\n\n", to_string(report.cause), report.label.c_str(),
                report.output_touched ? "undefined" : "untouched");
    std::printf("For logs:\n%s\n\n", to_json(report).c_str());
  }

  // cuDNN takes only packed filters, and this view of every other value cannot be repacked in no memory. So
  // convguard's own slow convolution serves, and the observer gets the report.
  const cg::tensor w{d_w.data<float>(), {4, 4, 3, 3}, cg::dims{72, 18, 6, 2}};
  const cg::outcome done = cg::try_call([&] { cg::forward(gpu, x, w, y); });  // a value, and no exception
  if (!done || spared.cause != cg::cause::out_of_memory) return 1;
  std::printf("Finished slowly, after %zu attempts: %s.\n", spared.attempts.size(), spared.message.c_str());

  options.policy.workspace_limit = spared.memory.needed_bytes;
  cg::context roomier(options);
  if (roomier.plan(cg::problem::forward(x, w, y)).rung == "builtin") return 1;
  cg::forward(roomier, x, w, y);
  const float sum = d_y.download<float>()[0];
  std::printf("With the %zu bytes that the report asks for, 36 ones add up to %g.\n",
              options.policy.workspace_limit, sum);
  return sum > 35.9F && sum < 36.1F ? 0 : 1;
} catch (const cg::error& failure) {  // the base of them all, such as environment_error when there is no GPU
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
