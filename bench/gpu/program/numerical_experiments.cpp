// How engines round, and what they do with NaN.
#include <array>
#include <cmath>
#include <limits>

#include <convguard/detail/problem/element.hpp>

#include "experiment.hpp"

namespace kit {
namespace {

/// Puts a NaN in the first element of the bias. True if it reaches the first element of the output.
bool keeps_nan(cg::context& gpu, const cg::problem& p, cg::plan_info& served_by) {
  const cg::cli::operands data(p, 1);
  const cg::buffers at = data.addresses();
  std::vector<char> element(cg::size_of(p.y.type));
  cg::detail::store(p.y.type, element.data(), 0, std::numeric_limits<double>::quiet_NaN());
  cg::device_buffer(cg::borrow, const_cast<void*>(at.bias), element.size()).upload(element);
  check(cudaMemset(at.y, 0, element.size()));
  served_by = cg::run(gpu, p, at);
  element = cg::device_buffer(cg::borrow, at.y, element.size()).download<char>();
  return std::isnan(cg::detail::load(p.y.type, element.data(), 0));
}

struct engine_family {
  const char* name;
  int plans = 0;
  double worst = 0;  // as a share of the tolerance
};

}  // namespace

outcome relu_keeps_nan() {
  const cg::handle handle;
  outcome found;
  int fused = 0, fused_kept = 0, unfused = 0, unfused_kept = 0;
  for (const char* form : {"forward f32 nchw", "forward f16 nchw", "forward f16 nhwc"}) {
    cg::problem p = read_problem(square_layer(form, 3));
    p.bias = cg::tensor(p.y.type, {p.y.shape[1]}).desc();
    p.activation = cg::activation::relu;
    cg::options settings;
    settings.host.handle = handle.get();
    // Each fused engine is banned once it has run, until the ladder comes to an unfused plan.
    found.attempt(form, [&] {
      for (cg::plan_info plan; plan.engine < 0 || plan.fused;) {
        cg::context gpu(settings);
        const bool kept = keeps_nan(gpu, p, plan);
        ++(plan.fused ? fused : unfused);
        (plan.fused ? fused_kept : unfused_kept) += kept ? 1 : 0;
        found.observe(concat({form, ", ", summary(plan), kept ? ": keeps it" : ": LOSES it"}));
        settings.errata.add(concat({"direction=forward fused=yes engine=", plan.engine}));
      }
    });
  }
  found.judge(fused_kept < fused || unfused_kept<unfused, fused> 0 && unfused > 0);
  found.answer = concat({fused_kept, " of ", fused, " fused plans keep it, and ", unfused_kept, " of ",
                         unfused, " unfused ones."});
  return found;
}

// Every engine is tried by its number, since a card's ranking may leave these out.
outcome transform_errors() {
  const peer by_hand = peer_with_room();
  outcome found;
  std::array<engine_family, 3> families{{{"Winograd 3x3"}, {"Winograd 5x5"}, {"FFT"}}};
  const auto try_layer = [&](const std::string& layer, engine_family& winograd) {
    const cg::problem p = read_problem(layer);
    cg::cli::operands data(p, 1);
    const backend::graph graph(by_hand.handle.get(), p, peer::errata_for(p));
    for (const backend::object& config : graph.each_engine()) {
      const std::optional<backend::plan> plan = graph.build(config);
      if (!plan || !is_winograd_or_fft(*plan, p.direction)) continue;
      engine_family& family = plan->fft ? families[2] : winograd;
      const std::string name = concat({layer, ", engine ", plan->engine, " (", family.name, ")"});
      found.attempt(name, [&] {
        if (plan->workspace_bytes > by_hand.workspace.bytes())
          throw std::runtime_error(concat({"it needs a workspace of ", plan->workspace_bytes, " B"}));
        data.spoil_output();
        by_hand.launcher_for(*plan, data.addresses())();
        const double share = compare(data, *plan, p.direction).share_of_tolerance;
        ++family.plans;
        family.worst = std::max(family.worst, share);
        found.observe(concat({name, ": ", share, " of the tolerance"}));
      });
    }
  };
  for (const int filter : {3, 5}) {
    for (const char* way : {"forward", "backward-data", "backward-filter"}) {
      for (const char* form : {" f32 nchw", " f16 nchw"}) {
        const std::string layer = square_layer(concat({way, form}), filter);
        found.attempt(layer, [&] { try_layer(layer, families[filter == 3 ? 0 : 1]); });
      }
    }
  }

  bool beyond = false, each_ran = true;
  std::string errors;
  for (const engine_family& family : families) {
    beyond = beyond || family.worst > 1;
    each_ran = each_ran && family.plans > 0;
    errors += concat({errors.empty() ? "" : "; ", family.name, ", "});
    errors += family.plans == 0
                  ? "no plan ran"
                  : concat({std::ceil(1000 * family.worst) / 10, "% over ", family.plans, " plans"});
  }
  found.judge(beyond, each_ran);
  found.answer = concat({beyond     ? "No. "
                         : each_ran ? "Yes. "
                                    : "",
                         "The worst error, of the tolerance: ", errors, "."});
  return found;
}

}  // namespace kit
