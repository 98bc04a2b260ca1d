// What cuDNN does on a card that is full.
#include "experiment.hpp"
#include "gpu/ballast.hpp"

namespace kit {
namespace {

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

bool lists_an_engine(const std::string& line) {
  return line.find_first_of("0123456789", line.find(':')) == line.find(':') + 2;
}

/// From another process, since cuDNN may remember in this one what it has started or failed to start.
std::vector<std::string> usable_engines_elsewhere() {
  const nlohmann::json answer = ask_new_process("experiment empty-card-engines", "observations");
  if (answer.is_null()) throw std::runtime_error("the second process did not list the engines");
  return answer.at("observations");
}

// An engine of several kernels may load each on first use, so on a full card a later one could be refused
// after an earlier one has written. Building a plan may load them too, which `build_with_room` allows.
outcome first_launches_on_full_card(bool build_with_room) {
  if (!may_fill_card()) return not_filled();
  const peer by_hand = peer_with_room();
  outcome found;
  int launches = 0, failures = 0, refusals = 0, refusals_that_wrote = 0;
  for (const std::string& layer : varied_layers()) {
    found.attempt(layer, [&] {
      const cg::problem p = read_problem(layer);
      cg::cli::operands data(p, 1);
      // These two load what CUDA itself needs while there is room.
      data.spoil_output();
      static_cast<void>(data.output_is_spoiled());
      std::optional<card::ballast> held;
      if (!build_with_room) held.emplace(0);
      const ranked_plans plans(by_hand, p);
      if (build_with_room) held.emplace(0);
      for (const backend::plan& plan : plans) {
        const std::string name = concat({layer, ", engine ", plan.engine});
        found.attempt(name, [&] {
          const launcher launch = by_hand.launcher_for(plan, data.addresses());
          data.spoil_output();
          ++launches;
          try {
            launch();
          } catch (const backend::failure& failure) {
            static_cast<void>(cudaGetLastError());
            const bool wrote = !data.output_is_spoiled(), refusal = cg::detail::is_refusal(failure.status);
            ++failures;
            refusals += refusal ? 1 : 0;
            refusals_that_wrote += refusal && wrote ? 1 : 0;
            found.observe(concat({name, ": ", failure.what(), wrote ? ", after writing" : ""}));
          }
          check(cudaDeviceSynchronize());
        });
      }
    });
  }
  found.judge(refusals_that_wrote > 0, failures > 0);
  found.answer = failures == 0
                     ? concat({"None of ", launches, " first launches on a full card failed."})
                     : concat({refusals_that_wrote == 0 ? "None did" : "Yes", ": of ", launches,
                               " first launches on a full card, ", failures, " failed, ", refusals,
                               " as refusals, and of those ", refusals_that_wrote, " had written."});
  return found;
}

}  // namespace

outcome engines_on_empty_card() { return {{}, std::nullopt, usable_engines(peer_with_room())}; }

outcome engines_on_full_card() {
  if (!may_fill_card()) return not_filled();
  outcome found;
  const std::vector<std::string> usual = usable_engines_elsewhere();
  for (const std::string& line : usual) found.observe("empty card, " + line);
  const peer by_hand = peer_with_room();
  const auto count_changes = [&](const char* when) {
    const std::vector<std::string> now = usable_engines(by_hand);
    int changes = 0;
    for (std::size_t i = 0; i < now.size(); ++i) {
      if (now[i] == usual.at(i)) continue;
      found.observe(concat({when, ", ", now[i]}));
      ++changes;
    }
    return changes;
  };
  std::optional<card::ballast> held(0);
  const int changed = count_changes("full card");
  held.reset();
  const int lasting = count_changes("emptied again");

  if (std::none_of(usual.begin(), usual.end(), lists_an_engine)) {
    found.answer = "No engine builds even on an empty card.";
    return found;
  }
  found.as_assumed = changed + lasting == 0;
  found.answer = concat({changed == 0 ? "No" : "Yes", ": the engines differ for ", changed, " of ",
                         usual.size(), " problems while it is full, and for ", lasting, " afterwards."});
  return found;
}

outcome refusal_on_full_card() { return first_launches_on_full_card(true); }

outcome refusal_of_plan_built_on_full_card() { return first_launches_on_full_card(false); }

}  // namespace kit
