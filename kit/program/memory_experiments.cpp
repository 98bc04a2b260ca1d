// What cuDNN does on a card that is full.
#include <cstdio>
#include <filesystem>
#include <memory>

#include <nlohmann/json.hpp>

#include "experiment.hpp"
#include "gpu/ballast.hpp"

namespace kit {
namespace {

bool may_fill_card() { return !cg::detail::is_integrated(cg::detail::current_device()); }

const outcome not_filled{"Not tried, because this GPU's memory is the machine's.", std::nullopt, {}};

/// A line for each layer, with the engines that are ranked and that build.
std::vector<std::string> usable_engines(const peer& by_hand) {
  std::vector<std::string> lines;
  for (const std::string& layer : varied_layers()) {
    const cg::problem p = read_problem(layer);
    std::string& line = lines.emplace_back(layer + ":");
    try {
      for (const backend::plan& plan : ranked_plans(by_hand, p)) line += concat({" ", plan.engine});
    } catch (const backend::failure& failure) {
      line += concat({" ", failure.what()});
    }
  }
  return lines;
}

/// From another process, since cuDNN may remember in this one what it has started or failed to start.
std::vector<std::string> usable_engines_elsewhere() {
  setenv("CONVGUARD_KIT_PROGRAM", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);
  const std::unique_ptr<FILE, int (*)(FILE*)> output(
      popen("exec \"$CONVGUARD_KIT_PROGRAM\" experiment empty-card-engines", "r"), pclose);
  if (!output) throw std::runtime_error("no second process could be started");
  return nlohmann::json::parse(output.get()).at("observations");
}

}  // namespace

outcome engines_on_empty_card() { return {{}, std::nullopt, usable_engines(peer_with_room())}; }

outcome engines_on_full_card() {
  if (!may_fill_card()) return not_filled;
  const std::vector<std::string> usual = usable_engines_elsewhere();
  const peer by_hand = peer_with_room();
  std::optional<card::ballast> held(0);
  const std::vector<std::string> full = usable_engines(by_hand);
  held.reset();
  const std::vector<std::string> afterwards = usable_engines(by_hand);

  outcome found;
  int changed = 0, lasting = 0;
  for (std::size_t i = 0; i < usual.size(); ++i) {
    found.observations.push_back("empty card, " + usual[i]);
    if (full[i] != usual[i]) found.observations.push_back("full card, " + full[i]);
    if (afterwards[i] != usual[i]) found.observations.push_back("emptied again, " + afterwards[i]);
    changed += full[i] != usual[i] ? 1 : 0;
    lasting += afterwards[i] != usual[i] ? 1 : 0;
  }
  found.as_assumed = changed + lasting == 0;
  found.answer = concat({changed == 0 ? "No" : "Yes", ": the engines differ for ", changed, " of ",
                         usual.size(), " problems while it is full, and for ", lasting, " afterwards."});
  return found;
}

outcome starting_with_little_memory() {
  if (!may_fill_card()) return not_filled;
  check(cudaFree(nullptr));
  cg::detail::preflight();
  outcome found{"It failed with up to 1024 MiB free.", false, {}};
  std::string statuses;
  bool retried = true;
  for (const std::size_t left : {0U, 2U, 4U, 8U, 16U, 32U, 64U, 128U, 256U, 512U, 1024U}) {
    const card::ballast held(left * mib);
    const std::size_t before = card::free_bytes();
    cudnnHandle_t handle = nullptr;
    const cudnnStatus_t status = cudnnCreate(&handle);
    if (status == CUDNN_STATUS_SUCCESS) {
      const std::size_t taken = before - std::min(before, card::free_bytes());
      cudnnDestroy(handle);
      found.answer = concat({"It succeeded with ", cg::detail::format_bytes(before), " free and took ",
                             cg::detail::format_bytes(taken), statuses.empty() ? "" : "; with less it gave",
                             statuses, "."});
      found.as_assumed = retried && before <= cg::detail::room_to_start;
      break;
    }
    const cg::attempt failed = cg::detail::cudnn_failure(status, "cudnnCreate").what_failed;
    found.observations.push_back(concat({before, " B free: ", failed.status_name, ", '", failed.reason,
                                         "'; CUDA's last error is ", cudaGetErrorName(cudaGetLastError())}));
    if (!cg::detail::contains(statuses + " ", failed.status_name + " ")) statuses += " " + failed.status_name;
    cg::detail::symptom s;
    s.cudnn_status = status;
    retried = retried && cg::detail::retry_can_help(s);
  }
  return found;
}

// An engine of several kernels may load each on first use, so on a full card a later one could be refused
// after an earlier one has written.
outcome refusal_on_full_card() {
  if (!may_fill_card()) return not_filled;
  const peer by_hand = peer_with_room();
  outcome found;
  int launches = 0, failures = 0, refusals = 0, refusals_that_wrote = 0;
  for (const std::string& layer : varied_layers()) {
    const cg::problem p = read_problem(layer);
    cg::cli::operands data(p, 1);
    const ranked_plans plans(by_hand, p);
    data.spoil_output();  // this loads CUDA's own kernel while there is room
    const card::ballast held(0);
    for (const backend::plan& plan : plans) {
      data.spoil_output();
      ++launches;
      try {
        by_hand.launcher_for(plan, data.addresses())();
      } catch (const backend::failure& failure) {
        static_cast<void>(cudaGetLastError());
        const bool wrote = !data.output_is_spoiled(), refusal = cg::detail::is_refusal(failure.status);
        ++failures;
        refusals += refusal ? 1 : 0;
        refusals_that_wrote += refusal && wrote ? 1 : 0;
        found.observations.push_back(
            concat({layer, ", engine ", plan.engine, ": ", failure.what(), wrote ? ", after writing" : ""}));
      }
      check(cudaDeviceSynchronize());
    }
  }
  found.as_assumed = refusals_that_wrote == 0;
  found.answer = concat({refusals_that_wrote == 0 ? "None did" : "Yes", ": of ", launches,
                         " first launches on a full card, ", failures, " failed, ", refusals,
                         " as refusals, and of those ", refusals_that_wrote, " had written."});
  return found;
}

}  // namespace kit
