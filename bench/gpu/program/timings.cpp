// convguard's speed, against engines that are picked by hand.
#include <optional>

#include <convguard/autotune.hpp>

#include "convguard/operands.hpp"
#include "peer.hpp"
#include "verbs.hpp"

namespace kit {
namespace {

cg::options tuned_within(std::size_t workspace_bytes) {
  cg::options settings = limited_to(workspace_bytes);
  settings.tuning = cg::autotune();
  return settings;
}

/// Races convguard, tuned and untuned, against `theirs`. The operands should be random, because a card draws
/// less power and runs faster on zeros.
void race_against(const peer& by_hand, const backend::plan& theirs, cg::context& tuning, cg::context& plain,
                  const cg::problem& p, const cg::buffers& at, json& row) {
  cg::convolution tuned(tuning, p), untuned(plain, p);
  const std::vector<double> times =
      race({[&] { tuned(at); }, [&] { untuned(at); }, by_hand.launcher_for(theirs, at)});
  row.real("tuned_us", times[0]).real("untuned_us", times[1]).real("peer_us", times[2]);
  row.text("tuned", summary(tuned.plan())).text("untuned", summary(untuned.plan()));
  row.integer("peer_engine", theirs.engine);
}

}  // namespace

int time_tuned() {
  cg::handle handle;
  const std::size_t limit = std::min(cg::detail::query_memory().free / 4, 4096 * mib);
  const peer by_hand{std::move(handle), cg::device_buffer(limit)};
  cg::context tuning(tuned_within(limit)), plain(limited_to(limit));
  return answer_each([&](const cg::problem& p, json& row) {
    const cg::cli::operands data(p, 1);
    // The winner is timed afresh, or it would keep the luck by which it won.
    const best_engine best(by_hand, p, data.addresses());
    race_against(by_hand, best.chosen(), tuning, plain, p, data.addresses(), row);
  });
}

int time_limited() {
  const peer by_hand{cg::handle(), cg::device_buffer(small_limit)};
  cg::context tuning(tuned_within(small_limit)), plain(limited_to(small_limit));
  return answer_each([&](const cg::problem& p, json& row) {
    const backend::first_that_fits first(by_hand.handle.get(), p, cg::unlimited, true, peer::errata_for(p));
    const bool affected = first.chosen().workspace_bytes > small_limit;
    row.boolean("affected", affected);
    if (!affected) return;
    const cg::cli::operands data(p, 1);
    const backend::first_that_fits next(by_hand.handle.get(), p, small_limit, false, peer::errata_for(p));
    race_against(by_hand, next.chosen(), tuning, plain, p, data.addresses(), row);
  });
}

}  // namespace kit
