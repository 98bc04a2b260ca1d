// Banning an engine that has failed, in a real launch or under the tuner.
#pragma once

#include <optional>
#include <string>

#include <convguard/detail/execution/choice_sources.hpp>

namespace convguard::detail {

/// A wrong result also goes to the cache file at once, since the call may yet end in an error.
inline void ban_engine(call_record& record, const problem& whole, const problem& part, std::int64_t engine,
                       ban_reason why) {
  const context_state& context = record.call.context;
  context.bans.add(whole, part, engine, why);
  const auto& store = context.settings().cache;
  if (!store || why != ban_reason::wrong_results) return;
  store->keep_wrong_engine(record, whole, id_of(engine, part));
  if (layer_key(part) != layer_key(whole)) store->keep_wrong_engine(record, part, id_of(engine, part));
}

/// Bans the engine that failed, or all of the plan's if there is no telling which.
inline void ban_engines(call_record& record, const problem& whole, const plan& failed,
                        std::optional<std::size_t> sub_problem, ban_reason why) {
  for (std::size_t i = 0; i < failed.sub_problems().size(); ++i) {
    if (sub_problem.value_or(i) == i)
      ban_engine(record, whole, failed.sub_problems()[i], failed.engine(i).number(), why);
  }
}

/// Whether a ban retires a plan that has been made. A failed launch at another size does not.
inline bool is_banned(ban_table& bans, const problem& whole, const plan& made) {
  for (std::size_t i = 0; i < made.sub_problems().size(); ++i) {
    if (bans.find(whole, made.sub_problems()[i], made.engine(i).number(), true)) return true;
  }
  return false;
}

/// Logs a wrong result under the name of `step`, with an errata rule for each engine of the plan.
CONVGUARD_COLD inline void log_wrong_result(call_record& record, const char* step, const plan& failed,
                                            const std::string& fault) {
  for (std::size_t i = 0; i < failed.sub_problems().size(); ++i) {
    const engine_use use = use_of(failed.sub_problems()[i], failed.engine(i), record.call.context.device);
    record.log().push_back({step,
                            0,
                            {},
                            concat({fault, "; errata rule: ", erratum::describing(use)}),
                            rung_name(failed.recipe()),
                            use.engine,
                            failed.workspace_bytes()});
  }
}

}  // namespace convguard::detail
