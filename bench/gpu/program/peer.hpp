// The hand-written side of the kit's comparisons.
#pragma once

#include <memory>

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

}  // namespace kit
