#include "core/world.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "loader/libraries.hpp"

namespace sim {

namespace {

// Far from anything that is mapped, so that code which takes a handle for a pointer stops at once.
constexpr object_id first_id = 0x5EED'0000'0000'0000;
// Above Linux's largest process id, so that it names no real process.
constexpr unsigned unnamed_pid = 4'194'305;

// Never destroyed: programs call CUDA from their own static destructors.
std::recursive_mutex world_mutex;
world* the_world = nullptr;
std::vector<fault>* open_faults = nullptr;
object_id last_id = first_id;

thread_local thread_state this_thread __attribute__((tls_model("initial-exec")));

void after_fork_in_child() {
  // The lock names its owner by a thread id that the child does not have.
  new (&world_mutex) std::recursive_mutex;
  the_world->forked = the_world->started;
  open_faults->clear();
}

// Runs after the program's own destructors, so that their misuse counts too.
__attribute__((destructor)) void fail_if_faults_remain() {
  const std::lock_guard lock{world_mutex};
  if (open_faults == nullptr || open_faults->empty()) return;
  std::fflush(nullptr);
  std::fprintf(stderr, "convguard-sim: %zu unacknowledged fault(s)\n", open_faults->size());
  _exit(fault_exit_status);
}

std::string uuid_of(int index) {
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "GPU-5100000%x-0000-4000-8000-000000000000", index & 0xF);
  return text.data();
}

// CUDA takes the entries up to the first that names no device.
std::vector<int> visible_devices(int count) {
  std::vector<int> visible;
  const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (int index = 0; index < count; ++index) visible.push_back(index);
    return visible;
  }
  std::istringstream entries{list};
  for (std::string entry; std::getline(entries, entry, ',');) {
    char* end = nullptr;
    const long number = std::strtol(entry.c_str(), &end, 10);
    std::vector<int> named;
    for (int index = 0; index < count; ++index) {
      const bool by_uuid = entry.size() > 4 && uuid_of(index).rfind(entry, 0) == 0;
      if (by_uuid || (end != entry.c_str() && number == index)) named.push_back(index);
    }
    if (named.size() != 1) break;
    visible.push_back(named[0]);
  }
  return visible;
}

std::string own_name() {
  std::array<char, 4096> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "";
}

}  // namespace

object_id new_id() { return last_id += 16; }

options launch_options() {
  const char* const text = std::getenv(options_variable);
  return text != nullptr ? decode(text) : options{};
}

locked_world::locked_world() : lock_{world_mutex} {
  if (the_world != nullptr) return;
  try {
    the_world = new world{launch_options()};
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "convguard-sim: %s\n", error.what());
    _exit(2);
  }
  open_faults = new std::vector<fault>;
  pthread_atfork([] { world_mutex.lock(); }, [] { world_mutex.unlock(); }, after_fork_in_child);
}

world& locked_world::operator*() const { return *the_world; }

void locked_world::replace(const options& chosen) const {
  world fresh{chosen};
  fresh.orphans = std::move(the_world->orphans);
  for (const auto& entry : the_world->blocks) fresh.orphans.insert(entry.first);
  *the_world = std::move(fresh);
  empty_launches = false;
}

std::vector<fault> locked_world::take_faults() const { return std::exchange(*open_faults, {}); }

world::world(const options& chosen) : setup{chosen.setup}, gpu{load_card(setup.gpu)}, epoch{new_id()} {
  validate(setup, gpu);
  const bool installed = setup.driver == driver_state::ok || setup.driver == driver_state::mismatch;
  if (installed && setup.kernel_module.empty()) {
    setup.kernel_module = setup.driver == driver_state::ok ? driver_release(setup) : "570.86.15";
  }
  if (setup.driver_cuda == 0) setup.driver_cuda = CUDART_VERSION;
  if (!installed) setup.driver_cuda = 0;

  devices.resize(static_cast<std::size_t>(setup.devices));
  for (const auto& other : setup.holders)
    devices[static_cast<std::size_t>(other.device)].holders.push_back(other);
  for (auto& each : devices) {
    if (setup.busy && each.holders.empty())
      each.unnamed_bytes = std::min(setup.context_bytes, gpu.total_bytes);
    if (setup.free_bytes) set_free(each, *setup.free_bytes);
  }
  for (const auto engine : chosen.wrong_engines)
    rules.launches.push_back({match{}.engine(engine), effect::wrong});
  for (const auto engine : chosen.failing_engines)
    rules.launches.push_back({match{}.engine(engine), effect::fail, CUDNN_STATUS_NOT_SUPPORTED});
  shows_launches = chosen.shows_launches;
  for (const auto& failure : chosen.failures) {
    if (const auto target = find_call(failure.call)) failures.fail(*target, {failure.status}, failure.when);
  }
}

