// The hand-written side of the kit's comparisons.
#pragma once

#include <memory>
#include <optional>

#include <convguard/detail/execution/settings.hpp>
#include <convguard/detail/gpu/cublaslt.hpp>

#include "peers/backend.hpp"
#include "problems.hpp"
#include "race.hpp"

namespace kit {

namespace backend = bench::backend;

struct peer {
  cg::handle handle;
  cg::device_buffer workspace;

  /// `plan` must outlive the result.
  [[nodiscard]] launcher launcher_for(const backend::plan& plan, const cg::buffers& at) const {
    const auto pack = std::make_shared<backend::object>(backend::variant_pack(at, workspace.data()));
    return [&plan, pack, on = handle.get()] { plan.launch(on, *pack); };
  }

  /// The peer keeps to convguard's errata as well as to its policy. `p` must outlive the result.
  [[nodiscard]] static backend::engine_test errata_for(const cg::problem& p) {
    static const cg::errata rules = cg::detail::effective({}).errata;
    return
        [&p, capability = cg::detail::compute_capability(cg::detail::current_device())](std::int64_t engine) {
          return cg::detail::find_erratum(rules, {p, engine, cudnnGetVersion(), capability, nullptr,
                                                  cg::detail::cublas_version}) == nullptr;
        };
  }
};

/// Every configuration in cuDNN's three lists, timed: one launch each, then the best few in earnest.
class best_engine {
 public:
  best_engine(const peer& by_hand, const cg::problem& p, const cg::buffers& at)
      : graph_(by_hand.handle.get(), p, peer::errata_for(p)) {
    std::vector<std::pair<double, backend::plan>> field;
    for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK}) {
      for (backend::object& config : ranked_or_none(mode)) {
        std::optional<backend::plan> plan = graph_.build(configs_.emplace_back(std::move(config)));
        if (!plan || plan->workspace_bytes > by_hand.workspace.bytes()) continue;
        try {
          const double time = glance(by_hand.launcher_for(*plan, at));
          field.emplace_back(time, std::move(*plan));
        } catch (const backend::failure&) {
          check(cudaDeviceSynchronize());
          static_cast<void>(cudaGetLastError());
        }
      }
    }
    if (field.empty()) throw std::runtime_error("no engine ran by hand");
    std::sort(field.begin(), field.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    constexpr std::size_t most_finalists = 8;
    std::vector<launcher> finalists;
    for (const auto& [time, plan] : field) {
      if (finalists.size() < most_finalists && time <= 1.3 * field[0].first + 5)
        finalists.push_back(by_hand.launcher_for(plan, at));
    }
    const std::vector<double> times = race(finalists);
    const auto winner = std::min_element(times.begin(), times.end()) - times.begin();
    plan_ = std::move(field[static_cast<std::size_t>(winner)].second);
  }

  [[nodiscard]] const backend::plan& chosen() const { return plan_; }

 private:
  [[nodiscard]] std::vector<backend::object> ranked_or_none(cudnnBackendHeurMode_t mode) const try {
    return graph_.ranked(mode);
  } catch (const backend::failure&) {
    return {};
  }

  backend::graph graph_;
  std::vector<backend::object> configs_;
  backend::plan plan_;
};

}  // namespace kit
