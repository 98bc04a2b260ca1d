// The plans that the ladder chooses between, each with its estimated and its measured time.
#include <convguard/detail/execution/context_state.hpp>
#include <convguard/detail/planning/ladder.hpp>

#include "convguard/operands.hpp"
#include "race.hpp"
#include "verbs.hpp"

namespace kit {
namespace {

namespace detail = cg::detail;

class rival_plans {
 public:
  rival_plans(cg::context& gpu, const cg::problem& p, const cg::device_buffer& workspace)
      : context_(*detail::state_of(gpu)),
        workspace_(workspace),
        search_(p, context_.rules(context_.settings().policy), log_),
        data_(p, 1) {}

  /// With the first engine of that class, if there is one.
  void add(const detail::recipe& how, detail::engine_class kind) {
    detail::engine_filter filter;
    filter.tensor_core = kind == detail::engine_class::tensor_core;
    if (kind != detail::engine_class::generic) filter.generic = detail::generic_engine::left_out;
    for (constexpr std::size_t deepest = 16; filter.skipped < deepest; ++filter.skipped) {
      std::shared_ptr<detail::plan> found = search_.plan_for(how, filter, workspace_.bytes());
      if (!found || found->load_kernels()) return;
      if (class_of(found->engine(0), found->sub_problems()[0].direction) != kind) continue;
      return plans_.push_back(std::move(found));
    }
  }

  void time(const char* name, json& row) {
    std::vector<launcher> launchers;
    launchers.reserve(plans_.size());
    for (const auto& p : plans_) {
      launchers.emplace_back([this, runs = std::make_shared<detail::launcher>(p),
                              at = detail::addresses_of(data_.addresses(), {})] {
        if (const auto failed = runs->launch(context_.handle, context_.stream, at, workspace_.data()))
          throw std::runtime_error(failed->cause.what_failed.status_name);
      });
    }
    const std::vector<double> times = race(launchers);
    row.begin_array(name);
    for (std::size_t i = 0; i < plans_.size(); ++i) describe(*plans_[i], times[i], row);
    row.end_array();
  }

 private:
  void describe(const detail::plan& p, double measured_us, json& row) const {
    static constexpr std::array classes{"tensor-core", "other", "generic"};
    const cg::problem& first = p.sub_problems()[0];
    const detail::engine_class kind = class_of(p.engine(0), first.direction);
    const detail::step_time terms =
        detail::estimate_step(first, {kind, p.workspace_bytes()}, context_.device.card());
    row.begin_object().text("rung", p.info().rung).text("class", classes[static_cast<std::size_t>(kind)]);
    row.real("measured_us", measured_us).real("estimated_us", 1e6 * p.estimated_seconds());
    row.real("launches_us", 1e6 * terms.launches).real("arithmetic_us", 1e6 * terms.arithmetic);
    row.real("memory_us", 1e6 * terms.memory).end_object();
  }

  detail::context_state& context_;
  const cg::device_buffer& workspace_;
  std::vector<cg::attempt> log_;
  detail::ladder search_;
  cg::cli::operands data_;
  std::vector<std::shared_ptr<detail::plan>> plans_;
};

}  // namespace

int time_estimates() {
  using detail::engine_class;
  namespace cost = detail::cost;
  cg::context gpu;
  const cg::device_buffer workspace(std::min(detail::query_memory().free / 4, 1024 * mib));
  return answer_each([&](const cg::problem& p, json& row) {
    row.begin_object("assumed").real("launch_us", 1e6 * cost::launch_seconds);
    row.real("transposing_launches", cost::transposing_launches)
        .real("generic_slowdown", cost::generic_slowdown);
    row.real("share_of_arithmetic", cost::share_of_arithmetic);
    row.real("share_of_bandwidth", cost::share_of_bandwidth).end_object();

    rival_plans plain(gpu, p, workspace);
    for (const engine_class kind : {engine_class::tensor_core, engine_class::other, engine_class::generic})
      plain.add({}, kind);
    for (const std::int64_t slices : {2, 8}) {
      if (slices <= p.x.shape[0]) plain.add({slices}, engine_class::tensor_core);
    }
    plain.time("plain", row);
    if (p.direction != cg::direction::forward) return;

    cg::problem biased = p, misaligned = p;
    biased.bias = cg::tensor(p.x.type, {p.y.shape[1]}).desc();
    misaligned.x.alignment = static_cast<std::uint32_t>(size_of(p.x.type));
    for (const auto& [name, variant, rewrite] :
         {std::tuple{"biased", biased, &detail::recipe::unfused},
          std::tuple{"misaligned", misaligned, &detail::recipe::repacked}}) {
      rival_plans forms(gpu, variant, workspace);
      for (const bool rewritten : {false, true}) {
        detail::recipe how;
        how.*rewrite = rewritten;
        for (const engine_class kind : {engine_class::tensor_core, engine_class::other}) forms.add(how, kind);
      }
      forms.time(name, row);
    }
  });
}

}  // namespace kit
