// What the card is, how cuDNN ranks its engines, and whether their results are right.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>

#include <convguard/detail/gpu/description.hpp>

#include "convguard/candidates.hpp"
#include "convguard/operands.hpp"
#include "deviceless/cublaslt_stand_in.hpp"
#include "deviceless/dlsym_hook.hpp"
#include "peers/backend.hpp"
#include "problems.hpp"
#include "verbs.hpp"

namespace kit {
namespace {

namespace backend = bench::backend;

/// `Planner` is a context or a planner.
template <class Planner>
int rank_each(const cg::detail::target& device, const Planner& unlimited, const Planner& limited) {
  const cg::options defaults;
  cg::detail::ban_table no_bans;
  return answer_each([&](const cg::problem& p, json& row) {
    row.begin_array("ranking");
    for (const auto& c :
         cg::cli::list_candidates(p, {device, defaults.policy, defaults.errata, no_bans}, 0, nullptr)) {
      row.text({}, cg::detail::concat({"engine ", c.engine, ", ", c.workspace_bytes.value_or(0), " B, ",
                                       cg::cli::knob_text(c)}));
    }
    row.end_array().text("plan", summary(unlimited.plan(p))).text("plan_8mib", summary(limited.plan(p)));
  });
}

}  // namespace

int show_libraries() {
  cg::detail::preflight();
  const cg::facts& known = cg::detail::this_installation().known;
  json found;
  found.begin_object().text("cuda", cg::detail::cuda_text(known.runtime.version));
  found.text("cuda_path", known.runtime.path).text("cudnn", cg::detail::cudnn_text(known.cudnn.version));
  found.text("cudnn_path", known.cudnn.path);
  const std::optional<std::size_t> cublas = cg::detail::cublas_version();
  print(found.text("cublas", cublas ? cg::detail::version_text(*cublas) : "unknown"));
  return 0;
}

int describe_card() {
  const cg::context gpu;
#if CUDNN_VERSION >= 90800
  if (cudnnGetVersion() >= cg::detail::first_version_with_descriptions) {
    constexpr auto as_json = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
    const backend::object card = backend::create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    backend::set(card, CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, std::int32_t{gpu.device()});
    backend::check(cudnnBackendFinalize(card.get()));
    std::string text(backend::get(card, as_json, CUDNN_TYPE_CHAR, 0, nullptr), 0);
    backend::get(card, as_json, CUDNN_TYPE_CHAR, text.size(), text.data());
    std::replace(text.begin(), text.end(), '\n', ' ');
    std::cout << R"({"description":)" << text.c_str() << "}\n";  // the count may include the terminator
    return 0;
  }
#endif
  std::cout << R"({"description":{}})" << '\n';  // cuDNN starts, but has no descriptions before 9.8
  return 0;
}

int check_results() {
  constexpr std::int64_t products = 1 << 21;
  cg::context gpu;
  cg::cli::require_real_memory();
  return answer_each([&](const cg::problem& p, json& row) {
    cg::cli::operands data(p, 1);
    data.spoil_output();
    const cg::plan_info plan = cg::run(gpu, p, data.addresses());
    gpu.synchronize();
    const cg::cli::comparison found = data.compare_with_reference(plan, products);
    if (found.mismatch) throw std::runtime_error(summary(plan) + ": " + *found.mismatch);
    row.text("plan", summary(plan)).integer("checked", found.checked).integer("elements", found.elements);
    row.real("share_of_tolerance", found.share_of_tolerance);
  });
}

int rank_live() {
  const cg::context unlimited, limited(limited_to(small_limit));
  return rank_each({unlimited.handle(), cg::detail::figures_of(unlimited.device())}, unlimited, limited);
}

int rank_described(const std::string& file) {
  cg::deviceless::hook_dlsym(cg::deviceless::cublaslt_stand_in);
  std::ifstream in(file);
  const std::string description(std::istreambuf_iterator<char>(in), {});
  const cg::planner unlimited(description), limited(description, limited_to(small_limit));
  return rank_each(cg::detail::described_target(description), unlimited, limited);
}

}  // namespace kit
