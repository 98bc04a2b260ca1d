// The table in docs/architecture.md, row by row.
#include <convguard/detail/execution/decision.hpp>

#include "library/harness.hpp"

namespace test {

TEST_CASE("what follows a failed launch") {
  using kind = cg::detail::failure_kind;
  using output = cg::detail::output_state;
  using change = cg::detail::plan_change;
  struct row {
    cg::detail::launch_failure failure;
    cg::detail::tries_so_far tried;
    bool make_room;
    change what;
    bool again;
  };
  const std::vector<row> table{
      {{kind::context_lost}, {}, false, change::none, false},
      {{kind::in_capture, true}, {}, false, change::none, false},
      {{kind::engine, true}, {}, true, change::none, true},
      {{kind::step, true}, {}, true, change::none, true},
      {{kind::engine, true}, {true, 0}, false, change::ban_until_memory_returns, true},
      {{kind::engine}, {}, false, change::ban_engine, true},
      {{kind::engine}, {false, 3}, false, change::ban_engine, true},
      {{kind::wrong_result}, {}, false, change::ban_for_wrong_results, true},
      {{kind::step}, {}, false, change::none, true},
      {{kind::step}, {false, 1}, false, change::steps_on_cpu, true},
      {{kind::step}, {false, 3}, false, change::steps_on_cpu, false},
      {{kind::binding}, {false, 2}, false, change::none, true},
      {{kind::binding}, {false, 3}, false, change::none, false}};
  for (const row& r : table) {
    INFO("row " << &r - table.data());
    for (const output state : {output::usable, output::restorable}) {
      const cg::detail::decision next = decide(r.failure, state, r.tried);
      CHECK(next.make_room == r.make_room);
      CHECK(next.change == r.what);
      CHECK(next.launch_again == r.again);
    }
    CHECK_FALSE(decide(r.failure, output::lost, r.tried).launch_again);
  }
  // With the output lost there is no second launch to find out, so the next call gets both cures.
  const cg::detail::decision last = decide({kind::engine, true}, output::lost, {});
  CHECK((last.make_room && last.change == change::ban_until_memory_returns));
}

TEST_CASE("no failure is retried for ever") {
  using kind = cg::detail::failure_kind;
  for (const kind k : {kind::step, kind::binding}) {
    cg::detail::decision next;
    int launches = 0;
    do {
      next = decide({k, true}, cg::detail::output_state::usable, next.tried);
    } while (next.launch_again && ++launches < 100);
    CHECK(launches == 4);
  }
}

TEST_CASE("an output is lost only if it is an input, may have been written and has no copy") {
  using cg::detail::state_of_output;
  using output = cg::detail::output_state;
  CHECK(state_of_output(false, true, false) == output::usable);
  CHECK(state_of_output(true, false, false) == output::usable);
  CHECK(state_of_output(true, true, true) == output::restorable);
  CHECK(state_of_output(true, true, false) == output::lost);
}

}  // namespace test