thread_state& world::thread() const {
  if (this_thread.epoch != epoch) {
    this_thread = {};
    this_thread.epoch = epoch;
  }
  return this_thread;
}

cudaError_t world::driver_error() {
  if (forked) return cudaErrorInitializationError;
  if (started) return cudaSuccess;
  visible = visible_devices(setup.devices);
  if (setup.driver == driver_state::none) return cudaErrorInsufficientDriver;
  if (setup.driver == driver_state::stub) return cudaErrorStubLibrary;
  if (setup.driver == driver_state::mismatch) return cudaErrorSystemDriverMismatch;
  if (visible.empty()) return cudaErrorNoDevice;
  const bool repeats = std::set<int>(visible.begin(), visible.end()).size() != visible.size();
  return repeats ? cudaErrorInvalidDevice : cudaSuccess;
}

cudaError_t world::start_error() {
  const int offered = setup.driver_cuda / 1000;
  // A program that loads an older runtime than the simulator's own is content with an older driver.
  const bool too_old =
      offered != 0 && offered < CUDART_VERSION / 1000 && !thread().in_driver && offered < runtime_major();
  return too_old ? cudaErrorInsufficientDriver : driver_error();
}

void world::start() {
  if (const auto error = start_error(); error != cudaSuccess) throw cuda_failure{error};
  started = true;
}

device& world::device_at(int ordinal) {
  if (ordinal < 0 || static_cast<std::size_t>(ordinal) >= visible.size()) {
    throw cuda_failure{cudaErrorInvalidDevice};
  }
  return devices[static_cast<std::size_t>(visible[static_cast<std::size_t>(ordinal)])];
}

device& world::enter_context(int ordinal) {
  auto& on = device_at(ordinal);
  if (on.context == 0) {
    if (setup.busy) throw cuda_failure{cudaErrorDevicesUnavailable};
    charge(ordinal, setup.context_bytes);
    on.context = new_id();
    on.legacy_stream = new_id();
    streams[on.legacy_stream] = {on.legacy_stream, ordinal, stream::role::legacy, true, 0, {}, {}};
  }
  thread().has_context = true;
  return on;
}

std::size_t world::free_bytes(const device& on) const {
  std::size_t taken = on.unnamed_bytes + on.own_bytes;
  for (const auto& other : on.holders) taken += other.bytes;
  return gpu.total_bytes - std::min(taken, gpu.total_bytes);
}

std::size_t world::reported_free_bytes(const device& on) const {
  return free_bytes(on) - std::min(free_bytes(on), setup.page_cache_bytes);
}

void world::charge(int ordinal, std::size_t bytes) {
  auto& on = device_at(ordinal);
  if (bytes > free_bytes(on)) throw cuda_failure{cudaErrorMemoryAllocation};
  on.own_bytes += bytes;
}

void world::set_free(device& on, std::size_t bytes) const {
  on.unnamed_bytes = 0;
  std::size_t spare = reported_free_bytes(on);
  if (on.context == 0) spare -= std::min(spare, setup.context_bytes);
  on.unnamed_bytes = spare - std::min(spare, bytes);
}

device_status world::describe(int index) {
  const auto& on = devices[static_cast<std::size_t>(index)];
  std::array<char, 16> bus{};
  std::snprintf(bus.data(), bus.size(), "0000:%02X:00.0", (index + 1) & 0xFF);

  device_status status{gpu.name,       bus.data(),      uuid_of(index),
                       gpu.attributes, gpu.total_bytes, reported_free_bytes(on),
                       on.holders};
  status.has_context = on.context != 0;
  status.attributes[cudaDevAttrPciBusId] = index + 1;
  status.attributes[cudaDevAttrMemoryPoolsSupported] = setup.memory_pools ? 1 : 0;
  status.attributes[cudaDevAttrComputeMode] =
      setup.busy ? cudaComputeModeExclusiveProcess : cudaComputeModeDefault;
  if (on.unnamed_bytes != 0) status.processes.push_back({unnamed_pid, "", on.unnamed_bytes, index});
  if (on.own_bytes != 0) {
    status.processes.push_back(
        {static_cast<unsigned>(forked ? getppid() : getpid()), own_name(), on.own_bytes, index});
  }
  return status;
}

void world::report(const char* kind, const std::string& message) const {
  constexpr std::size_t most_kept = 1000;
  if (open_faults->size() == most_kept) return;
  open_faults->push_back({kind, std::string{current_call} + ": " + message});
  std::fprintf(stderr, "convguard-sim: fault [%s] %s\n", kind, open_faults->back().message.c_str());
}

void world::refuse(const char* kind, const std::string& message, cudaError_t status) const {
  report(kind, message);
  throw cuda_failure{status};
}

bool world::outlived(const void* handle) const {
  return first_id < address_of(handle) && address_of(handle) < epoch;
}

}  // namespace sim
