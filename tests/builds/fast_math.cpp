// Built with -O2 -ffast-math by flags.sh: what concerns NaN, infinity and tiny numbers is as without the
// flag.
#include <cstdio>
#include <cstring>
#include <vector>

#include <convguard/convguard.hpp>
#include <convguard_sim/control.hpp>

namespace cg = convguard;

namespace {

int failures = 0;

void check(bool holds, const char* what) {
  if (!holds) std::printf("failed: %s\n", what);
  failures += holds ? 0 : 1;
}

double from_bits(std::uint64_t bits) {
  const volatile std::uint64_t hidden = bits;
  bits = hidden;
  double value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class Bits>
struct layer {
  layer(cg::dtype type, Bits input, Bits weight)
      : x(std::vector<Bits>(1024, input)),
        w(std::vector<Bits>(576, weight)),
        y(576 * sizeof(Bits)),
        p(cg::problem::forward({type, {2, 8, 8, 8}}, {type, {8, 8, 3, 3}}, {type, {2, 8, 6, 6}})) {}

  cg::outcome run(cg::context& gpu) {
    return cg::try_call([&] { cg::run(gpu, p, {x.data(), w.data(), y.data()}); });
  }

  cg::device_buffer x, w, y;
  cg::problem p;
};

}  // namespace

int main() {
  constexpr std::uint32_t one = 0x3f800000;
  constexpr std::uint32_t seventy_two = 0x42900000;
  cg::options verifying;
  verifying.policy.verify = true;

  cg::context gpu(verifying);
  layer<std::uint32_t> ones(cg::dtype::f32, one, one);
  sim::control().on_launch({sim::match{}.engine(gpu.plan(ones.p).engine), sim::effect::nan});
  check(ones.run(gpu) && ones.y.download<std::uint32_t>()[0] == seventy_two,
        "an engine that gives NaN is caught");
  sim::control().clear_rules();

  cg::context healthy(verifying);
  check(layer<std::uint32_t>(cg::dtype::f32, 0x7fc00000, one).run(healthy).ok(),
        "NaN in the input is no engine's fault");
  check(layer<std::uint16_t>(cg::dtype::f16, 0x03ff, 0x7000).run(healthy).ok(), "subnormal f16 inputs count");
  check(healthy.counters().recoveries == 0, "no healthy engine is banned");

  for (const std::uint64_t bits : {0x7ff8000000000000ULL, 0x7ff0000000000000ULL}) {
    ones.p.alpha = from_bits(bits);
    const cg::outcome done = ones.run(gpu);
    check(!done && done.report().cause == cg::cause::invalid_problem, "alpha must be finite");
    check(!done && cg::to_json(done.report()).find(R"("alpha":null)") != std::string::npos,
          "JSON has no NaN");
    cg::options capped;
    capped.memory.cap_fraction = from_bits(bits);
    check(!cg::try_call([&] { const cg::context refused(capped); }), "the cap must be a share");
  }
  return failures;
}
