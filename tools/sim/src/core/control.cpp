// The simulator's side of <convguard_sim/control.hpp>.
#include <convguard_sim/control.hpp>

#include <stdexcept>
#include <utility>

#include "core/memory.hpp"
#include "core/queue.hpp"
#include "core/world.hpp"

namespace sim {

namespace {

call named_call(const std::string& name) {
  if (const auto found = find_call(name)) return *found;
  throw std::invalid_argument("'" + name + "' is no simulated call");
}

class controller final : public simulator {
 public:
  void reset(const machine& setup) override { locked_world{}.replace({setup, {}}); }
  void reset() override { reset(launch_options().setup); }

  machine_status status() override {
    const locked_world w;
    const int error = w->driver_error();
    machine_status now{w->setup, error, w->visible, {}};
    for (int index = 0; index < w->setup.devices; ++index) now.devices.push_back(w->describe(index));
    return now;
  }

  void set_free(std::size_t bytes, int device) override {
    const locked_world w;
    if (device < 0 || device >= w->setup.devices) throw std::invalid_argument("there is no such device");
    w->set_free(w->devices[static_cast<std::size_t>(device)], bytes);
  }

  void set_holders(const std::vector<holder>& holders) override {
    const locked_world w;
    validate(holders, w->setup.devices, w->gpu);
    for (auto& each : w->devices) {
      each.holders.clear();
      each.unnamed_bytes = 0;
    }
    for (const auto& other : holders)
      w->devices[static_cast<std::size_t>(other.device)].holders.push_back(other);
  }

  void fail(const std::string& name, int status, occasions when, moment at) override {
    if (status == 0) throw std::invalid_argument("success is no failure");
    locked_world { } -> failures.fail(named_call(name), {status, at}, when); }
  void fail_nth_call(std::uint64_t n, bool for_good) override {
    if (n == 0) throw std::invalid_argument("calls are counted from 1");
    locked_world { } -> failures.fail_nth_call(n, for_good); }
  void fail_at_random(const fault_schedule& schedule) override {
    locked_world { } -> failures.fail_at_random(schedule); }
  std::vector<injected_failure> take_injected() override {
    const locked_world w;
    return w->failures.take_log();
  }
  void suspend_failures(bool suspended) override {
    const locked_world w;
    w->failures.suspend(suspended);
  }
  std::string last_injected() override {
    return locked_world { } -> failures.last_injected(); }
  void raise_sticky(cudaError_t error) override {
    locked_world { } -> sticky = error; }
  void raise_pending(cudaError_t error) override {
    locked_world { } -> thread().last_error = error; }

  void on_launch(const launch_rule& rule) override {
    locked_world { } -> rules.launches.push_back(rule); }
  void remove_engines(const match& where) override {
    locked_world { } -> rules.removed.push_back(where); }
  void inflate_workspace(const match& where, std::size_t bytes) override {
    locked_world { } -> rules.inflated.emplace_back(where, bytes); }
  void scale_time(const match& where, double factor) override {
    locked_world { } -> rules.time_factors.emplace_back(where, factor); }
  void clear_rules() override {
    const locked_world w;
    w->rules = {};
    w->failures.clear();
  }
  void set_empty_launches(bool empty) override { empty_launches = empty; }

  live_objects live() override {
    const locked_world w;
    live_objects now{w->blocks.size(),     0, w->events.size(), 0, w->graphs.size(), w->handles.size(),
                     w->descriptors.size()};
    for (const auto& entry : w->streams) now.streams += entry.second.kind == stream::role::created ? 1 : 0;
    for (const auto& entry : w->pools) now.pools += entry.second->is_default ? 0 : 1;
    return now;
  }

  counters counts() override {
    const locked_world w;
    counters now = w->counts;
    now.calls = w->failures.calls();
    now.injected = w->failures.injected();
    return now;
  }
  std::uint64_t calls_to(const std::string& name) override {
    return locked_world { } -> failures.calls_to(named_call(name)); }

  std::vector<convolution> take_launches() override {
    const auto taken = std::exchange(locked_world {} -> launches, {});
    return {taken.begin(), taken.end()};
  }

  std::size_t unwritten_bytes(const void* address, std::size_t bytes) override {
    const locked_world w;
    const auto memory = block_at(*w, address);
    if (!memory || bytes > memory->base + memory->bytes - address_of(address)) {
      throw std::invalid_argument("the range does not lie within one allocation");
    }
    run_everything(*w);
    return operand{memory, address_of(address) - memory->base, footprint{bytes}}.unwritten();
  }

  std::vector<fault> take_faults() override { return locked_world{}.take_faults(); }
};

controller the_controller;

}  // namespace

SIM_EXPORT simulator* convguard_sim_control() { return &the_controller; }

}  // namespace sim
